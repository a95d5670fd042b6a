#include "Transforms/Analysis/LaunchAxes.h"

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

LaunchAxes::LaunchAxes(LaunchOp launch) {
  IndexAnalysis analysis;
  SmallVector<IndexScope> level{launch};
  for (unsigned depth = 0; !level.empty(); ++depth) {
    size_t width = 0;
    for (IndexScope scope : level)
      width = std::max(width, scope.getIndices().size());
    axes.append(width, {depth});
    for (IndexScope scope : std::exchange(level, {})) {
      auto axis = int64_t(axes.size() - scope.getIndices().size());
      for (Value index : scope.getIndices()) {
        axes[axis].extent = std::max(axes[axis].extent, analysis.getRange(index).max + 1);
        axisOf[index] = axis++;
      }
      // A guarded reduction stays scalar.
      for (IndexScope inner : scope.getBlock().getOps<IndexScope>())
        if (auto reduce = dyn_cast<ReduceOp>(*inner); !reduce || !reduce.getGuard())
          level.push_back(inner);
    }
  }
}

SmallVector<int64_t> LaunchAxes::getAxes(ValueRange indices) const {
  return llvm::map_to_vector(indices, [&](Value index) { return axisOf.lookup(index); });
}

} // namespace mlir::isaac
