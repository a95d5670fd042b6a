// Gives the reductions of several maps one loop, though some have more indices than others.

#ifndef ISAAC_TRANSFORMS_PROGRAM_JOINTFOLDS_H
#define ISAAC_TRANSFORMS_PROGRAM_JOINTFOLDS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Makes one map of those that hold these reads of one array, and of the reductions that those
/// finish their results with. The reads show which indices are the same. Fails if the loops differ,
/// or one needs the results of another. The old maps are erased.
LogicalResult joinReaders(ArrayRef<ReadOp> reads);

/// Joins the sums that are weighed by one maximum, and that maximum.
void joinWeighedFolds(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_JOINTFOLDS_H
