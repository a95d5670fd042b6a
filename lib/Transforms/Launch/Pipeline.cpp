#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Registers.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Launch/Overlap.h"
#include "Transforms/Launch/ReadAhead.h"
#include "Transforms/Launch/RegisterOperands.h"
#include "Transforms/Launch/Staging.h"
#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/SharedOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_PIPELINE
#include "Transforms/Passes.h.inc"

namespace {

/// Shared tiles that are filled at one point of the program, and so make up one stage of a queue.
struct Stage {
  Block *getBlock() const { return tiles.front()->getBlock(); }
  template <typename... Ops>
  bool isUsedBy() const {
    return llvm::any_of(
        tiles, [](AllocOp tile) { return llvm::any_of(tile->getUsers(), llvm::IsaPred<Ops...>); });
  }

  SmallVector<AllocOp> tiles;
  SmallVector<Operation *> fills;
  QueueOp queue;
  /// What a copier loads for it, and holds in registers.
  DenseSet<Operation *> reads;
  int64_t heldWords = 0;
  bool hasAsyncPut = false;
  /// Who shows wgmma what the threads put. No producer is there when a cp.async lands.
  bool commitFences = false, awaitFences = false;
  /// Who keeps TMA from overwriting what the threads still read.
  bool acquireFences = false, releaseFences = false;
};

/// The last op of its block that needs a tile of `stage`. Arithmetic is only done once something
/// else needs its result, and a wgmma reads until its wait.
Operation *findLastUse(const Stage &stage) {
  Operation *last = stage.tiles.front();
  SetVector<Operation *> users(stage.tiles.begin(), stage.tiles.end());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *op = users[next], *inBlock = stage.getBlock()->findAncestorOpInBlock(*op);
    if (last->isBeforeInBlock(inBlock))
      last = inBlock;
    auto gemm = dyn_cast<GemmOp>(op);
    if (isa<AllocOp, ViewOp, GetOp, BroadcastOp, SliceOp>(op) ||
        op->hasTrait<OpTrait::Elementwise>() || (gemm && gemm.getAsync()))
      users.insert_range(op->getUsers());
  }
  return last;
}

/// The registers that a thread needs for `read`, in vectors of `run`.
int64_t countWords(ReadOp read, int64_t run) {
  int64_t bytes = Access::of(read)->getElementBytes();
  auto elements = int64_t(getLayout(read).getRegisters(getShape(read)).size());
  return elements / run * llvm::divideCeilSigned(run * bytes, 4);
}

class Pipeliner {
public:
  Pipeliner(GridOp grid, const Gpu &gpu, const PipelineOptions &options)
      : grid(grid), gpu(gpu), options(options), builder(grid) {}

  LogicalResult run();

private:
  void findStages(Block &block);
  bool isResident(const Stage &stage) {
    return tileLoop && !tileLoop->isAncestor(stage.tiles.front());
  }
  void buildQueue(Stage &stage);
  void buildProducer(Block &block, IRMapping &mapping, Value team);
  void buildFill(Stage &stage, Operation *fill, IRMapping &mapping);
  void buildFills(Stage &stage, IRMapping &mapping);
  void buildConsumer(Stage &stage);
  LogicalResult takeTurns();
  void shareRegisters();

  GridOp grid;
  const Gpu &gpu;
  PipelineOptions options;
  TileBuilder builder;
  SmallVector<Stage> stages;
  /// Tiles that are computed from one read share its copy.
  DenseMap<Attribute, Relayout> relayouts;
  WarpsOp consumers, producers;
  /// The waits that later ones have replaced.
  SmallVector<GemmWaitOp> finished;
  /// The loop over a block's tiles, if it has several.
  scf::ForOp tileLoop;
  int64_t copiers = 0;
  /// The most of any stage.
  int64_t heldWords = 0;
};

void Pipeliner::findStages(Block &block) {
  bool startsStage = true;
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (loop.getLowerBound() == grid.getCluster())
        tileLoop = loop;
      findStages(*loop.getBody());
      startsStage = true;
    }
    // What is needed after a product has finished is released later, and so queues apart.
    startsStage |= isa<GemmWaitOp>(op);
    auto tile = dyn_cast<AllocOp>(op);
    if (!tile)
      continue;
    startsStage |= options.overlap && llvm::any_of(tile->getUsers(), llvm::IsaPred<GemmOp>);
    // What the threads put over TMA's copy stays with the consumers.
    auto fills = llvm::filter_to_vector(tile->getUsers(), llvm::IsaPred<TmaLoadOp>);
    if (fills.empty())
      fills = llvm::filter_to_vector(tile->getUsers(), llvm::IsaPred<PutOp>);
    if (fills.empty())
      continue;
    if (auto put = dyn_cast<PutOp>(fills.front())) {
      if (!options.copiers || fills.size() != 1 || !Relayout::isRecomputable(put.getValue()) ||
          put.getMask() || llvm::any_of(tile->getUsers(), llvm::IsaPred<TmaStoreOp>))
        continue;
      copiers = 32 * options.copiers;
    }
    Stage &stage = std::exchange(startsStage, false) ? stages.emplace_back() : stages.back();
    stage.tiles.push_back(tile);
    stage.fills.append(fills);
    llvm::sort(stage.fills, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  }
}

