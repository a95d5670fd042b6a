#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/Contains.h"
#include "dialect/ThreadOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_PREFETCH
#include "Transforms/Passes.h.inc"

namespace {

constexpr int64_t sectorBytes = 32, lineBytes = 128, smallTensorBytes = 1 << 20;

/// Workspace is left out: the previous launch is what writes it.
bool isArgument(Value memory) { return memory.getDefiningOp<ArgumentOp>(); }

bool fetchesArgument(Operation *op) {
  if (auto load = dyn_cast<TmaLoadOp>(op)) {
    Value buffer = load.getMap().getDefiningOp<TensorMapOp>().getBuffer();
    return isArgument(buffer.getDefiningOp<BufferOp>().getMemory());
  }
  return isa<LoadOp, CopyOp>(op) && isArgument(op->getOperand(0));
}

bool holdsFetch(Operation *root) { return containsOp<Operation *>(root, fetchesArgument); }

/// Copies the start of a block's work, with a prefetch for each load and nothing else.
class Rehearsal {
public:
  explicit Rehearsal(GridOp grid)
      : builder(grid), grid(grid), onCluster(grid.getCluster()),
        work(llvm::to_vector(llvm::make_pointer_range(grid.getBlock()))) {
    mapping.map(grid.getIndices(), grid.getIndices());
  }

  /// Prefetches pass the L1 cache by, so those of one line would queue up in the L2 cache. What all
  /// clusters read is left to the first.
  void prefetchOwn(int64_t firstBlocks) {
    builder.setInsertionPointToStart(&grid.getBlock());
    Value limit = builder.index(firstBlocks / grid.getClusterSize());
    when(builder.less(grid.getCluster(), limit), [&] { rehearseWork({lineBytes}); });
    when(builder.less(grid.getCluster(), builder.index(1)),
         [&] { rehearseWork({0, lineBytes - 1}); });
  }

  /// A small tensor is in the cache already.
  void lookAhead() {
    // Nothing may come between the roles of a pipeline.
    builder.setInsertionPoint(
        *llvm::find_if(work, [](Operation *op) { return isa<WarpsOp>(op) || holdsFetch(op); }));
    Value tile = grid.getCluster(), tiles = grid.getExtents()[0];
    llvm::SaveAndRestore whole(work);
    for (scf::ForOp loop : grid.getOps<scf::ForOp>())
      if (loop.getLowerBound() == grid.getCluster() && loop.getStep() == grid.getExtents()[0]) {
        tile = loop.getInductionVar(), tiles = loop.getUpperBound();
        work = llvm::to_vector(llvm::make_pointer_range(*loop.getBody()));
        builder.setInsertionPointToStart(loop.getBody());
      }
    Value later = builder.add(tile, int64_t(grid.getLookahead()) / grid.getClusterSize());
    when(builder.less(later, tiles), [&] {
      // The minimum changes nothing, but spares masks.
      mapping.map(tile, builder.min(later, builder.add(tiles, -1)));
      rehearseWork({smallTensorBytes});
    });
  }

private:
  void when(Value condition, function_ref<void()> build) {
    OpBuilder::InsertionGuard restore(builder);
    llvm::SaveAndRestore outer(mapping);
    builder.setInsertionPoint(scf::IfOp::create(builder, condition).thenYield());
    build();
  }

  /// Takes only the loads whose addresses differ among the clusters by so many bytes.
  void rehearseWork(Interval spread) {
    taken = spread;
    displacements.clear();
    rehearse(work);
  }

  bool takes(int64_t spread) const {
    return Interval{spread, spread}.isWithin(taken.min, taken.max);
  }

  int64_t getSpread(Value offset) {
    LinearForm own;
    for (auto [atom, factor] : builder.form(offset).terms)
      if (onCluster.get(atom))
        own.add(atom, factor);
    Interval range = builder.analysis.getRange(own);
    return int64_t(std::min<uint64_t>(uint64_t(range.max) - uint64_t(range.min), INT64_MAX));
  }

  /// Null if `value` depends on something that was loaded.
  Value clone(Value value) {
    if (isHostValue(value) || mapping.contains(value))
      return mapping.lookupOrDefault(value);
    Operation *op = value.getDefiningOp();
    if (auto skew = dyn_cast_or_null<MisalignmentOp>(op))
      return builder.make<MisalignmentOp>(skew.getMemory(), skew.getBytes());
    std::optional<SmallVector<Value>> operands;
    if (op && op->hasTrait<OpTrait::Elementwise>())
      operands = clone(op->getOperands());
    mapping.map(value, operands ? builder.remake(op, *operands) : Value());
    return mapping.lookupOrNull(value);
  }

  std::optional<SmallVector<Value>> clone(ValueRange values) {
    SmallVector<Value> copies;
    for (Value value : values)
      if (value && !copies.emplace_back(clone(value)))
        return std::nullopt;
    return copies;
  }

