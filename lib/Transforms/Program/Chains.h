// Restates a sum of products as several sums that take less work.

#ifndef ISAAC_TRANSFORMS_PROGRAM_CHAINS_H
#define ISAAC_TRANSFORMS_PROGRAM_CHAINS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

// Each takes a normalized kernel, and says whether it must be normalized again.

/// Multiplies the factors of each sum two at a time, in the order that costs least, and sums over
/// an index as soon as no other factor has it.
bool orderChains(KernelOp kernel);

/// Makes a filter of the zeros in a product's factors where they bound its index, as in
/// `a[m, k] * b[k, n] * (k <= m)`. A sum of its own finds the NaNs that the zeros would have met.
bool skipZeroFactors(KernelOp kernel);

/// Gives the count of a filtered mean of products a sum of its own.
bool separateSums(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_CHAINS_H
