#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/Contains.h"
#include "dialect/ThreadOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_INSERTSYNC
#include "Transforms/Passes.h.inc"

namespace {

enum class Use : uint8_t { Write, Read, WgmmaRead, TmaRead };

/// The accesses to one tile that later ones aren't yet ordered after.
struct Hazards {
  bool written = false, read = false;
  /// Whether a write has yet to be shown to TMA and wgmma.
  bool unfenced = false;
  /// How many TMA stores have started since the last that reads the tile.
  std::optional<uint64_t> storeAge;

  void join(const Hazards &other) {
    written |= other.written, read |= other.read, unfenced |= other.unfenced;
    if (other.storeAge)
      storeAge = std::min(*other.storeAge, storeAge.value_or(UINT64_MAX));
  }
};

/// Queues and inboxes order their own tiles, so only those of `isaac.alloc` count.
SmallVector<std::pair<AllocOp, Use>> getUses(Operation *root) {
  SmallVector<std::pair<AllocOp, Use>> uses;
  root->walk([&](Operation *op) {
    for (Value operand : op->getOperands()) {
      if (auto descriptor = operand.getDefiningOp<DescriptorOp>())
        operand = descriptor.getBase();
      auto tile = operand.getDefiningOp<AllocOp>();

      if (!tile || isa<DescriptorOp>(op))
        continue;
      if (isa<MmaOp, TmaStoreOp>(op))
        uses.emplace_back(tile, isa<MmaOp>(op) ? Use::WgmmaRead : Use::TmaRead);
      else
        uses.emplace_back(tile, isa<LoadOp, LoadMatrixOp>(op) ? Use::Read : Use::Write);
    }
  });
  return uses;
}

bool overlap(AllocOp a, AllocOp b) {
  return *a.getOffset() < *b.getOffset() + b.getType().getBytes() &&
         *b.getOffset() < *a.getOffset() + a.getType().getBytes();
}

/// Follows the accesses of one team in order, and puts a barrier before each that needs one.
class Synchronizer {
public:
  void run(Block &body) {
    visit(body);
    // Shared memory must outlive what TMA reads of it.
    if (llvm::any_of(state, [](auto &entry) { return entry.second.storeAge.has_value(); }))
      insert(OpBuilder::atBlockEnd(&body), body.getParent()->getLoc(), {.stores = 0});
  }

private:
  struct Need {
    bool barrier = false, fence = false;
    std::optional<uint64_t> stores;
  };

  void insert(OpBuilder builder, Location loc, const Need &need) {
    apply(SyncOp::create(builder, loc, /*cluster=*/false, need.fence,
                         need.stores ? builder.getI64IntegerAttr(int64_t(*need.stores)) : nullptr));
  }

  void apply(SyncOp sync) {
    for (auto &[tile, hazards] : state) {
      hazards.written = hazards.read = false;
      hazards.unfenced &= !sync.getFence();

      if (sync.getStores() && hazards.storeAge >= sync.getStores())
        hazards.storeAge.reset();
    }
  }

  void addNeed(AllocOp tile, Use use, Need &need) {
    if (use != Use::Write) {
      const Hazards &hazards = state[tile];
      need.barrier |= hazards.written;

      need.fence |= (use == Use::WgmmaRead || use == Use::TmaRead) && hazards.unfenced;
      return;
    }
    for (auto &[other, hazards] : state) {
      if (!overlap(tile, other))
        continue;
      // The stores that fill one tile don't touch each other's elements.
      need.barrier |= hazards.read || (hazards.written && other != tile);

      if (hazards.storeAge)
        need.stores = std::min(*hazards.storeAge, need.stores.value_or(UINT64_MAX));
    }
  }

  void record(AllocOp tile, Use use) {
    if (use == Use::TmaRead)
      for (auto &[other, hazards] : state)
        if (hazards.storeAge)
          ++*hazards.storeAge;
    state[tile].join({.written = use == Use::Write,
                      .read = use == Use::Read || use == Use::WgmmaRead,

                      .unfenced = use == Use::Write,

                      .storeAge = use == Use::TmaRead ? std::optional<uint64_t>(0) : std::nullopt});
  }

  void visitLoop(scf::ForOp loop) {
    // The second time round sees what the first leaves for it. The loop may also not run at all.
    for (int round = 0; round < 2; ++round) {
      auto before = state;
      visit(*loop.getBody());
      for (auto &[tile, hazards] : before)
        state[tile].join(hazards);
    }
  }