  void prefetch(Value memory, Value offset, uint64_t displacement, ValueRange masks) {
    // Loads that follow closely bring few sectors that this thread or the next hasn't asked for.
    auto [latest, isNew] = displacements.try_emplace({memory, offset}, displacement);
    if (!isNew && displacement - latest->second < sectorBytes)
      return;
    latest->second = displacement;
    Value mask = masks.empty() ? Value() : masks.front();
    if (std::optional<SmallVector<Value>> copies =
            takes(getSpread(offset)) ? clone(ValueRange{offset, mask}) : std::nullopt)
      PrefetchOp::create(builder, memory, copies->front(), displacement,
                         mask ? copies->back() : Value());
  }

  /// The innermost loop takes the grid's number of steps, and those around it one.
  void rehearse(scf::ForOp loop) {
    Value first = clone(loop.getLowerBound()), limit = clone(loop.getUpperBound()),
          step = clone(loop.getStep());
    if (!step)
      return;
    bool isInnermost = llvm::none_of(loop.getOps<scf::ForOp>(), holdsFetch);
    // Where a bound comes from memory, the loop's very first steps are the best guess.
    first = first ? first : builder.index(0);
    limit = limit ? limit : builder.index(builder.analysis.getRange(loop.getUpperBound()).max);
    Value end = builder.add(
        first,
        builder.mul(step, isInnermost ? std::max(int64_t(grid.getPrefetch()), int64_t(1)) : 1));
    auto copy = scf::ForOp::create(builder, first, builder.min(limit, end), step);
    OpBuilder::InsertionGuard restore(builder);
    llvm::SaveAndRestore outer(mapping);
    builder.setInsertionPoint(copy.getBody()->getTerminator());
    mapping.map(loop.getInductionVar(), copy.getInductionVar());
    rehearse(*loop.getBody());
  }

  void rehearse(Block &block) { rehearse(llvm::to_vector(llvm::make_pointer_range(block))); }

  void rehearse(ArrayRef<Operation *> ops) {
    // Later loops mostly read again what the first does.
    bool isFirstLoop = true;
    for (Operation *op : llvm::make_filter_range(ops, holdsFetch))
      TypeSwitch<Operation *>(op)
          .Case([&](LoadOp load) {
            prefetch(load.getBase(), load.getOffset(), load.getDisplacement(), load.getMasks());
          })
          .Case([&](CopyOp copy) {
            prefetch(copy.getSource(), copy.getSourceOffset(), copy.getSourceDisplacement(),
                     copy.getMasks());
          })
          .Case([&](TmaLoadOp load) {
            if (std::optional<SmallVector<Value>> origin =
                    takes(onCluster.get(load.getOrigin()) ? INT64_MAX : 0) ? clone(load.getOrigin())
                                                                           : std::nullopt)
              TmaPrefetchOp::create(builder, load.getMap(), *origin);
          })
          .Case([&](scf::ForOp loop) {
            if (std::exchange(isFirstLoop, false))
              rehearse(loop);
          })
          .Case([&](scf::IfOp branch) {
            if (Value condition = clone(branch.getCondition()))
              when(condition, [&] { rehearse(*branch.thenBlock()); });
          })
          .Case([&](WarpsOp warps) {
            // No role has begun, so the block's first threads stand in for each.
            Value thread = grid.getIndices().back();
            when(builder.less(thread, warps.getExtents().back()), [&] {
              mapping.map(warps.getIndices(), ValueRange{builder.index(0), thread});
              rehearse(warps.getBlock());
            });
          });
  }

  FoldingBuilder builder;
  GridOp grid;
  Dependences onCluster;
  SmallVector<Operation *> work;
  IRMapping mapping;
  Interval taken;
  /// The latest that was prefetched from each memory and offset.
  DenseMap<std::pair<Value, Value>, uint64_t> displacements;
};

struct PrefetchPass : impl::PrefetchBase<PrefetchPass> {
  void runOnOperation() override {
    auto prefetch = [](GridOp grid, const Gpu &gpu) {
      // Only the blocks that fit on the GPU at once can start early. A product's take all the room
      // that their occupancy leaves them.
      int64_t resident =
          containsOp<MmaOp>(grid)
              ? int64_t(grid.getOccupancy())
              : std::min<int64_t>(gpu.threadsPerMultiprocessor / grid.getThreadCount(), 32);
      if ((!grid.getLookahead() && !grid.getPrefetch()) || !holdsFetch(grid))
        return success();
      Rehearsal rehearsal(grid);
      if (grid.getLookahead())
        rehearsal.lookAhead();
      if (grid.getPrefetch() && gpu.hasDependentLaunch)
        rehearsal.prefetchOwn(gpu.multiprocessors * resident);
      return success();
    };
    if (failed(changeGrids(getOperation(), -1, prefetch)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::isaac
