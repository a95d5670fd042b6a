// Sums whose terms vanish between strides, as those of a strided transposed convolution do.

#ifndef ISAAC_TRANSFORMS_PROGRAM_PHASES_H
#define ISAAC_TRANSFORMS_PROGRAM_PHASES_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Where a sum's terms vanish unless `(p - r) % stride == 0`, makes `p` a quotient and a phase, and
/// sums only the taps `r` of that phase. With `sharesWindow`, the phases of the last such index
/// read one window, even if that makes it wider. The kernel must be normalized.
void splitPhases(KernelOp kernel, bool sharesWindow);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_PHASES_H
