#include "Transforms/Analysis/PartialResults.h"

#include "Transforms/Analysis/Contraction.h"

namespace mlir::isaac {

static SmallVector<Value> getIndices(PartialOp op, bool areKept) {
  SmallVector<Value> indices = getEnclosingIndices(op);
  Dependences dependences(indices);
  SourceSet kept = dependences.get(op.getSubscripts());
  llvm::erase_if(indices,
                 [&](Value index) { return bool(kept & dependences.get(index)) != areKept; });
  return indices;
}

SmallVector<Value> getKeptIndices(PartialOp op) { return getIndices(op, /*areKept=*/true); }

SmallVector<Value> getCombinedIndices(PartialOp op) { return getIndices(op, /*areKept=*/false); }

CarryingTiles::CarryingTiles(PartialOp op, const LaunchAxes &axes) {
  // A product has no registers to spare.
  if (op.getRate() || hasProduct(op->getParentOfType<LaunchOp>()))
    return;
  least.assign(axes.axes.size(), 1);
  SmallVector<Value> combined = getCombinedIndices(op);
  for (Value index : getEnclosingIndices(op)) {
    int64_t axis = axes.axisOf.lookup(index);
    if (axes.axes[axis].depth > 0 || !llvm::is_contained(combined, index))
      least[axis] = axes.axes[axis].extent;
  }
}

bool CarryingTiles::contains(ArrayRef<int64_t> sizes) const {
  return !least.empty() && std::ranges::equal(sizes, least, std::greater_equal());
}

} // namespace mlir::isaac
