// Finds the filters of reductions, however their masks are written.

#ifndef ISAAC_TRANSFORMS_PROGRAM_FILTERS_H
#define ISAAC_TRANSFORMS_PROGRAM_FILTERS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Writes each term that is the identity wherever some conditions fail as one choice between the
/// rest of it and the identity, under a plain condition. So is a term whose weight a mask makes
/// `exp(-inf)`. The kernel must be normalized. Says whether it must be normalized again.
bool exposeFilters(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_FILTERS_H
