#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/IndexAnalysis.h"
#include "dialect/ThreadOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_ALLOCATESHARED
#include "Transforms/Passes.h.inc"

namespace {

/// Sharing bytes costs a barrier, which a tile this small isn't worth.
constexpr int64_t leastSharedBytes = 4096;

struct Placement {
  int64_t begin = 0, end = 0;
  /// The numbers of its first and last uses.
  size_t born = 0, dead = SIZE_MAX;
};

/// Places the tiles of one team from `base` on, and returns where they end.
int64_t placeTiles(Operation *scope, int64_t base) {
  DenseMap<Operation *, size_t> numbers;
  scope->walk([&](Operation *op) { numbers.try_emplace(op, numbers.size()); });
  SmallVector<Placement> placed;
  int64_t end = base;
  scope->walk([&](AllocOp tile) {
    if (getThreadScope(tile) != scope)
      return;
    // The threads are done with a tile at their last access. TMA and wgmma aren't.
    auto isSynchronous = llvm::IsaPred<LoadOp, StoreOp, LoadMatrixOp, StoreMatrixOp>;
    int64_t bytes = tile.getType().getBytes(), alignment = tile.getType().getAlignment();
    Placement mine{int64_t(llvm::alignTo(base, alignment))};
    if (bytes > leastSharedBytes && llvm::all_of(tile->getUsers(), isSynchronous)) {
      mine.born = mine.dead = numbers[tile];
      for (Operation *user : tile->getUsers())
        mine.dead = std::max(mine.dead, numbers[tile->getBlock()->findAncestorOpInBlock(*user)]);
    }
    llvm::sort(placed, [](auto &a, auto &b) { return a.begin < b.begin; });
    for (const Placement &other : placed)
      if (other.born <= mine.dead && mine.born <= other.dead && other.begin < mine.begin + bytes &&
          mine.begin < other.end)
        mine.begin = llvm::alignTo(other.end, alignment);
    mine.end = mine.begin + bytes;
    tile.setOffset(mine.begin);
    placed.push_back(mine);
    end = std::max(end, mine.end);
  });
  return end;
}

/// Blocks that start during an earlier grid go where it leaves the most room, which may be beside
/// one another. If a pipeline has no more blocks than multiprocessors, each takes too much to share
/// one.
bool mustSpread(GridOp grid, const Gpu &gpu) {
  return gpu.hasDependentLaunch && grid != *grid->getBlock()->getOps<GridOp>().begin() &&
         !grid.getOps<QueueOp>().empty() && grid.getClusterSize() <= 2 &&
         IndexAnalysis().getRange(grid.getExtents()[0]).max <=
             gpu.multiprocessors / grid.getClusterSize();
}

LogicalResult allocate(GridOp grid, const Gpu &gpu) {
  constexpr int64_t widestAlignment = 1024;
  int64_t end = placeTiles(grid, 0);
  for (WarpsOp warps : grid.getOps<WarpsOp>()) {
    int64_t base = llvm::alignTo(end, widestAlignment);
    int64_t bytes = llvm::alignTo(placeTiles(warps, base) - base, widestAlignment);
    warps.setTeamBytes(bytes);
    end = base + bytes * warps.getTeamCount();
  }
  for (QueueOp queue : grid.getOps<QueueOp>()) {
    queue.setOffset(llvm::alignTo(end, queue.getAlignment()));
    end = int64_t(*queue.getOffset()) + queue.getTotalBytes();
  }
  for (InboxOp inbox : grid.getOps<InboxOp>()) {
    inbox.setOffset(llvm::alignTo(end, inbox.getType().getAlignment()));
    end = int64_t(*inbox.getOffset()) + inbox.getTotalBytes();
  }
  if (end > gpu.sharedBytesPerBlock)
    return grid.emitError("a block needs ")
           << end << " bytes of shared memory, and " << StringRef(gpu.arch) << " has "
           << gpu.sharedBytesPerBlock;
  grid.setSharedBytes(mustSpread(grid, gpu) ? std::max(end, gpu.sharedBytesPerMultiprocessor / 2)
                                            : end);
  return success();
}

struct AllocateSharedPass : impl::AllocateSharedBase<AllocateSharedPass> {
  void runOnOperation() override {
    if (failed(changeGrids(getOperation(), -1, allocate)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
