#include "Transforms/Program/Groups.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Indexed/Primitives.h"
#include "dialect/PartialOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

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

bool needs(MapOp later, Operation *earlier) {
  SetVector<Operation *> needed;
  needed.insert(later);
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value input : getInputs(needed[next]))
      if (auto map = input.getDefiningOp<MapOp>())
        needed.insert(map);
  return needed.contains(earlier);
}

int64_t getUsualMost(IndexAnalysis &analysis, Value extent) {
  auto parts = extent.getDefiningOp<PartsOp>();
  return parts ? int64_t(parts.getUsual()) : analysis.getRange(extent).max;
}

LoopKind LoopKind::of(MapOp map) {
  LoopKind kind;
  // Only an epilogue can join it, as for a nest of reductions.
  if (IndexScope primitive = getPrimitive(map))
    return {primitive.getExtents(), nullptr, /*isNested=*/true};
  map.walk([&](ReduceOp reduce) {
    if (reduce.getGuard())
      return;
    kind.isNested |= isa<ReduceOp>(reduce->getParentOp());
    kind.extents = reduce.getExtents();
    if (std::optional<Contraction> contraction = Contraction::match(reduce))
      kind.operandType = contraction->sums[0][0].lhs.getType();
  });
  return kind;
}

} // namespace mlir::isaac
