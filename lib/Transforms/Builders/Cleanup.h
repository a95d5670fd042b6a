// Removes the ops that a rewrite has left unused, or has made twice.

#ifndef ISAAC_TRANSFORMS_BUILDERS_CLEANUP_H
#define ISAAC_TRANSFORMS_BUILDERS_CLEANUP_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Erases the ops in `root` that have no effect and no user.
void eraseDeadOps(Operation *root);

/// Replaces each pure op by an earlier one that is the same. Upstream's CSE doesn't hash regions,
/// and so compares each map with every other of its shape.
void mergeEqualOps(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_BUILDERS_CLEANUP_H
