#include "Transforms/Program/Groups.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"

namespace mlir::isaac {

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
