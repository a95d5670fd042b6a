#include "Transforms/Regions/Passes.h"

#include "Transforms/Regions/Steps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_PARTITIONPASS
#define GEN_PASS_DEF_REGIONPASS
#include "Transforms/Regions/Passes.h.inc"

namespace {

/// The search can compare all the ways to fuse such a program, which beats any rule for cutting it.
bool isSmall(KernelOp kernel) {
  constexpr size_t mostMaps = 24, mostWithLoops = 6;
  size_t maps = 0, withLoops = 0;
  for (MapOp map : kernel.getOps<MapOp>())
    ++maps, withLoops += !map.getOps<IndexScope>().empty();
  return maps <= mostMaps && withLoops <= mostWithLoops;
}

struct PartitionPass : impl::PartitionPassBase<PartitionPass> {
  using Base::Base;

  void runOnOperation() override {
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>())) {
      if (kernel.getOps<MapOp>().empty() || (!always && isSmall(kernel)))
        continue;
      removeViews(kernel);
      narrowElements(kernel);
      separateOperands(kernel);
      DimensionOrders orders = chooseDimensionOrders(kernel);
      Flow flow(kernel, orders);
      outlineRegions(kernel, chooseStores(flow, formClusters(flow)), orders);
    }
  }
};

struct RegionPass : impl::RegionPassBase<RegionPass> {
  using Base::Base;

  /// A pipeline that doesn't parse is reported when the pass runs.
  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pipeline(ModuleOp::getOperationName());
    if (succeeded(parsePassPipeline(passes, pipeline, llvm::nulls())))
      pipeline.getDependentDialects(registry);
  }

  LogicalResult schedule(ModuleOp module) {
    auto regions = llvm::to_vector(module.getOps<ModuleOp>());
    if (number >= int(regions.size()))
      return module.emitError("there is no region ")
             << int(number) << ": the kernel has " << regions.size();
    std::string fault;
    llvm::raw_string_ostream stream(fault);
    OpPassManager pipeline(ModuleOp::getOperationName());
    if (failed(parsePassPipeline(passes, pipeline, stream)))
      return module.emitError("invalid schedule: ") << StringRef(fault).trim();
    for (ModuleOp region : number < 0 ? ArrayRef(regions) : ArrayRef(regions[number]))
      if (failed(runPipeline(pipeline, region)))
        return failure();
    return success();
  }

  void runOnOperation() override {
    if (failed(schedule(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
