#include "Search/Trial.h"

#include "Search/Hardware.h"
#include "Search/Variants.h"
#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/MergeTables.h"
#include "dialect/Contains.h"
#include "dialect/SharedOps.h"

namespace mlir::isaac {
namespace {

/// An upper bound on a scheduled grid's shared memory, from before its merges are lowered.
int64_t boundSharedBytes(GridOp grid) {
  int64_t total = 0;
  grid.walk([&](Operation *op) {
    int64_t bytes = 0;
    if (auto queue = dyn_cast<QueueOp>(op))
      bytes = llvm::alignTo(queue.getTotalBytes(), 1024);
    if (auto tile = dyn_cast<AllocOp>(op))
      bytes = llvm::alignTo(tile.getType().getBytes(), 1024);
    if (auto merge = dyn_cast<MergeOp>(op))
      bytes = MergeTables(merge).countBytes();
    auto warps = op->getParentOfType<WarpsOp>();
    total += bytes * (warps ? warps.getTeamCount() : 1);
  });
  return total;
}

/// Whether wgmma's own warps copy an operand, its instructions are narrow, or the copiers leave too
/// few registers for its sums.
bool isDegraded(GridOp grid, const Choice &choice) {
  auto isSlow = [&](GemmOp gemm) {
    if (!gemm.getAsync())
      return false;
    if (!choice.raw && llvm::any_of(gemm->getOperands(),
                                    [](Value operand) { return operand.getDefiningOp<AllocOp>(); }))
      return true;
    auto warps = gemm->getParentOfType<WarpsOp>();
    auto sums = int64_t(getLayout(gemm).getRegisters(getShape(gemm)).size());
    if (warps && warps.getRegisters() && sums + addressingRegisters > int64_t(warps.getRegisters()))
      return true;
    int64_t stretch = gemm.getColumnGroup().getSize() / choice.columnWarps;
    return 2 * getWgmmaShape(gemm)->width < std::min<int64_t>(stretch, 96);
  };
  return containsOp<GemmOp>(grid, isSlow);
}

/// A module with just the launch, and the host's values that it needs.
OwningOpRef<ModuleOp> isolate(LaunchOp launch, const Gpu &gpu) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(launch.getLoc());
  ::isaac::setGpu(*module, gpu);
  OpBuilder builder = OpBuilder::atBlockEnd(module->getBody());
  builder.setInsertionPointToEnd(KernelOp::create(builder, launch.getLoc(), "trial").getBody());
  IRMapping mapping;
  auto copy = [&](auto &self, Operation *op) -> void {
    for (Value input : getInputs(op))
      if (!mapping.contains(input))
        self(self, input.getDefiningOp());
    builder.clone(*op, mapping);
  };
  copy(copy, launch);
  ReturnOp::create(builder, launch.getLoc(), ValueRange(), ValueRange());
  return module;
}

} // namespace

Verdict tryOut(LaunchOp launch, const Gpu &gpu, Choice &choice) {
  ScopedDiagnosticHandler silence(launch.getContext(), [](Diagnostic &) {});
  OwningOpRef<ModuleOp> module = isolate(launch, gpu);
  if (failed(applyPasses(*module, choice.print(0))))
    return Verdict::Refused;
  GridOp grid = *(*module->getOps<KernelOp>().begin()).getOps<GridOp>().begin();
  int64_t room =
      std::min(gpu.sharedBytesPerBlock, gpu.sharedBytesPerMultiprocessor / choice.occupancy - 1024);
  for (int64_t least = std::min<int64_t>(choice.stages, 2); boundSharedBytes(grid) > room;) {
    if (--choice.stages < std::max<int64_t>(least, 1))
      return Verdict::Refused;
    for (QueueOp queue : grid.getOps<QueueOp>())
      if (queue.getMain())
        queue.setStages(choice.stages);
  }
  return isDegraded(grid, choice) ? Verdict::Degraded : Verdict::AsPlanned;
}

} // namespace mlir::isaac
