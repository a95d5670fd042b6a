#include "Transforms/Program/DecodedProducts.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {

bool decodesMatrix(ReduceOp reduce) {
  Dependences onResult(getEnclosingIndices(reduce)), onTerm(reduce.getIndices());
  return reduce.getType(0).isF32() && llvm::any_of(reduce.getOps<ReadOp>(), [&](ReadOp read) {
           return read.getType().isInteger() && onResult.get(read.getResult()) &&
                  onTerm.get(read.getResult());
         });
}

void addVectorRow(LaunchOp launch) {
  SmallVector<ReduceOp> loops = getUnguardedReductions(launch);
  // A product that is fed gets its row from its feeder.
  if (loops.size() == 1 && llvm::any_of(getUnguardedReductions(loops[0]), hasProduct))
    loops = getUnguardedReductions(loops[0]);
  if (loops.size() != 1 || !hasProduct(loops[0]) || Contraction::match(loops[0]))
    return;
  // A split into parts has given the launch an index that both sides have.
  Dependences onResult(getEnclosingIndices(loops[0])), onTerm(loops[0].getIndices());
  SmallVector<Value> vectors, matrices;
  for (ProductOp product : loops[0].getOps<ProductOp>()) {
    bool isLeft = std::popcount(onResult.get(product.getLhs())) <
                  std::popcount(onResult.get(product.getRhs()));
    vectors.push_back(product.getOperand(!isLeft)), matrices.push_back(product.getOperand(isLeft));
  }
  FoldingBuilder builder(launch);
  Value row;
  for (ReadOp read : llvm::to_vector(loops[0].getOps<ReadOp>())) {
    Dependences onRead(read.getResult());
    std::optional<Access> access = Access::of(read);
    if (!access || !onRead.get(vectors) || onRead.get(matrices) || !onTerm.get(read.getResult()))
      continue;
    if (!row) {
      row = launch.getBlock().insertArgument(0U, builder.getI64Type(), launch.getLoc());
      launch->insertOperands(0, builder.index(1));
    }
    // No element is ever this far away, but TMA asks for a multiple of 16 bytes.
    constexpr int64_t stride = 1 << 20;
    auto prepend = [](Value first, ValueRange rest) {
      SmallVector<Value> all{first};
      llvm::append_range(all, rest);
      return all;
    };
    BufferOp old = access->buffer;
    read.getArrayMutable().set(
        builder.make<BufferOp>(ArrayType::get(old.getExtents().size() + 1, read.getType()),
                               old.getMemory(), prepend(builder.index(1), old.getExtents()),
                               prepend(builder.index(stride), old.getStrides()), old.getOffset()));
    read.getSubscriptsMutable().assign(prepend(row, read.getSubscripts()));
  }
}

void joinOddBlocks(LaunchOp launch) {
  FoldingBuilder builder(launch);
  for (ReduceOp reduce : getUnguardedReductions(launch)) {
    if (!hasProduct(reduce) || !decodesMatrix(reduce))
      continue;
    for (ReadOp read : llvm::to_vector(reduce.getOps<ReadOp>())) {
      BufferOp old = read.getArray().getDefiningOp<BufferOp>();
      if (!old || old.getExtents().size() < 3 || read.getMask() || !read.getType().isInteger(8))
        continue;
      SmallVector<Value> extents = old.getExtents(), strides = old.getStrides(),
                         subscripts = read.getSubscripts();
      int64_t size = matchInteger(extents.pop_back_val()).value_or(0);
      if (matchInteger(strides.pop_back_val()) != 1 || matchInteger(strides.back()) != size ||
          size % 16 == 0)
        continue;
      builder.setInsertionPoint(read);
      Value place = subscripts.pop_back_val();
      subscripts.back() = builder.add(builder.mul(subscripts.back(), size), place);
      builder.setInsertionPoint(launch);
      extents.back() = builder.mul(extents.back(), size), strides.back() = builder.index(1);
      read.getArrayMutable().set(
          builder.make<BufferOp>(ArrayType::get(extents.size(), read.getType()), old.getMemory(),
                                 extents, strides, old.getOffset()));
      read.getSubscriptsMutable().assign(subscripts);
    }
  }
}

} // namespace mlir::isaac
