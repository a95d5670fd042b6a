// Makes an `i64` that is read from memory as good a subscript or bound as an `i32`.

#ifndef ISAAC_TRANSFORMS_PROGRAM_WIDESUBSCRIPTS_H
#define ISAAC_TRANSFORMS_PROGRAM_WIDESUBSCRIPTS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Where a read is masked by the bounds of such a subscript, cuts it to just past those. The
/// subscript then can't wrap, so its bounds have forms, TMA can take it, and it computes in 32
/// bits. The same goes for an `i64` that bounds an index.
void clampWideSubscripts(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_WIDESUBSCRIPTS_H
