// Carries out the options that the passes on launches share: `launch` and `order`.

#ifndef ISAAC_TRANSFORMS_LAUNCHOPTIONS_H
#define ISAAC_TRANSFORMS_LAUNCHOPTIONS_H

#include "Target/ModuleGpu.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {

/// Calls `change` on the launch of that `number`, or on all if it is negative. Each must be an op
/// named `expected`; `hint` says which pass makes it so.
LogicalResult changeLaunches(ModuleOp module, int number, StringRef expected, StringRef hint,
                             function_ref<LogicalResult(Operation *, const Gpu &)> change);

/// The same for launches whose tiles have layouts.
LogicalResult changeGrids(ModuleOp module, int number,
                          function_ref<LogicalResult(GridOp, const Gpu &)> change);

/// `order` followed by the axes below `count` that it lacks, backwards.
FailureOr<SmallVector<int64_t>> completeOrder(Operation *op, ArrayRef<int64_t> order,
                                              int64_t count);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCHOPTIONS_H
