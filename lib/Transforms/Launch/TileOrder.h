// The order in which the blocks of a launch take its tiles.

#ifndef ISAAC_TRANSFORMS_LAUNCH_TILEORDER_H
#define ISAAC_TRANSFORMS_LAUNCH_TILEORDER_H

#include "Target/ModuleGpu.h"
#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

class TileOrder {
public:
  /// `walk` has the launch's own axes, fastest first, and `band` is the option of `isaac-tile`.
  TileOrder(TileBuilder &builder, LaunchOp launch, ArrayRef<int64_t> walk, int64_t band,
            const Gpu &gpu);

  /// The place along each axis of the tile with that `number`, among `total`. `residents` is the
  /// number of clusters if they stay for several rounds of tiles, and else null.
  SmallVector<Value> locate(Value number, Value total, ArrayRef<Value> counts, Value residents);

private:
  TileBuilder &builder;
  int64_t band;
  /// For each axis: how many more terms the loops have at each step along it.
  SmallVector<int64_t> slopes;
  /// Null if the tiles always go forwards.
  Value direction;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_TILEORDER_H