void Pipeliner::buildQueue(Stage &stage) {
  int64_t bytes = 0, peers = 1;
  for (Operation *fill : stage.fills)
    if (auto load = dyn_cast<TmaLoadOp>(fill)) {
      int64_t senders = load.getMulticast() ? grid.getClusterSize() : 1;
      bytes += senders * load.getMap().getDefiningOp<TensorMapOp>().getBoxBytes();
      peers = std::max(peers, senders);
    }
  auto types = llvm::map_to_vector(stage.tiles, [](AllocOp tile) { return tile.getType(); });
  builder.setInsertionPoint(consumers);
  // Only the innermost loop's queue is long. A tile's own stage is asked for well ahead, and one
  // that every tile uses is filled once, for all the teams.
  bool isOuter = llvm::any_of(stages, [&](const Stage &other) {
    return other.getBlock() != stage.getBlock() &&
           stage.getBlock()->findAncestorOpInBlock(*other.tiles.front());
  });
  auto next = dyn_cast_or_null<scf::ForOp>(stage.fills.back()->getNextNode());

  int64_t outer = next                                                ? options.teams + 1
                  : sharesEpilogueStage(double(bytes), options.teams) ? 1
                                                                      : options.teams;
  bool isFilledOnce = isResident(stage) || (isOuter && stage.getBlock() == &consumers.getBlock());
  int64_t length = isFilledOnce ? 1 : isOuter ? outer : options.stages;
  int64_t teams = isResident(stage) ? 1 : options.teams;
  stage.queue = QueueOp::create(builder, builder.getType<QueueType>(types), length, bytes,
                                llvm::any_of(stage.fills, llvm::IsaPred<PutOp>) ? copiers : 0,
                                consumers.getThreadCount() / 32 * options.teams / teams, teams,
                                peers, /*offset=*/nullptr);
  stage.queue.setMain(!isResident(stage) && !isOuter);
  // A fence waits for its thread's loads, of which a lone producer has none. It may not reach those
  // of another block.
  bool needsFence = bytes && stage.isUsedBy<GetOp>();
  stage.acquireFences = needsFence && !copiers;
  stage.releaseFences = needsFence && (copiers || peers > 1);
}

void Pipeliner::buildFill(Stage &stage, Operation *fill, IRMapping &mapping) {
  Operation *copy = builder.clone(*fill, mapping);
  if (auto load = dyn_cast<TmaLoadOp>(copy))
    load.getQueueMutable().assign(stage.queue.getResult());
  if (auto put = dyn_cast<PutOp>(copy)) {
    Value tile = put.getValue();
    Grain grain = Grain::ofSource(builder.analysis, tile);
    ThreadLayoutAttr layout = grain.getLayout(put.getShared().getType(), getShape(tile), copiers);
    Relayout &relayout = relayouts.try_emplace(layout, builder, layout).first->second;
    for (OpOperand &operand : put->getOpOperands())
      operand.set(relayout.clone(operand.get()));
    // cp.async moves whole words as they are.
    int64_t bytes = put.getShared().getType().getElementBytes();
    put.setAsync(tile.getDefiningOp<ReadOp>() && grain.run * bytes >= 4 &&
                 !grain.isTransposedIn(put.getShared().getType()));
    stage.hasAsyncPut |= put.getAsync();
    if (llvm::any_of(cast<PutOp>(fill).getShared().getUsers(), llvm::IsaPred<GemmOp>))
      (put.getAsync() ? stage.awaitFences : stage.commitFences) = true;
    int64_t run = grain.isTransposedIn(put.getShared().getType()) ? 1 : grain.run;
    if (!put.getAsync())
      for (ReadOp read : getSourceReads(put.getValue()))
        if (stage.reads.insert(read).second)
          stage.heldWords += countWords(read, run);
    heldWords = std::max(heldWords, stage.heldWords);
  }
}

/// TMA's copies start first, and so run while the copiers wait for their own loads.
void Pipeliner::buildFills(Stage &stage, IRMapping &mapping) {
  SmallVector<Operation *> fills = stage.fills;
  std::ranges::stable_partition(fills, llvm::IsaPred<TmaLoadOp>);
  for (Operation *fill : fills)
    buildFill(stage, fill, mapping);
  CommitOp::create(builder, stage.queue, stage.commitFences, /*copies=*/stage.hasAsyncPut);
}

