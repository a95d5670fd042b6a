#include "Target/ModuleGpu.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "Transforms/Passes.h"
#include "dialect/LaneOps.h"
#include "dialect/ThreadOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_MERGEGRIDS
#include "Transforms/Passes.h.inc"

namespace {

/// What a grid of plain loads and stores touches.
struct Footprint {
  explicit Footprint(GridOp grid) : isPlain(grid.getClusterSize() == 1) {
    grid.walk([&](Operation *op) {
      // Those of other ops would be the largest needs of the two, for every block.
      isPlain &= !isa<WarpsOp, MmaOp, TmaStoreOp, ReadOp, WriteOp, FetchAddOp, LaneValueOp>(op);
      meets |= isa<SyncOp>(op);
      ++ops;
      for (Value operand : op->getOperands())
        if (isa<MemoryType>(operand.getType()))
          (isa<StoreOp>(op) ? written : read).insert(operand);
    });
  }

  bool writesWhatIsTouchedBy(const Footprint &other) const {
    return llvm::any_of(
        written, [&](Value x) { return other.read.contains(x) || other.written.contains(x); });
  }

  bool isPlain;
  /// Whether it has barriers, which count all the block's threads.
  bool meets = false;
  DenseSet<Value> read, written;
  size_t ops = 0;
};

/// Whether `grid` would take over a wave more in blocks as large as those of `other`, which costs
/// more than a launch.
bool wouldCrowd(GridOp grid, GridOp other, const Gpu &gpu) {
  constexpr int64_t mostWaves = 1, mostResident = 32;
  auto countResident = [&](GridOp like) {
    int64_t bytes = int64_t(like.getSharedBytes()) + 1024;
    return double(
        std::min<int64_t>({mostResident, gpu.threadsPerMultiprocessor / like.getThreadCount(),
                           gpu.sharedBytesPerMultiprocessor / bytes}));
  };
  double each = double(IndexAnalysis().getRange(grid.getExtents()[0]).min) / gpu.multiprocessors;
  return each / countResident(other) - each / countResident(grid) > mostWaves;
}

/// `first` is made of so many grids already.
bool canMerge(GridOp first, GridOp second, unsigned merged, const Gpu &gpu) {
  // A kernel's code and parameters grow with each grid that joins it.
  constexpr size_t alwaysMerged = 4, mostOps = 8192, mostTensors = 128;
  // A barrier doesn't wait for the spare warps, which exit at once.
  auto canMeet = [](GridOp grid, GridOp other) {
    return grid.getThreadCount() >= other.getThreadCount() || grid.getThreadCount() % 32 == 0;
  };
  Footprint a(first), b(second);
  if (merged >= alwaysMerged &&
      (a.ops + b.ops > mostOps ||
       a.read.size() + a.written.size() + b.read.size() + b.written.size() > mostTensors))
    return false;
  IndexAnalysis analysis;
  return a.isPlain && b.isPlain && !wouldCrowd(first, second, gpu) &&
         !wouldCrowd(second, first, gpu) && !a.writesWhatIsTouchedBy(b) &&
         !b.writesWhatIsTouchedBy(a) && (!a.meets || canMeet(first, second)) &&
         (!b.meets || canMeet(second, first)) &&
         std::max(analysis.getRange(first.getExtents()[0]).max,
                  analysis.getRange(second.getExtents()[0]).max) <= INT32_MAX / 2;
}

GridOp merge(GridOp first, GridOp second) {
  FoldingBuilder builder(second);
  Value boundary = first.getExtents()[0];
  Value threads = builder.index(std::max(first.getThreadCount(), second.getThreadCount()));
  auto both = GridOp::create(
      builder, first.getEntry(),
      ValueRange{builder.add(boundary, second.getExtents()[0]), builder.index(1), threads});
  both.setSharedBytes(std::max(first.getSharedBytes(), second.getSharedBytes()));
  builder.setInsertionPointToEnd(&both.getBlock());
  auto branch = scf::IfOp::create(builder, builder.less(both.getCluster(), boundary),
                                  /*withElseRegion=*/true);
  for (auto [grid, block] : {std::pair(first, branch.thenBlock()), {second, branch.elseBlock()}}) {
    builder.setInsertionPoint(block->getTerminator());
    Value cluster = grid == first ? both.getCluster() : builder.sub(both.getCluster(), boundary);
    Value thread = both.getIndices()[2];
    auto used = scf::IfOp::create(builder, builder.less(thread, grid.getExtents()[2]));
    IRRewriter(grid).inlineBlockBefore(&grid.getBlock(), used.thenYield(),
                                       {cluster, both.getRank(), thread});
  }
  first.erase();
  second.erase();
  return both;
}

struct MergeGridsPass : impl::MergeGridsBase<MergeGridsPass> {
  void runOnOperation() override {
    FailureOr<Gpu> gpu = ::isaac::getGpu(getOperation());
    if (failed(gpu))
      return signalPassFailure();
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      GridOp previous;
      unsigned merged = 0;
      for (GridOp grid : llvm::to_vector(kernel.getOps<GridOp>())) {
        bool joins = previous && canMerge(previous, grid, ++merged, *gpu);
        previous = joins ? merge(previous, grid) : grid;
        merged = joins ? merged : 0;
      }
    }
  }
};

} // namespace
} // namespace mlir::isaac
