#include "Transforms/Analysis/Launches.h"

#include "Target/ModuleGpu.h"
#include "Transforms/Indexed/Primitives.h"
#include "dialect/IndexAnalysis.h"

#include <numeric>

namespace mlir::isaac {

LaunchAxes::LaunchAxes(LaunchOp launch) {
  IndexAnalysis analysis;
  SmallVector<IndexScope> level{launch};
  for (unsigned depth = 0; !level.empty(); ++depth) {
    size_t width = 0;
    for (IndexScope scope : level)
      width = std::max(width, scope.getIndices().size());
    axes.append(width, {depth});
    for (IndexScope scope : std::exchange(level, {})) {
      auto axis = int64_t(axes.size() - scope.getIndices().size());
      for (Value index : scope.getIndices()) {
        axes[axis].extent = std::max(axes[axis].extent, analysis.getRange(index).max + 1);
        axisOf[index] = axis++;
      }
      // A guarded reduction stays scalar.
      for (IndexScope inner : scope.getBlock().getOps<IndexScope>())
        if (auto reduce = dyn_cast<ReduceOp>(*inner); !reduce || !reduce.getGuard())
          level.push_back(inner);
    }
  }
}

SmallVector<int64_t> LaunchAxes::getAxes(ValueRange indices) const {
  return llvm::map_to_vector(indices, [&](Value index) { return axisOf.lookup(index); });
}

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

int64_t getLaunchRegisters(int64_t threads, int64_t occupancy) {
  // Each quarter of a multiprocessor has 512 for each lane, and gives them out in eights.
  int64_t warpsPerQuarter =
      llvm::divideCeilSigned(llvm::divideCeilSigned(threads, 32) * occupancy, 4);
  return std::min<int64_t>(512 / warpsPerQuarter, 255) / 8 * 8;
}

RegisterShares::RegisterShares(int64_t consumers, int64_t copiers, int64_t heldWords,
                               int64_t occupancy, const Gpu &gpu, bool overlap)
    : producerThreads(std::max<int64_t>(copiers, 32)),
      consumer(getLaunchRegisters(consumers + producerThreads, occupancy)), producer(consumer) {
  if (!gpu.hasWgmma || occupancy > 1 || consumers < 256 || consumers % 128 != 0 ||
      copiers % 128 != 0)
    return;
  int64_t group = std::max<int64_t>(copiers, 128),
          atLaunch = getLaunchRegisters(consumers + group, 1);
  int64_t few = copiers           ? llvm::alignTo(40 + heldWords, 8)
                : consumers > 256 ? 32
                : overlap         ? 24
                                  : 40;
  int64_t many = (atLaunch * (consumers + group) - few * group) / consumers / 8 * 8;
  if (few < atLaunch && many > atLaunch)
    producerThreads = group, consumer = many, producer = few;
}

int64_t getShareLength(int64_t elements, int64_t blocks) {
  return llvm::alignTo(llvm::divideCeilSigned(elements, blocks), std::gcd<int64_t>(elements, 4));
}

int64_t countElements(ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t size : shape)
    count = llvm::SaturatingMultiply<uint64_t>(count, size);
  return int64_t(std::min<uint64_t>(count, INT64_MAX));
}

} // namespace mlir::isaac
