// Which results an `isaac.partial` has, and when a block can carry them from tile to tile.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_PARTIALRESULTS_H
#define ISAAC_TRANSFORMS_ANALYSIS_PARTIALRESULTS_H

#include "Transforms/Analysis/LaunchAxes.h"
#include "dialect/PartialOps.h"

namespace mlir::isaac {

/// The indices around `op` that its results have, and those that it combines along.
SmallVector<Value> getKeptIndices(PartialOp op);
SmallVector<Value> getCombinedIndices(PartialOp op);

/// The tiles that all have the same partial results, so that a block can carry them.
class CarryingTiles {
public:
  CarryingTiles(PartialOp op, const LaunchAxes &axes);
  bool operator==(const CarryingTiles &) const = default;

  bool contains(ArrayRef<int64_t> sizes) const;

private:
  /// The least size along each axis. Empty if no tile will do.
  SmallVector<int64_t> least;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_PARTIALRESULTS_H
