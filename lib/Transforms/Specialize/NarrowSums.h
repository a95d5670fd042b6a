// Integer sums are 64 bits wide in the language, but the tensor cores and most data need only 32.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_NARROWSUMS_H
#define ISAAC_TRANSFORMS_SPECIALIZE_NARROWSUMS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Takes sums and products in 32 bits where they fit, or where only their low bits are used.
/// Returns whether there were any.
bool narrowSums(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_NARROWSUMS_H
