// Stages a read of loose rows by TMA.

#ifndef ISAAC_TRANSFORMS_LAUNCH_LOOSEBOXES_H
#define ISAAC_TRANSFORMS_LAUNCH_LOOSEBOXES_H

#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

/// What the read `access` gives, by way of shared memory, or null if TMA can't fetch its tile.
Value readLooseBoxes(TileBuilder &builder, const Access &access);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_LOOSEBOXES_H
