// Keeps the tensor cores busy while the threads compute wgmma's left operand.

#ifndef ISAAC_TRANSFORMS_LAUNCH_REGISTEROPERANDS_H
#define ISAAC_TRANSFORMS_LAUNCH_REGISTEROPERANDS_H

#include "dialect/TileOps.h"

namespace mlir::isaac {

/// Where a step has one product, its operand is computed in slices. Where it has several, the
/// warpgroups take turns to start them.
void hideRegisterOperands(WarpsOp consumers);

/// Whether half of a sliced product can run on into the next step, with so many `stages`.
bool canRunHalfOn(GemmOp gemm, int64_t stages);

/// Whether they are one team of several warpgroups.
bool canTakeTurns(WarpsOp consumers);

/// Gives the first warpgroup the first turn, and has it take the last that is passed.
void encloseTurns(WarpsOp consumers);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_REGISTEROPERANDS_H
