// Tidies the scopes of a launch: fewer indices, fewer reads and fewer reductions.

#ifndef ISAAC_TRANSFORMS_PROGRAM_SCOPES_H
#define ISAAC_TRANSFORMS_PROGRAM_SCOPES_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Makes one index of those that every access in `launch` walks as one, and drops what is unused.
void collapseIndices(LaunchOp launch);

/// Reads and writes both halves of a complex number at once.
void joinComplexHalves(LaunchOp launch);

/// Masks the reads whose values a filter drops.
void maskFilteredReads(LaunchOp launch);

/// Joins the independent reductions of a scope that have the same extents.
void mergeSiblingReductions(IndexScope scope);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_SCOPES_H
