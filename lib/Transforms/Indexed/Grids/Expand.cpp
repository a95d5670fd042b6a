// Picks the algorithm of each primitive, to build it or to predict its time.

#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Indexed/Grids/Grids.h"
#include "Transforms/Indexed/Passes.h"
#include "Transforms/Indexed/Primitives.h"
#include "Transforms/Indexed/Rewrites.h"

#include <numeric>

namespace mlir::isaac {
#define GEN_PASS_DEF_EXPAND
#include "Transforms/Indexed/Passes.h.inc"

Elements getRun(ThreadBuilder &builder, Value first, int64_t count) {
  return llvm::map_to_vector(llvm::seq(count),
                             [&](int64_t step) { return builder.add(first, step); });
}

int64_t orderByMemory(IndexAnalysis &analysis, LaunchOp launch, Values &indices) {
  // The terms outnumber the results, and small tables say little.
  auto merit = [&](Value index) {
    int64_t run = 0;
    for (IndexScope scope : launch.getOps<IndexScope>())
      run = std::max(run, findRun(analysis, scope, index));
    return std::tuple(run > 0, findRun(analysis, launch, index), countMost(analysis, index));
  };
  auto *best = llvm::max_element(indices, [&](Value a, Value b) { return merit(a) < merit(b); });
  int64_t run = best == indices.end() ? 0 : findRun(analysis, launch, *best);
  if (run == 0)
    return 0;
  std::rotate(best, best + 1, indices.end());
  return std::gcd(run, analysis.getDivisor(getIndexExtent(indices.back())));
}

namespace {

bool isSelection(IndexAnalysis &analysis, RankOp rank) {
  return analysis.getRange(rank.getRank()).max < maxSelectedRanks;
}

/// Whether `isaac-index` may have made it, as far as the algorithms rely on that.
bool isExpandable(LaunchOp launch) {
  auto scopes = llvm::to_vector(launch.getOps<IndexScope>());
  auto isOwn = [&](Value place) {
    return matchInteger(place) == 0 || llvm::is_contained(launch.getIndices(), place);
  };
  return llvm::all_of(scopes, [&](IndexScope scope) {
    return scope.getBlock().getOps<IndexScope>().empty() &&
           TypeSwitch<Operation *, bool>(scope)
               .Case([](RangeOp) { return true; })
               .Case([&](ScanOp scan) { return scopes.size() == 1 && isOwn(scan.getPlace()); })
               .Case([&](RankOp rank) { return scopes.size() == 1 && isOwn(rank.getRank()); })
               .Case([&](ScatterOp scatter) { return scopes.size() == 1 && isTally(scatter); })
               .Default([](Operation *) { return false; });
  });
}

LogicalResult expand(LaunchOp launch, const Gpu &gpu) {
  if (!isExpandable(launch))
    return launch.emitError("the launch has no algorithm yet: run isaac-index before isaac-fuse");
  ThreadBuilder builder(launch);
  TypeSwitch<Operation *>(getPrimitive(launch))
      .Case([&](ScanOp scan) { buildScan(builder, scan, gpu); })
      .Case([&](RangeOp) { buildRanges(builder); })
      .Case([&](ScatterOp scatter) { buildTally(builder, scatter); })
      .Case([&](RankOp rank) {
        if (builder.analysis.getRange(rank.getExtents()[0]).max > maxRankedTerms)
          RequireOp::create(builder,
                            builder.less(rank.getExtents()[0], builder.index(maxRankedTerms + 1)),
                            "there are 2^31 or more terms to rank, or points to sort by a key");
        if (isSelection(builder.analysis, rank))
          buildSelection(builder, rank);
        else
          buildSort(builder, rank, gpu);
      });
  launch.erase();
  return success();
}

struct ExpandPass : impl::ExpandBase<ExpandPass> {
  void runOnOperation() override {
    FailureOr<Gpu> gpu = ::isaac::getGpu(getOperation());
    if (failed(gpu))
      return signalPassFailure();
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      auto launches = llvm::filter_to_vector(kernel.getOps<LaunchOp>(), getPrimitive);
      for (LaunchOp launch : launches)
        if (failed(expand(launch, *gpu)))
          return signalPassFailure();
      if (!launches.empty())
        eraseDeadOps(kernel);
    }
  }
};

/// What the launch's own scalar code takes.
Effort survey(IndexAnalysis &analysis, LaunchOp launch) {
  Effort effort;
  launch.getRegion().walk([&](Operation *op) {
    Values indices = getEnclosingIndices(op);
    Dependences dependences(indices);
    SourceSet used = dependences.get(op->getOperands());
    auto range = dyn_cast<RangeOp>(op->getParentOp());
    double count = range ? countMost(analysis, launch.getIndices()) * double(range.getUsual()) : 1;
    for (int64_t number : range ? SmallVector<int64_t>() : getMembers(used))
      count *= countMost(analysis, indices[number]);
    effort.instructions += count;
    // What is read many times comes mostly from the L2 cache, which is about twice as fast.
    if (std::optional<Access> access = Access::of(op)) {
      double size = 1;
      for (Value extent : access->buffer.getExtents())
        size *= double(analysis.getRange(extent).max);
      // The columns of a range share what they don't subscript.
      for (auto [number, index] : llvm::enumerate(launch.getIndices()))
        if (range && !(used >> number & 1) && !(dependences.get(range.getFirst()) >> number & 1))
          count /= countMost(analysis, index);
      effort.bytes += (count + std::min(count, size)) / 2 * double(access->getElementBytes());
    }
  });
  // Index arithmetic mostly folds into addresses.
  effort.instructions /= 3;
  return effort;
}

} // namespace

PrimitiveCost predictPrimitive(LaunchOp launch, const Gpu &gpu) {
  IndexAnalysis analysis;
  Effort own = survey(analysis, launch);
  Effort algorithm = TypeSwitch<Operation *, Effort>(getPrimitive(launch))
                         .Case([&](ScanOp scan) { return estimateScan(analysis, scan, gpu); })
                         .Case([&](RankOp rank) {
                           return isSelection(analysis, rank) ? estimateSelection(analysis, rank)
                                                              : estimateSort(analysis, rank, gpu);
                         })
                         .Default([](Operation *) { return Effort{0, 0, 2 * gridMicroseconds}; });
  // Most of the instructions are for integers, of which a multiprocessor starts 64 a cycle.
  constexpr double instructionsPerMicrosecond = 80 * 1700;
  double bytes = own.bytes + algorithm.bytes;
  return {algorithm.latency + std::max(bytes / (0.85e-6 * gpu.getBytesPerSecond()),
                                       (own.instructions + algorithm.instructions) /
                                           (instructionsPerMicrosecond * gpu.multiprocessors)),
          bytes};
}

} // namespace mlir::isaac
