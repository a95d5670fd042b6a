// Makes one read of the two that a complex number has.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/FoldingBuilder.h"
#include "Transforms/Program/Scopes.h"

namespace mlir::isaac {

/// Reads the halves of a complex number as one integer, which vectors and TMA can then move.
static void joinHalves(FoldingBuilder &builder, const Access &real, const Access &imaginary) {
  Type half = builder.getIntegerType(8 * real.getElementBytes()),
       whole = builder.getIntegerType(16 * real.getElementBytes());
  builder.setInsertionPoint(real.op->getParentOfType<LaunchOp>());
  auto strides = llvm::map_to_vector(real.buffer.getStrides(),
                                     [&](Value stride) { return builder.floorDiv(stride, 2); });
  Value pairs = builder.make<BufferOp>(ArrayType::get(strides.size(), whole),
                                       real.buffer.getMemory(), real.buffer.getExtents(), strides);
  builder.setInsertionPoint(real.op->isBeforeInBlock(imaginary.op) ? real.op : imaginary.op);
  Value bits = builder.read(pairs, real.subscripts, real.mask);
  for (Value part : {real.value, imaginary.value}) {
    part.replaceAllUsesWith(
        builder.make<arith::BitcastOp>(part.getType(), builder.make<arith::TruncIOp>(half, bits)));
    bits = builder.make<arith::ShRUIOp>(
        bits, builder.constant(builder.getIntegerAttr(whole, 8 * real.getElementBytes())));
  }
}

void joinComplexReads(LaunchOp launch) {
  FoldingBuilder builder(launch);
  launch.walk([&](ReadOp read) {
    Access imaginary = *Access::of(read);
    if (imaginary.buffer.getOffset() != 1 ||
        imaginary.getAlignment() % (2 * imaginary.getElementBytes()) != 0 ||
        llvm::any_of(imaginary.buffer.getStrides(),
                     [&](Value stride) { return builder.analysis.getDivisor(stride) % 2 != 0; }))
      return;
    for (ReadOp other : read->getBlock()->getOps<ReadOp>())
      if (Access real = *Access::of(other);
          real.buffer.getOffset() == 0 && other.getType() == read.getType() &&
          llvm::equal(real.buffer->getOperands(), imaginary.buffer->getOperands()) &&
          llvm::equal(other->getOperands().drop_front(), read->getOperands().drop_front()))
        return joinHalves(builder, real, imaginary);
  });
}

} // namespace mlir::isaac