/// Copies the loops that lead to a fill, and whatever can be computed without the consumers.
void Pipeliner::buildProducer(Block &block, IRMapping &mapping, Value team) {
  auto isAvailable = [&](Value value) {
    return mapping.contains(value) || !consumers->isAncestor(value.getParentBlock()->getParentOp());
  };
  for (Operation &op : block.without_terminator()) {
    auto *stage = llvm::find_if(stages, [&](const Stage &candidate) {
      return op.isAncestor(candidate.tiles.front()) || llvm::is_contained(candidate.fills, &op);
    });
    if (stage == stages.end()) {
      if (isPure(&op) && (!op.getNumRegions() || isa<ReduceOp>(op)) &&
          llvm::all_of(getInputs(&op), isAvailable))
        builder.clone(op, mapping);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      Value first = mapping.lookupOrDefault(loop.getLowerBound()),
            stride = mapping.lookupOrDefault(loop.getStep());
      builder.buildLoop(first, mapping.lookupOrDefault(loop.getUpperBound()), stride, {},
                        [&](Value step, ValueRange) {
                          mapping.map(loop.getInductionVar(), step);
                          buildProducer(
                              *loop.getBody(), mapping,
                              loop == tileLoop
                                  ? builder.floorMod(builder.floorDiv(step, stride), options.teams)
                                  : team);
                          return SmallVector<Value>();
                        });
    } else if (isa<AllocOp>(op)) {
      auto acquire =
          AcquireOp::create(builder, SmallVector<Type>(stage->queue.getType().getTiles()),
                            stage->queue, team, stage->acquireFences);
      for (auto [tile, slot] : llvm::zip(stage->tiles, acquire.getTiles()))
        mapping.map(tile.getResult(), slot);
    } else if (&op == stage->fills.back()) {
      buildFills(*stage, mapping);
    }
  }
}

void Pipeliner::buildConsumer(Stage &stage) {
  for (Operation *fill : stage.fills)
    fill->erase();
  auto release = [&](Value condition) {
    ReleaseOp::create(builder, stage.queue, condition, stage.releaseFences);
  };
  Operation *last = findLastUse(stage);
  builder.setInsertionPointAfter(last);

  // A batch of wgmma that reads only this stage may run on while the next stage is awaited.
  auto wait = dyn_cast<GemmWaitOp>(last);
  auto loop = dyn_cast<scf::ForOp>(last->getParentOp());
  auto isStaged = [&](Value operand) {
    return llvm::is_contained(stage.tiles, operand.getDefiningOp());
  };
  if (wait && loop && options.stages > 1 &&
      llvm::equal(wait.getResults(), loop.getYieldedValues()) &&
      llvm::hasSingleElement(loop.getOps<GemmWaitOp>()) &&
      llvm::all_of(loop.getOps<GemmOp>(), [&](GemmOp gemm) {
        return (isStaged(gemm.getLhs()) || canRunHalfOn(gemm, options.stages)) &&
               isStaged(gemm.getRhs());
      })) {
    for (GemmOp gemm : loop.getOps<GemmOp>())
      if (gemm.getSlices() > 1)
        gemm.setSlices(2);
    wait.replaceAllUsesWith(wait.getAccumulators());
    GemmWaitOp::create(builder, TypeRange(), ValueRange(), 1);
    finished.push_back(wait);
    release(builder.less(loop.getLowerBound(), loop.getInductionVar()));
    builder.setInsertionPointAfter(loop);
    auto drain = GemmWaitOp::create(builder, loop.getResultTypes(), loop.getResults(), 0);
    // Where that starts the loop's exit block, ptxas may convert a result before it, and then runs
    // every wgmma alone.
    drain.setLate(true);
    for (auto [running, finished] : llvm::zip(loop.getResults(), drain.getResults()))
      running.replaceAllUsesExcept(finished, drain);
    release(builder.conjoin(builder.less(loop.getLowerBound(), loop.getUpperBound()), {}));
  } else {
    release({});
  }

  builder.setInsertionPoint(stage.tiles.front());
  auto await = AwaitOp::create(
      builder, SmallVector<Type>(stage.queue.getType().getTiles()), stage.queue,
      isResident(stage) ? builder.index(0) : consumers.getTeam(), stage.awaitFences);
  for (auto [tile, slot] : llvm::zip(stage.tiles, await.getTiles()))
    tile.replaceAllUsesWith(slot);
}

