// Contracts a product and a sum to one fused multiply-add.

#ifndef ISAAC_TRANSFORMS_PROGRAM_MULTIPLYADDS_H
#define ISAAC_TRANSFORMS_PROGRAM_MULTIPLYADDS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// It goes by an addition's own operands alone, so that a formula has one value wherever it stands.
/// A subtraction is left: the residue of `x * s - max(x * s)` could overflow `exp`.
void fuseMultiplyAdds(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_MULTIPLYADDS_H
