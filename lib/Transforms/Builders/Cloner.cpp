#include "Transforms/Builders/Cloner.h"

#include "Transforms/Analysis/Dependences.h"
#include "dialect/TileOps.h"
#include "llvm/ADT/ScopeExit.h"

namespace mlir::isaac {

/// Copies a scatter, a rank, a scan or a range.
static Operation *cloneScope(Cloner &cloner, FoldingBuilder &builder, Operation *op) {
  cloner.clone(getInputs(op));
  Operation *copy = op->cloneWithoutRegions();
  copy->setOperands(cloner.clone(op->getOperands()));
  builder.insert(copy);
  OpBuilder::InsertionGuard restore(builder);
  Block &body = op->getRegion(0).front(), *fresh = builder.createBlock(&copy->getRegion(0));
  for (Value index : body.getArguments())
    cloner.mapping.map(index, fresh->addArgument(index.getType(), index.getLoc()));
  YieldOp::create(builder, cloner.clone(body.back().getOperands()));
  return copy;
}

Value Cloner::clone(Value value) {
  if (!value)
    return value;
  if (Value known = mapping.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (auto constant = dyn_cast_or_null<arith::ConstantOp>(op))
    return builder.constant(constant.getValue());
  if (!op || isHostValue(value))
    return value;
  // A copy still belongs to the statement that it comes from.
  llvm::scope_exit restore([&, outer = builder.getLoc()] { builder.setLoc(outer); });
  builder.setLoc(op->getLoc());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    mapping.map(reduce.getResults(), cloneReduce(reduce));
  else if (op->getNumRegions() > 0)
    mapping.map(op->getResults(), cloneScope(*this, builder, op)->getResults());
  else if (auto read = dyn_cast<ReadOp>(op))
    mapping.map(value, cloneRead(read));
  else if (auto product = dyn_cast<ProductOp>(op); product && widensProducts)
    mapping.map(value, builder.multiplyWide(clone(product.getFactors()), value.getType()));
  else
    mapping.map(value, builder.remake(op, clone(op->getOperands())));
  return mapping.lookup(value);
}

SmallVector<Value> Cloner::clone(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return clone(value); });
}

Value Cloner::cloneRead(ReadOp read) {
  SmallVector<Value> subscripts = clone(read.getSubscripts());
  Value inside = cloneMask(read);
  if (keepsInBounds)
    for (auto [subscript, extent] : llvm::zip(subscripts, getArrayExtents(read.getArray())))
      inside = builder.conjoin(inside, builder.isWithin(subscript, extent));
  return builder.read(clone(read.getArray()), subscripts, inside);
}

SmallVector<Value> Cloner::cloneReduce(ReduceOp reduce) {
  // What the region uses from outside must stay outside.
  clone(getInputs(reduce));
  auto buildTerms = [&](ValueRange indices) {
    mapping.map(reduce.getIndices(), indices);
    return clone(reduce.getTerms());
  };
  return buildReduce(builder, reduce.getCombiners(), clone(reduce.getExtents()),
                     reduce.getResultTypes(), buildTerms, clone(reduce.getGuard()))
      .getResults();
}

MapOp buildMap(FoldingBuilder &builder, ValueRange extents,
               function_ref<SmallVector<Value>(ValueRange)> buildElements) {
  OpBuilder::InsertionGuard restore(builder);
  while (!isa<KernelOp>(builder.getInsertionBlock()->getParentOp()))
    builder.setInsertionPoint(builder.getInsertionBlock()->getParentOp());
  // The result types are known only once the body is built.
  auto draft = MapOp::create(builder, extents, TypeRange());
  builder.setInsertionPointToEnd(&draft.getBlock());
  SmallVector<Value> elements = buildElements(draft.getIndices());
  YieldOp::create(builder, elements);
  builder.setInsertionPoint(draft);
  auto map = MapOp::create(builder, extents, ValueRange(elements).getTypes());
  map.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return map;
}

ReduceOp buildReduce(FoldingBuilder &builder, ArrayRef<Combiner> combiners, ValueRange extents,
                     TypeRange types, function_ref<SmallVector<Value>(ValueRange)> buildTerms,
                     Value guard) {
  auto reduce = ReduceOp::create(builder, combiners, extents, types, guard);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(&reduce.getBlock());
  YieldOp::create(builder, buildTerms(reduce.getIndices()));
  return reduce;
}

SmallVector<Value> readAll(FoldingBuilder &builder, MapOp map, ValueRange subscripts, Value mask) {
  return llvm::map_to_vector(map.getResults(),
                             [&](Value array) { return builder.read(array, subscripts, mask); });
}

} // namespace mlir::isaac
