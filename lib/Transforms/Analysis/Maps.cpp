#include "Transforms/Analysis/Maps.h"

#include "dialect/PartialOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

OperandRange getElements(MapOp map) { return map.getBlock().getTerminator()->getOperands(); }

SmallVector<ReduceOp> getUnguardedReductions(IndexScope scope) {
  return llvm::filter_to_vector(scope.getBlock().getOps<ReduceOp>(),
                                [](ReduceOp reduce) { return !reduce.getGuard(); });
}

ReduceOp getReduction(MapOp map) {
  auto reduces = map.getOps<ReduceOp>();
  // A guarded one only repairs the results of another.
  return reduces.empty() || (*reduces.begin()).getGuard() ? nullptr : *reduces.begin();
}

IndexScope getPrimitive(Operation *holder) {
  for (IndexScope scope : holder->getRegion(0).getOps<IndexScope>())
    if (!isa<ReduceOp, EachOp>(*scope))
      return scope;
  return {};
}

SourceSet getUsedDimensions(Value array) {
  auto map = array.getDefiningOp<MapOp>();
  if (!map || map.getNumResults() == 1 || !getReduction(map))
    return ~SourceSet(0);
  Dependences dependences(map.getIndices());
  SourceSet own = dependences.get(getElements(map)[cast<OpResult>(array).getResultNumber()]);
  return own | ~dependences.get(getElements(map));
}

SmallVector<Value> getVarying(ValueRange indices) {
  return llvm::filter_to_vector(
      indices, [](Value index) { return matchInteger(getIndexExtent(index)) != 1; });
}

double countPoints(IndexAnalysis &analysis, ValueRange indices) {
  double count = 1;
  for (Value index : indices)
    count *= double(analysis.getRange(index).max) + 1;
  return count;
}

int64_t getUsualMost(IndexAnalysis &analysis, Value extent) {
  auto parts = extent.getDefiningOp<PartsOp>();
  return parts ? int64_t(parts.getUsual()) : analysis.getRange(extent).max;
}

bool needs(MapOp later, Operation *earlier) {
  SetVector<Operation *> needed;
  needed.insert(later);
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value input : getInputs(needed[next]))
      if (auto map = input.getDefiningOp<MapOp>())
        needed.insert(map);
  return needed.contains(earlier);
}

} // namespace mlir::isaac