/// Gives each team every `teams`-th tile, and has it skip the stages of the others.
LogicalResult Pipeliner::takeTurns() {
  if (!tileLoop)
    return grid.emitError("teams need blocks that loop over several tiles: tile with 'resident'");
  if (tileLoop.getNumResults())
    return grid.emitError("teams can't carry partial results from tile to tile");
  for (Stage &stage : stages) {
    if (isResident(stage))
      continue;
    builder.setInsertionPoint(tileLoop);
    Value perTile = builder.index(1);
    for (auto loop = stage.tiles.front()->getParentOfType<scf::ForOp>(); loop != tileLoop;
         loop = loop->getParentOfType<scf::ForOp>()) {
      // A loop that starts at another's step only divides that one into blocks.
      if (loop && getCountedLoop(loop.getLowerBound()))
        continue;
      if (!loop || !isHostValue(loop.getLowerBound()) || !isHostValue(loop.getUpperBound()))
        return grid.emitError("teams need the same number of steps in every tile");
      perTile = builder.mul(perTile, builder.sub(loop.getUpperBound(), loop.getLowerBound()));
    }
    SkipOp::create(builder, stage.queue, builder.mul(consumers.getTeam(), perTile));
    builder.setInsertionPoint(tileLoop.getBody()->getTerminator());
    SkipOp::create(builder, stage.queue, builder.mul(perTile, options.teams - 1));
  }
  builder.setInsertionPoint(tileLoop);
  tileLoop.setLowerBound(
      builder.add(tileLoop.getLowerBound(), builder.mul(consumers.getTeam(), tileLoop.getStep())));
  tileLoop.setStep(builder.mul(tileLoop.getStep(), options.teams));
  return success();
}

void Pipeliner::shareRegisters() {
  int64_t consuming = options.teams * consumers.getThreadCount();
  RegisterShares shares(consuming, copiers, heldWords, int64_t(grid.getOccupancy()), gpu,
                        options.overlap);
  if (shares.isMoved()) {
    producers.getExtentsMutable()[1].set(builder.index(shares.producerThreads));
    producers.setRegisters(shares.producer);
    consumers.setRegisters(shares.consumer);
  }
  grid.setThreadCount(consuming + shares.producerThreads);
}

LogicalResult Pipeliner::run() {
  if (!grid.getOps<WarpsOp>().empty())
    return grid.emitError("the launch is already pipelined");
  findStages(grid.getBlock());
  if (stages.empty())
    return grid.emitError("there is nothing to pipeline: stage a read by TMA, or set 'copiers'");
  if (grid.getThreadCount() % 32 != 0 ||
      options.teams * grid.getThreadCount() + std::max<int64_t>(copiers, 32) > 1024)
    return grid.emitError(
        "consumers must be whole warps, and with the producers at most 1024 threads");

  Block body;
  body.getOperations().splice(body.end(), grid.getBlock().getOperations());
  builder.setInsertionPointToEnd(&grid.getBlock());
  consumers =
      WarpsOp::create(builder, ValueRange{builder.index(options.teams), grid.getExtents()[2]});
  producers = WarpsOp::create(
      builder, ValueRange{builder.index(1), builder.index(std::max<int64_t>(copiers, 32))});
  consumers.getBlock().getOperations().splice(consumers.getBlock().end(), body.getOperations());
  for (Stage &stage : stages)
    buildQueue(stage);

  builder.setInsertionPointToEnd(&producers.getBlock());
  if (!copiers) {
    // One thread can keep TMA busy.
    auto alone = scf::IfOp::create(builder, builder.make<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                                                        producers.getIndices()[1],
                                                                        builder.index(0)));
    builder.setInsertionPoint(alone.thenYield());
  }
  IRMapping mapping;
  buildProducer(consumers.getBlock(), mapping, builder.index(0));
  if (!options.overlap)
    hideRegisterOperands(consumers);
  for (Stage &stage : stages)
    buildConsumer(stage);
  for (GemmWaitOp wait : finished)
    wait.erase();
  if ((options.teams > 1 && failed(takeTurns())) ||
      (options.overlap && failed(overlapProducts(consumers))))
    return failure();
  heldWords += readSubscriptsAhead(producers);
  shareRegisters();
  readScalesAhead(grid);
  eraseDeadOps(grid);
  return success();
}

struct PipelinePass : impl::PipelineBase<PipelinePass> {
  using PipelineBase::PipelineBase;

  void runOnOperation() override {
    auto pipeline = [&](GridOp grid, const Gpu &gpu) -> LogicalResult {
      if (stages < 1 || stages > 32 || teams < 1 || teams > 4 || copiers < 0 || copiers > 16)
        return grid.emitError("'stages' must be 1 to 32, 'teams' 1 to 4, and 'copiers' 0 to 16");
      return Pipeliner(grid, gpu, {launch, stages, teams, copiers, overlap}).run();
    };
    if (failed(changeGrids(getOperation(), launch, pipeline)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
