// The axes that tiling gives a launch.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_LAUNCHAXES_H
#define ISAAC_TRANSFORMS_ANALYSIS_LAUNCHAXES_H

#include "dialect/TileOps.h"

namespace mlir::isaac {

/// A launch's indices come first, then those of the scopes directly inside it, and so on. Scopes at
/// one depth run one after another, so they share axes, lined up by their last indices.
struct LaunchAxes {
  struct Axis {
    /// 0 for the launch's own.
    unsigned depth = 0;
    /// The most values that one of its indices takes.
    int64_t extent = 1;
  };

  explicit LaunchAxes(LaunchOp launch);

  SmallVector<int64_t> getAxes(ValueRange indices) const;

  SmallVector<Axis> axes;
  llvm::MapVector<Value, int64_t> axisOf;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_LAUNCHAXES_H
