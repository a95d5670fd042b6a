#include "Transforms/LaunchOptions.h"

#include "Transforms/Analysis/Maps.h"

namespace mlir::isaac {

LogicalResult changeLaunches(ModuleOp module, int number, StringRef expected, StringRef hint,
                             function_ref<LogicalResult(Operation *, const Gpu &)> change) {
  FailureOr<Gpu> gpu = ::isaac::getGpu(module);
  if (failed(gpu))
    return failure();
  for (KernelOp kernel : module.getOps<KernelOp>()) {
    if (!kernel.getOps<MapOp>().empty())
      return kernel.emitError("the kernel has no launches yet: run isaac-fuse first");
    SmallVector<Operation *> launches;
    for (Operation &op : *kernel.getBody())
      if (isa<LaunchOp, GridOp>(op))
        launches.push_back(&op);
    if (number >= int(launches.size()))
      return kernel.emitError("there is no launch ")
             << number << ": the kernel has " << launches.size();
    for (Operation *launch : number < 0 ? ArrayRef(launches) : ArrayRef(launches[number])) {
      if (isa<LaunchOp>(launch) && getPrimitive(launch))
        continue;
      if (launch->getName().getStringRef() != expected)
        return launch->emitError(hint);
      if (failed(change(launch, *gpu)))
        return failure();
    }
  }
  return success();
}

LogicalResult changeGrids(ModuleOp module, int number,
                          function_ref<LogicalResult(GridOp, const Gpu &)> change) {
  auto checkAndChange = [&](Operation *grid, const Gpu &gpu) -> LogicalResult {
    WalkResult walk = grid->walk([](Operation *op) {
      for (Value result : op->getResults()) {
        ThreadLayoutAttr layout = getLayout(result);
        if (isa<RankedTensorType>(result.getType()) &&
            (!layout || !layout.fits(getShape(result)) ||
             layout.getThreadCount() > getThreadCount(op)))
          return WalkResult::interrupt();
      }
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return grid->emitError("a tile has no layout that fits it: run isaac-assign-layouts first");
    return change(cast<GridOp>(grid), gpu);
  };
  return changeLaunches(module, number, GridOp::getOperationName(),
                        "the launch has no tiles yet: run isaac-tile first", checkAndChange);
}

FailureOr<SmallVector<int64_t>> completeOrder(Operation *op, ArrayRef<int64_t> order,
                                              int64_t count) {
  SmallVector<int64_t> complete;
  for (int64_t axis : order) {
    if (axis < 0 || axis >= count || llvm::is_contained(complete, axis))
      return op->emitError("'order' must list distinct axes below ") << count;
    complete.push_back(axis);
  }
  for (int64_t axis : llvm::reverse(llvm::seq(count)))
    if (!llvm::is_contained(complete, axis))
      complete.push_back(axis);
  return complete;
}

} // namespace mlir::isaac
