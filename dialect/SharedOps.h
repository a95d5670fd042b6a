// Tiles in shared memory, and the copies and barriers around them.

#ifndef ISAAC_DIALECT_SHAREDOPS_H
#define ISAAC_DIALECT_SHAREDOPS_H

#include "dialect/TileOps.h"

#define GET_OP_CLASSES
#include "dialect/SharedOps.h.inc"

namespace mlir::isaac {

/// Whether these warps fill queues.
bool isProducer(WarpsOp warps);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_SHAREDOPS_H
