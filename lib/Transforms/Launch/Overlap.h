// Lets the tensor cores work while the threads compute the operand that one product feeds another.

#ifndef ISAAC_TRANSFORMS_LAUNCH_OVERLAP_H
#define ISAAC_TRANSFORMS_LAUNCH_OVERLAP_H

#include "dialect/TileOps.h"

namespace mlir::isaac {

/// Delays the fed products of the consumers' loop by one step.
LogicalResult overlapProducts(WarpsOp consumers);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_OVERLAP_H
