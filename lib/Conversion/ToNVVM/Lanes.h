// Votes, atomics and signals between blocks.

#ifndef ISAAC_CONVERSION_TONVVM_LANES_H
#define ISAAC_CONVERSION_TONVVM_LANES_H

#include "Conversion/ToNVVM/Emitter.h"

namespace mlir::isaac::nvvm {

/// Says whether `op` was one of those.
bool lowerLaneOp(Emitter &emitter, Operation *op);

} // namespace mlir::isaac::nvvm

#endif // ISAAC_CONVERSION_TONVVM_LANES_H