  void visit(Block &block) {
    for (Operation &op : block) {
      if (auto sync = dyn_cast<SyncOp>(op))
        apply(sync);
      if (isa<WarpsOp>(op))
        continue;
      SmallVector<std::pair<AllocOp, Use>> uses = getUses(&op);
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        if (!uses.empty())
          visitLoop(loop);
        continue;
      }
      // Threads may disagree on a branch, so what it needs goes before it.
      Need need;
      for (auto [tile, use] : uses)
        addNeed(tile, use, need);
      // A warpgroup that holds the turn can't meet one that waits for it.
      if (auto turn = dyn_cast<TurnOp>(op); turn && turn.isWait())
        for (Operation *held = op.getNextNode(); held && !isa<TurnOp>(held);
             held = held->getNextNode())
          for (auto [tile, use] : getUses(held))
            addNeed(tile, use, need);
      if (need.barrier || need.fence || need.stores)
        insert(OpBuilder(&op), op.getLoc(), need);
      for (auto [tile, use] : uses)
        record(tile, use);
    }
  }

  llvm::MapVector<AllocOp, Hazards> state;
};

bool touchesGlobalMemory(Operation *root) {
  return containsOp<Operation *>(root, [](Operation *op) {
    return isa<TmaLoadOp, TmaStoreOp, CopyOp>(op) ||
           (isa<LoadOp, StoreOp>(op) &&
            llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemoryType>));
  });
}

/// Waits before the first access to global memory, on every path through the loops of `block`.
void awaitInLoops(Block &block) {
  for (Operation &op :
       llvm::make_filter_range(block, [](Operation &op) { return touchesGlobalMemory(&op); })) {
    if (!containsOp<scf::ForOp>(&op)) {
      OpBuilder builder(&op);
      AwaitLaunchOp::create(builder, op.getLoc());
      return;
    }
    for (Region &region : op.getRegions())
      llvm::for_each(region, awaitInLoops);
  }
}

/// What comes before the wait overlaps the previous launch. The products can't start until the
/// producers have asked for the first tiles, so those wait as late as they can.
void orderLaunches(GridOp grid, OpBuilder &builder) {
  auto awaitAndAllow = [&] {
    AwaitLaunchOp::create(builder, grid.getLoc());
    AllowLaunchOp::create(builder, grid.getLoc());
  };
  if (grid.getOps<WarpsOp>().empty())
    awaitAndAllow();
  for (WarpsOp warps : grid.getOps<WarpsOp>()) {
    builder.setInsertionPointToStart(&warps.getBlock());
    if (isProducer(warps))
      awaitInLoops(warps.getBlock());
    else
      awaitAndAllow();
  }
}

LogicalResult synchronize(GridOp grid, const Gpu &gpu) {
  WalkResult walk = grid.walk([](Operation *op) {
    auto tile = dyn_cast<AllocOp>(op);
    return isa<PutOp, GetOp, GemmOp, MergeOp, AwaitLaunchOp>(op) || (tile && !tile.getOffset())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return grid.emitError(
        "isaac-insert-sync runs once, after isaac-vectorize and isaac-allocate-shared");
  Synchronizer().run(grid.getBlock());
  for (WarpsOp warps : grid.getOps<WarpsOp>())
    Synchronizer().run(warps.getBlock());

  // Setting up the queues and inboxes overlaps the previous launch. Blocks that signal each other
  // start together. Only the owner of an inbox knows by itself when no more signals will come.
  OpBuilder builder = OpBuilder::atBlockBegin(&grid.getBlock());
  for (Operation &op : grid.getBlock())
    if (isa<QueueOp, InboxOp>(op))
      builder.setInsertionPointAfter(&op);
  bool hasQueues = !grid.getOps<QueueOp>().empty();
  bool hasPeers =
      llvm::any_of(grid.getOps<QueueOp>(), [](QueueOp queue) { return queue.getPeers() > 1; });
  bool signals = hasPeers || !grid.getOps<InboxOp>().empty();
  if (hasQueues || signals)
    SyncOp::create(builder, grid.getLoc(), /*cluster=*/signals, /*fence=*/hasQueues && gpu.hasTma,
                   /*stores=*/nullptr, /*relaxed=*/signals);
  if (gpu.hasDependentLaunch)
    orderLaunches(grid, builder);
  builder.setInsertionPointToEnd(&grid.getBlock());
  if (hasPeers)
    SyncOp::create(builder, grid.getLoc(), /*cluster=*/true, /*fence=*/false, /*stores=*/nullptr);
  return success();
}

struct InsertSyncPass : impl::InsertSyncBase<InsertSyncPass> {
  void runOnOperation() override {
    if (failed(changeGrids(getOperation(), -1, synchronize)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
