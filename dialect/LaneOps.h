// The ops by which threads vote, count together and signal other blocks.

#ifndef ISAAC_DIALECT_LANEOPS_H
#define ISAAC_DIALECT_LANEOPS_H

#include "dialect/Layouts.h"

namespace mlir::isaac {
inline constexpr int64_t warpLanes = 32;
} // namespace mlir::isaac

#define GET_OP_CLASSES
#include "dialect/LaneOps.h.inc"

#endif // ISAAC_DIALECT_LANEOPS_H
