// Products whose factors have a scale for each block of the summed index.
//
// `sum(a[m, k] * s[m, k // 128] * w[n, k] for k)` and `sum(s[m, g] * sum(... for k < 128) for g)`
// both become one sum over the blocks and their places, whose term is an exact product times its
// scale.

#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Products.h"
#include "dialect/Contains.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
namespace {

/// The depth of a 16-bit matrix instruction.
constexpr int64_t leastBlock = 16;

bool isPlainSum(ReduceOp reduce) {
  return reduce && reduce.getCombiners() == SmallVector{Combiner::Sum} &&
         reduce.getType(0).isF32() && reduce.getIndices().size() == 1 && !hasProduct(reduce) &&
         !containsOp<WeightOp>(reduce);
}

/// Replaces `reduce` by a sum of `buildTerm(block, place)`, if that can be raised.
bool replaceByBlocks(FoldingBuilder &builder, ReduceOp reduce, Value count, int64_t size,
                     RaiseOptions options, function_ref<Value(Value, Value)> buildTerm) {
  builder.setInsertionPoint(reduce);
  ReduceOp blocked = buildReduce(
      builder, Combiner::Sum, {count, builder.index(size)}, reduce.getType(0),
      [&](ValueRange indices) { return SmallVector{buildTerm(indices[0], indices[1])}; });
  std::optional<SumOfProducts> sum =
      SumOfProducts::match(blocked, {.hasBlocks = true, .mayBeVector = options.mayBeVector});
  if (!sum || !sum->blockScales || !sum->isOneProduct())
    return false;
  // Raising finishes the results on their way to these users.
  reduce.replaceAllUsesWith(blocked);
  options.block = size;
  if (raiseExactProducts(builder, *sum, options))
    return true;
  blocked.replaceAllUsesWith(reduce);
  return false;
}

bool joinInnerSum(FoldingBuilder &builder, ReduceOp reduce, RaiseOptions options) {
  Factors factors(reduce);
  for (int64_t number : getMembers(factors.add(reduce.getTerms()[0], /*most=*/8).factors)) {
    const Factor &factor = factors[number];
    auto read = factor.kind == Factor::Times ? factor.value.getDefiningOp<ReadOp>() : nullptr;
    auto map = read ? read.getArray().getDefiningOp<MapOp>() : nullptr;
    ReduceOp inner = map ? getReduction(map) : nullptr;
    if (!isPlainSum(inner) || !map->hasOneUse() || !read->hasOneUse() || read.getMask() ||
        !llvm::equal(inner.getResults(), getElements(map)))
      continue;
    int64_t size = matchInteger(inner.getExtents()[0]).value_or(1);
    options.isBlockWritten = true;
    return size % leastBlock == 0 &&
           replaceByBlocks(
               builder, reduce, reduce.getExtents()[0], size, options,
               [&](Value block, Value place) {
                 Cloner outside(builder, reduce.getIndices(), block);
                 Cloner inside(builder, map.getIndices(), outside.clone(read.getSubscripts()));
                 inside.mapping.map(inner.getIndices()[0], place);
                 outside.mapping.map(read.getResult(), inside.clone(inner.getTerms()[0]));
                 return outside.clone(reduce.getTerms()[0]);
               });
  }
  return false;
}

bool cutIndex(FoldingBuilder &builder, ReduceOp reduce, const RaiseOptions &options) {
  Value index = reduce.getIndices()[0], extent = reduce.getExtents()[0];
  int64_t size = 0;
  for (FloorDivOp quotient : reduce.getOps<FloorDivOp>())
    if (int64_t divisor = matchInteger(quotient.getRhs()).value_or(1);
        quotient.getLhs() == index && divisor > 0 && divisor % leastBlock == 0)
      size = std::gcd(size, divisor);
  return size && builder.analysis.getDivisor(extent) % size == 0 &&
         replaceByBlocks(builder, reduce, builder.floorDiv(extent, size), size, options,
                         [&](Value block, Value place) {
                           Cloner cloner(builder, index,
                                         builder.add(builder.mul(block, size), place));
                           // A larger block's number doesn't depend on the place either.
                           for (FloorDivOp quotient : reduce.getOps<FloorDivOp>())
                             if (int64_t divisor = matchInteger(quotient.getRhs()).value_or(1);
                                 quotient.getLhs() == index && divisor > 0 && divisor % size == 0)
                               cloner.mapping.map(quotient.getResult(),
                                                  builder.floorDiv(block, divisor / size));
                           return cloner.clone(reduce.getTerms()[0]);
                         });
}

} // namespace

bool raiseBlockScaledProducts(FoldingBuilder &builder, ReduceOp reduce,
                              const RaiseOptions &options) {
  if (!isPlainSum(reduce))
    return false;
  builder.setInsertionPoint(reduce);
  return joinInnerSum(builder, reduce, options) || cutIndex(builder, reduce, options);
}

} // namespace mlir::isaac
