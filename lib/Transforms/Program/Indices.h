// Changes of index that put a program in the form that fusion and the tensor cores look for.

#ifndef ISAAC_TRANSFORMS_PROGRAM_INDICES_H
#define ISAAC_TRANSFORMS_PROGRAM_INDICES_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Walks backwards each tap that a contraction subtracts, as in `x[p - r] * w[r]`, since TMA can
/// copy a window only if its pixels and its taps run the same way.
void reverseTaps(KernelOp kernel);

/// Writes out each sum of a few terms that a reduction with more indices reads, such as a distance
/// in space, which would otherwise go through memory. Says whether there was one. The kernel must
/// be normalized.
bool unrollShortSums(KernelOp kernel);

/// Makes two indices of one whose quotient picks a group, as in a group norm or a grouped
/// convolution. The kernel must be normalized.
void splitGroupedIndices(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_INDICES_H
