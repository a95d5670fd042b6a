// Makes one access of the two that a complex number has. Its halves then move as one integer, which
// vectors and TMA can take.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "Transforms/Program/Scopes.h"

namespace mlir::isaac {
namespace {

/// The access of the real half that belongs to `imaginary`, if both lie in an aligned whole.
std::optional<Access> findRealHalf(IndexAnalysis &analysis, const Access &imaginary) {
  if (imaginary.buffer.getOffset() != 1 ||
      imaginary.getAlignment() % (2 * imaginary.getElementBytes()) != 0 ||
      llvm::any_of(imaginary.buffer.getStrides(),
                   [&](Value stride) { return analysis.getDivisor(stride) % 2 != 0; }))
    return std::nullopt;
  for (Operation &op : *imaginary.op->getBlock())
    if (std::optional<Access> real = Access::of(&op);
        real && real->isWrite() == imaginary.isWrite() && real->buffer.getOffset() == 0 &&
        real->value.getType() == imaginary.value.getType() && real->mask == imaginary.mask &&
        llvm::equal(real->buffer->getOperands(), imaginary.buffer->getOperands()) &&
        llvm::equal(real->subscripts, imaginary.subscripts))
      return real;
  return std::nullopt;
}

void joinHalves(FoldingBuilder &builder, const Access &real, const Access &imaginary) {
  Type half = builder.getIntegerType(8 * real.getElementBytes()),
       whole = builder.getIntegerType(16 * real.getElementBytes());
  builder.setInsertionPoint(real.op->getParentOfType<LaunchOp>());
  auto strides = llvm::map_to_vector(real.buffer.getStrides(),
                                     [&](Value stride) { return builder.floorDiv(stride, 2); });
  Value pairs = builder.make<BufferOp>(ArrayType::get(strides.size(), whole),
                                       real.buffer.getMemory(), real.buffer.getExtents(), strides);
  Value shift = builder.constant(builder.getIntegerAttr(whole, 8 * real.getElementBytes()));
  // A read takes the place of the earlier half, and a write that of the later.
  builder.setInsertionPoint(
      real.op->isBeforeInBlock(imaginary.op) != real.isWrite() ? real.op : imaginary.op);
  if (real.isWrite()) {
    auto widen = [&](Value part) {
      return builder.make<arith::ExtUIOp>(whole, builder.make<arith::BitcastOp>(half, part));
    };
    Value low = widen(real.value),
          high = builder.make<arith::ShLIOp>(widen(imaginary.value), shift);
    WriteOp::create(builder, real.op->getLoc(), builder.make<arith::OrIOp>(low, high), pairs,
                    real.subscripts, real.mask);
    real.op->erase();
    imaginary.op->erase();
    return;
  }
  Value bits = builder.read(pairs, real.subscripts, real.mask);
  for (Value part : {real.value, imaginary.value}) {
    part.replaceAllUsesWith(
        builder.make<arith::BitcastOp>(part.getType(), builder.make<arith::TruncIOp>(half, bits)));
    bits = builder.make<arith::ShRUIOp>(bits, shift);
  }
}

} // namespace

void joinComplexHalves(LaunchOp launch) {
  FoldingBuilder builder(launch);
  SmallVector<Operation *> imaginaries;
  launch.walk([&](Operation *op) {
    if (std::optional<Access> access = Access::of(op); access && access->buffer.getOffset() == 1)
      imaginaries.push_back(op);
  });
  for (Operation *op : imaginaries)
    if (std::optional<Access> real = findRealHalf(builder.analysis, *Access::of(op)))
      joinHalves(builder, *real, *Access::of(op));
}

} // namespace mlir::isaac
