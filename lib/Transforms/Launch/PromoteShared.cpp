#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Launch/Gathers.h"
#include "Transforms/Launch/LooseBoxes.h"
#include "Transforms/Launch/Patch.h"
#include "Transforms/Launch/Spans.h"
#include "Transforms/Launch/Staging.h"
#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/SharedOps.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace mlir::isaac {
#define GEN_PASS_DEF_PROMOTESHARED
#include "Transforms/Passes.h.inc"

namespace {

/// Whether all the threads take the same steps of the loops around `op`, and so may meet in them.
bool runsInStep(Operation *op) {
  for (auto loop = op->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    if (!Relayout::isRecomputable(loop.getInductionVar()))
      return false;
  return true;
}

/// The axes that threads differ along within `tile`, those of neighbouring threads first.
SmallVector<int64_t> getLaneAxes(Value tile) {
  SmallVector<int64_t> axes;
  for (Mode mode : getLayout(tile).getModes())
    if (getShape(tile)[mode.axis] > 1)
      axes.push_back(mode.axis);
  return axes;
}

SmallVector<int64_t> concatenate(std::initializer_list<ArrayRef<int64_t>> lists) {
  SetVector<int64_t, SmallVector<int64_t>> joined;
  for (ArrayRef<int64_t> list : lists)
    joined.insert_range(list);
  return joined.takeVector();
}

/// If `write` is of the few results that a product's tile is combined to: their terms.
ValueRange getPartialTerms(WriteOp write) {
  auto merge = write.getValue().getDefiningOp<MergeOp>();
  auto fold = merge ? merge.getPartials().front().getDefiningOp<AccumulateOp>() : nullptr;
  return fold && !merge.getCluster() ? fold.getTerms() : ValueRange();
}

class Promoter {
public:
  Promoter(GridOp grid, const PromoteSharedOptions &options)
      : grid(grid), options(options), builder(grid), onRank(grid.getRank()) {}

  LogicalResult run();

private:
  void stageOperand(GemmOp gemm, OpOperand &operand, ArrayRef<int64_t> side);
  bool isWorthStaging(ReadOp read);
  /// Stages those of an operand's reads that are gathers, and gives the others.
  SmallVector<ReadOp> stageGathers(ArrayRef<ReadOp> reads);
  /// With `onlyWide`, only by TMA or in spans.
  void stageRead(ReadOp read, bool onlyWide);
  std::optional<TmaCopy> planCopy(Staging staging, const Access &access, ArrayRef<int64_t> order,
                                  ArrayRef<int64_t> used = {});
  std::optional<Spans> planSpans(const Access &access);
  Value buildMap(Value buffer, const TmaCopy &copy, bool tf32);
  Value loadByTma(ReadOp read, TmaCopy copy, bool tf32);
  Value shareCopy(Value shared, bool isCleared);
  void clearCuts(Value shared, const Access &access, ArrayRef<Value> cuts);
  Value loadByThreads(Value value, const Patch &patch, ArrayRef<int64_t> order,
                      int64_t accessBytes);
  /// A write that leaves in chunks along `axis`, through two buffers in turn.
  struct Chunked {
    WriteOp write;
    int64_t axis;
    std::array<Value, 2> buffers;
  };
  LogicalResult planWrite(WriteOp write, SmallVectorImpl<Chunked> &plans);
  void stageWrites(MutableArrayRef<Chunked> plans);
  void store(WriteOp write, Value &shared);
  void remark(const Access &access, const Twine &how);

  GridOp grid;
  PromoteSharedOptions options;
  TileBuilder builder;
  Dependences onRank;
  DenseMap<Value, Value> operands;
  SmallVector<Value> copiedOperands;
  /// Operands that are computed from one read share its copy.
  std::map<std::pair<const void *, Position>, Relayout> relayouts;
  llvm::StringSet<> remarks;
  /// Those behind the operands that the threads compute.
  SetVector<ReadOp> rawReads;
  /// The axes along which the products have several matrices.
  SmallVector<int64_t> batch;
};

void Promoter::remark(const Access &access, const Twine &how) {
  std::string text = (grid.getEntry() + (access.isWrite() ? " writes '" : " reads '") +
                      getBufferName(access.buffer) + "' " + how)
                         .str();
  if (remarks.insert(text).second)
    emitRemark(grid.getLoc()) << text;
}

std::optional<TmaCopy> Promoter::planCopy(Staging staging, const Access &access,
                                          ArrayRef<int64_t> order, ArrayRef<int64_t> used) {
  if (staging != Staging::Tma)
    return std::nullopt;
  StringRef reason;
  std::optional<TmaCopy> copy = TmaCopy::plan(builder.analysis, access, order, used, reason);
  remark(access, (copy ? "by TMA" : "without TMA, because ") + reason);
  return copy;
}

std::optional<Spans> Promoter::planSpans(const Access &access) {
  if (!options.spans || !getLayout(access.value))
    return std::nullopt;
  std::optional<Spans> spans = Spans::plan(builder, access, grid.getThreadCount());
  if (spans)
    remark(access, "in aligned spans, through shared memory");
  return spans;
}

Value Promoter::buildMap(Value buffer, const TmaCopy &copy, bool tf32) {
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPoint(grid);
  return builder.make<TensorMapOp>(builder.getType<TensorMapType>(), buffer, copy.dims, copy.box,
                                   copy.steps, copy.shared.getSwizzle(), tf32);
}

Value Promoter::loadByTma(ReadOp read, TmaCopy copy, bool tf32) {
  OpBuilder::InsertionGuard restore(builder);
  SmallVector<Value> inputs = read.getSubscripts();
  inputs.append(copy.cuts);
  builder.leaveLoops(inputs);
  // Pages are looked up before the wait for a free stage.
  for (int64_t page = 0; page < copy.pages && copy.pageRows; ++page)
    copy.getOrigin(builder, /*panel=*/0, page);
  Value shared = AllocOp::create(builder, copy.shared, /*offset=*/nullptr);
  // What the whole cluster needs at the same step, each block fetches a share of for all.
  int64_t blocks = grid.getClusterSize(), shareBytes = 0;
  bool isCommon = blocks > 1 && !copy.pageRows && !onRank.get(read.getResult());
  for (auto loop = shared.getDefiningOp()->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    isCommon &= !onRank.get(ValueRange{loop.getLowerBound(), loop.getUpperBound()});
  size_t last = copy.box.size() - 1;
  while (last > 0 && copy.box[last] == 1)
    --last;
  if (isCommon && last > 0 && copy.box[last] % (blocks * copy.steps[last]) == 0) {
    shareBytes = countElements(copy.box) / countElements(copy.steps) *
                 copy.shared.getElementBytes() / blocks;
    if (shareBytes % copy.shared.getAlignment() != 0)
      shareBytes = 0;
  }
  if (shareBytes) {
    copy.box[last] /= blocks;
    copy.subscripts[last].add(grid.getRank(), copy.box[last]);
  } else {
    copy.box[last] -= copy.unusedRows;
  }
  BufferOp buffer = Access::of(read)->buffer;
  Value map = buildMap(shareBytes ? buffer : copy.joinPanels(builder, buffer), copy, tf32);
  for (int64_t page = 0; page < copy.pages; ++page)
    for (int64_t panel = 0; panel < copy.panels; ++panel)
      TmaLoadOp::create(
          builder, map, copy.getOrigin(builder, panel, page), shared,
          builder.add(builder.mul(grid.getRank(), shareBytes), copy.getOffset(panel, page)),
          /*queue=*/nullptr, /*multicast=*/shareBytes != 0);
  return shared;
}

/// What TMA has already copied for another product is viewed along this one's axes. If parts of it
/// are to be cleared, that product must be done with it.
Value Promoter::shareCopy(Value shared, bool isCleared) {
  auto getLoads = [](Value tile) {
    return llvm::filter_to_vector(tile.getUsers(), llvm::IsaPred<TmaLoadOp>);
  };
  auto holds = [&](Value tile, Operation *load) {
    return llvm::any_of(getLoads(tile), [&](Operation *op) {
      auto own = cast<TmaLoadOp>(load), other = cast<TmaLoadOp>(op);
      return own.getMap() == other.getMap() && own.getOffset() == other.getOffset() &&
             llvm::equal(own.getOrigin(), other.getOrigin());
    });
  };
  auto isPast = [&](Operation *user) {
    return isa<TmaLoadOp, GemmOp>(user) && user->getBlock() == builder.getInsertionBlock() &&
           user->isBeforeInBlock(&*builder.getInsertionPoint());
  };
  // The threads load elements only where they are used.
  auto isDone = [&](Operation *user) {
    return isa<GetOp>(user) ? llvm::all_of(user->getUsers(), isPast) : isPast(user);
  };
  auto *earlier = llvm::find_if(copiedOperands, [&](Value tile) {
    return tile.getParentBlock() == shared.getParentBlock() && builder.isVisible(tile) &&
           llvm::all_of(getLoads(shared), [&](Operation *load) { return holds(tile, load); }) &&
           (!isCleared || llvm::all_of(tile.getUsers(), isDone));
  });
  if (earlier == copiedOperands.end())
    return isCleared ? shared : copiedOperands.emplace_back(shared);
  for (Operation *load : getLoads(shared))
    load->erase();
  Value view = ViewOp::create(builder, shared.getType(), *earlier);
  if (isCleared) {
    for (Value &staged : llvm::make_second_range(operands))
      staged = staged == *earlier ? nullptr : staged;
    copiedOperands.erase(earlier);
  }
  return view;
}

/// In the steps that they cut, the threads put zeros where the conditions that TMA ignored fail.
void Promoter::clearCuts(Value shared, const Access &access, ArrayRef<Value> cuts) {
  auto type = cast<SharedType>(shared.getType());
  ArrayRef<int64_t> shape = getShape(shared);
  for (Value condition : cuts) {
    OpBuilder::InsertionGuard restore(builder);
    LinearForm form = *getConditionForm(builder.analysis, condition), corner = getCorner(form);
    auto [walker, factor] = *form.add(corner, -1).terms.begin();
    Value highest = builder.add(builder.materialize(corner), builder.analysis.getRange(form).max);
    builder.setInsertionPoint(
        scf::IfOp::create(builder, builder.less(builder.index(-1), highest)).thenYield());
    if (shared.getDefiningOp<ViewOp>())
      SyncOp::create(builder, /*cluster=*/false, /*fence=*/false, /*stores=*/nullptr);
    ThreadLayoutAttr layout =
        Grain::of(builder.analysis, access).getLayout(type, shape, grid.getThreadCount());
    corner.add(builder.iota(shape, int64_t(walker.getDefiningOp<IotaOp>().getAxis()), layout),
               factor);
    Value fails = builder.isBelow(builder.index(-1), builder.sum(corner));
    PutOp::create(builder,
                  builder.broadcast(builder.zero(type.getTile().getElementType()), shape, layout),
                  shared, /*offsets=*/nullptr, builder.broadcast(fails, shape));
    SyncOp::create(builder, /*cluster=*/false, /*fence=*/true, /*stores=*/nullptr);
  }
}

Value Promoter::loadByThreads(Value value, const Patch &patch, ArrayRef<int64_t> order,
                              int64_t accessBytes) {
  OpBuilder::InsertionGuard restore(builder);
  builder.leaveLoops(value);
  auto type = cast<RankedTensorType>(value.getType());
  SharedType view =
      patch.getView(value, getStagingType(type.clone(patch.shape), order, accessBytes));
  ThreadLayoutAttr layout =
      Grain::ofSource(builder.analysis, value).getLayout(view, patch.shape, grid.getThreadCount());
  auto [known, isNew] =
      relayouts.try_emplace({layout.getAsOpaquePointer(), patch.shape}, builder, layout);
  if (isNew)
    patch.restrict(known->second);
  Value shared = AllocOp::create(builder, view, /*offset=*/nullptr);
  Value copy = known->second.clone(value);
  PutOp::create(builder, copy, shared, patch.buildOffsets(builder, view, layout), /*mask=*/nullptr);
  return shared;
}

void Promoter::stageOperand(GemmOp gemm, OpOperand &operand, ArrayRef<int64_t> side) {
  Value tile = operand.get(), &shared = operands[tile];
  if (shared)
    return operand.set(shared);
  // Before the whole run of products, which must stay together.
  Operation *first = gemm;
  while (isa_and_nonnull<GemmOp>(first->getPrevNode()))
    first = first->getPrevNode();
  builder.setInsertionPoint(first);

  // wgmma takes rows along the depth or, of 16-bit types only, along the other side.
  Grain grain = Grain::ofSource(builder.analysis, tile);
  auto type = cast<RankedTensorType>(tile.getType());
  int64_t across = *llvm::find_if(side, [&](int64_t axis) { return type.getDimSize(axis) > 1; });
  Patch patch = Patch::of(builder.analysis, gemm, tile, side);
  bool isTransposed = grain.order.front() == across && type.getElementTypeBitWidth() == 16 &&
                      type.getDimSize(across) % 16 == 0 &&
                      !llvm::is_contained(llvm::make_first_range(patch.windows), across);
  bool isShallow =
      type.getDimSize(gemm.getDepth().front()) < getInstructionDepth(type.getElementType());
  SmallVector<int64_t> order =
      isTransposed
          ? concatenate({across, gemm.getDepth(), side})
          : concatenate({gemm.getDepth().take_front(isShallow ? 2 : 1), side, gemm.getDepth()});

  // A read that gives its own zeros can be copied as it stands.
  Value plain = tile;
  if (auto choice = tile.getDefiningOp<arith::SelectOp>(); choice && isZero(choice.getFalseValue()))
    if (auto read = choice.getTrueValue().getDefiningOp<ReadOp>();
        read && !Access::of(read)->isScatteredBy(builder.analysis, choice.getCondition()))
      plain = builder.make<ReadOp>(type, read.getArray(), read.getSubscripts(),
                                   builder.both(read.getMask(), choice.getCondition()));
  if (ReadOp read = getPlainRead(plain)) {
    std::optional<TmaCopy> copy = planCopy(options.reads, *Access::of(read), order,
                                           gemm.getUsed().value_or(ArrayRef<int64_t>()));
    if (copy && copy->innerAxis == order.front() && copy->shared.getSwizzle()) {
      shared = shareCopy(loadByTma(read, *copy, /*tf32=*/read.getResult() != plain),
                         /*isCleared=*/!copy->cuts.empty());
      clearCuts(shared, *Access::of(read), copy->cuts);
    }
  }
  if (!shared) {
    shared = loadByThreads(patch.windows.empty() ? plain : tile, patch, order, /*accessBytes=*/16);
    if (options.raw)
      rawReads.insert_range(getSourceReads(cast<PutOp>(*shared.user_begin()).getValue()));
  }
  operand.set(shared);
}

bool Promoter::isWorthStaging(ReadOp read) {
  Value tile = read.getResult();
  constexpr int64_t leastElements = 32;
  if (!getLayout(tile) || countElements(getShape(tile)) < leastElements || !runsInStep(read))
    return false;
  // The loop over a block's tiles carries nothing, and a reduction's loop does.
  auto loop = dyn_cast<scf::ForOp>(read->getParentOp());
  bool isReduced = loop ? loop.getNumResults() > 0 : !grid.getOps<AccumulateOp>().empty();
  bool isRepeated = llvm::any_of(getLayout(tile).getModes(),
                                 [&](Mode mode) { return getShape(tile)[mode.axis] == 1; });
  Grain grain = Grain::of(builder.analysis, *Access::of(read));
  if (options.spans)
    return !isRepeated && grain.run * Access::of(read)->getElementBytes() < 16;
  return (isReduced && isRepeated) ||
         (grain.isContiguous &&
          !llvm::is_contained(ArrayRef(getLaneAxes(tile)).take_front(), grain.order.front()));
}

SmallVector<ReadOp> Promoter::stageGathers(ArrayRef<ReadOp> reads) {
  if (options.reads != Staging::Tma)
    return SmallVector<ReadOp>(reads);
  return isaac::stageGathers(builder, reads, [&](const Access &access) {
    remark(access, "by TMA, as the box around its subscripts");
  });
}

void Promoter::stageRead(ReadOp read, bool onlyWide) {
  if (!Relayout::isRecomputable(read))
    return;
  // The copy's own read is built just before this one.
  builder.setInsertionPointAfter(read);
  Access access = *Access::of(read);
  Grain grain = Grain::of(builder.analysis, access);
  // The rows of one matrix lie together, where the swizzle keeps them in different banks.
  std::stable_partition(grain.order.begin() + 1, grain.order.end(),
                        [&](int64_t axis) { return !llvm::is_contained(batch, axis); });
  Value shared;
  if (std::optional<TmaCopy> copy = planCopy(options.reads, access, grain.order)) {
    shared = shareCopy(loadByTma(read, *copy, /*tf32=*/false), /*isCleared=*/!copy->cuts.empty());
    clearCuts(shared, access, copy->cuts);
  } else if (Value elements = options.spans && options.reads == Staging::Tma
                                  ? readLooseBoxes(builder, access)
                                  : nullptr) {
    remark(access, "by TMA all the same, in boxes that start early");
    return read.replaceAllUsesWith(elements);
  } else if (std::optional<Spans> spans = planSpans(access)) {
    return read.replaceAllUsesWith(spans->read());
  } else if (!onlyWide) {
    shared = loadByThreads(read, Patch{Position(getShape(read))}, grain.order,
                           grain.run * access.getElementBytes());
  }
  if (shared)
    read.replaceAllUsesWith(GetOp::create(builder, read.getType(), shared, nullptr).getResult());
}

/// Replaces `write`. It goes through `shared`, which is allocated unless it is of the right type.
void Promoter::store(WriteOp write, Value &shared) {
  builder.setInsertionPoint(write);
  auto allocate = [&](SharedType type) {
    if (!shared || shared.getType() != type)
      shared = AllocOp::create(builder, type, /*offset=*/nullptr);
    return shared;
  };
  Access access = *Access::of(write);
  Grain grain = Grain::of(builder.analysis, access);
  auto type = cast<RankedTensorType>(access.value.getType());
  // Rows that the lanes write together lie together, where the swizzle keeps them in different
  // banks.
  if (std::optional<TmaCopy> copy =
          planCopy(options.writes, access,
                   concatenate({grain.order.front(), getLaneAxes(access.value), grain.order}))) {
    PutOp::create(builder, access.value, allocate(copy->shared), nullptr, nullptr);
    for (int64_t panel = 0; panel < copy->panels; ++panel)
      TmaStoreOp::create(builder, shared, copy->getOffset(panel),
                         buildMap(access.buffer, *copy, false), copy->getOrigin(builder, panel));
  } else if (std::optional<Spans> spans =
                 grain.run * access.getElementBytes() < 16 ? planSpans(access) : std::nullopt) {
    spans->write(allocate(spans->getSharedType()));
  } else {
    SharedType staging = getStagingType(type, grain.order);
    PutOp::create(builder, access.value, allocate(staging), nullptr, nullptr);
    ThreadLayoutAttr wide = grain.getLayout(staging, type.getShape(), grid.getThreadCount());
    Relayout relayout(builder, wide);
    relayout.cloneWrite(access,
                        GetOp::create(builder, type.cloneWithEncoding(wide), shared, nullptr));
  }
  write.erase();
}

LogicalResult Promoter::planWrite(WriteOp write, SmallVectorImpl<Chunked> &plans) {
  Access access = *Access::of(write);
  Grain grain = Grain::of(builder.analysis, access);
  auto isRecomputable = [](Value value) { return !value || Relayout::isRecomputable(value); };
  // A result that lacks an axis of the tile is written by the few threads that hold it.
  SmallVector<int64_t> walked(getShape(access.value).size(), 1);
  for (Value subscript : access.subscripts)
    for (auto [size, own] : llvm::zip(walked, getShape(stripBroadcasts(subscript))))
      size = std::max(size, own);
  if (!grain.isContiguous || ArrayRef(walked) != getShape(access.value) ||
      !isRecomputable(access.mask) || !llvm::all_of(access.subscripts, isRecomputable))
    return success();

  // Slices go along an axis where they stay in their threads, and keep rows long if they can.
  auto type = cast<RankedTensorType>(access.value.getType());
  ThreadLayoutAttr layout = getLayout(access.value);
  auto slice = [&](int64_t axis) {
    Position shape(type.getShape());
    shape[axis] /= options.chunks;
    return shape;
  };
  SmallVector<int64_t> choices = grain.order;
  if (slice(choices.front())[choices.front()] * access.getElementBytes() < 128)
    std::reverse(choices.begin(), choices.end());
  auto *axis = llvm::find_if(choices, [&](int64_t choice) {
    return options.chunks == 1 || (type.getDimSize(choice) % options.chunks == 0 &&
                                   slice(choice)[choice] > 1 && layout.fits(slice(choice)));
  });
  if (axis == choices.end())
    return grid.emitError("a tile of type ")
           << type << " can't be written in " << options.chunks << " chunks";
  plans.push_back({write, *axis});
  return success();
}

/// The writes of a block take each chunk together, so that what they share is soon done with.
void Promoter::stageWrites(MutableArrayRef<Chunked> plans) {
  for (int64_t chunk = 0; chunk < options.chunks; ++chunk)
    for (auto &[write, axis, buffers] : plans) {
      builder.setInsertionPoint(write);
      for (Chunked &other : plans)
        if (options.chunks > 1 && other.write->getBlock() == write->getBlock())
          builder.setInsertionPoint(other.write);
      Value piece = write.getValue();
      Position shape(getShape(piece)), start(shape.size());
      start[axis] = chunk * (shape[axis] /= options.chunks);
      Relayout window(builder, getLayout(piece));
      window.setWindow(axis, start[axis], shape[axis]);
      if (options.chunks > 1)
        piece = builder.make<SliceOp>(cast<RankedTensorType>(piece.getType()).clone(shape), piece,
                                      start);
      store(window.cloneWrite(*Access::of(write), piece), buffers[chunk % 2]);
    }
  for (Chunked &plan : plans)
    plan.write.erase();
}

LogicalResult Promoter::run() {
  SmallVector<GemmOp> gemms;
  SmallVector<WriteOp> writes;
  SmallVector<ReadOp> worthy;
  grid.walk([&](GemmOp gemm) { gemms.push_back(gemm); });
  grid.walk([&](WriteOp write) { writes.push_back(write); });
  if (gemms.empty())
    grid.walk([&](ReadOp read) {
      if (isWorthStaging(read))
        worthy.push_back(read);
    });

  SetVector<ReadOp> inRegisters;
  for (GemmOp gemm : gemms) {
    if (failed(getWarps(gemm)))
      return failure();
    batch = gemm.getBatch();
    if (!gemm.getAsync())
      inRegisters.insert_range(getSourceReads(gemm.getRhs()));
    else
      stageOperand(gemm, gemm.getRhsMutable(), gemm.getColumns());
    // The option is not for a product that feeds another.
    if (!gemm.getAsync() || (options.lhsInRegisters && !isFeeder(gemm, gemms)) ||
        !Relayout::isRecomputable(gemm.getLhs()))
      inRegisters.insert_range(getSourceReads(gemm.getLhs()));
    else
      stageOperand(gemm, gemm.getLhsMutable(), gemm.getRows());
    if (gemm.getAsync() && failed(getWgmmaShape(gemm)))
      return failure();
  }
  // Each element of wgmma's left operand is needed by one thread, so copying by hand gains nothing.
  bool onlyWide =
      gemms.empty() ? options.spans : gemms.front().getAsync() && options.reads == Staging::Tma;
  llvm::copy_if(inRegisters, std::back_inserter(worthy), [&](ReadOp read) {
    return read->getBlock() == gemms.front()->getBlock() ||
           read->getBlock() == gemms.back()->getBlock();
  });
  if (options.reads != Staging::None)
    for (ReadOp read : gemms.empty() ? worthy : stageGathers(worthy))
      stageRead(read, onlyWide);
  for (ReadOp read : stageGathers(rawReads.getArrayRef()))
    stageRead(read, /*onlyWide=*/true);
  SmallVector<Value> finished;
  llvm::erase_if(writes, [&](WriteOp write) {
    ValueRange terms = gemms.empty() ? ValueRange() : getPartialTerms(write);
    finished.push_back(write.getValue());
    llvm::append_range(finished, terms);
    return !terms.empty();
  });
  if (options.epilogue && !gemms.empty())
    for (Value value : finished)
      for (ReadOp read : getSourceReads(value))
        if (getShape(read) == getShape(gemms.back()))
          stageRead(read, /*onlyWide=*/true);
  SmallVector<Chunked> plans;
  for (WriteOp write : writes)
    if (options.writes != Staging::None && failed(planWrite(write, plans)))
      return failure();
  stageWrites(plans);
  eraseDeadOps(grid);
  return success();
}

struct PromoteSharedPass : impl::PromoteSharedBase<PromoteSharedPass> {
  using PromoteSharedBase::PromoteSharedBase;

  void runOnOperation() override {
    auto promote = [&](GridOp grid, const Gpu &gpu) -> LogicalResult {
      if ((reads == Staging::Tma || writes == Staging::Tma) && !gpu.hasTma)
        return grid.emitError() << StringRef(gpu.arch) << " has no TMA";
      if (chunks < 1 || chunks > 16)
        return grid.emitError("'chunks' must be 1 to 16");
      auto isShared = [](Operation *op) {
        return isa<AllocOp, QueueOp, WarpsOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
      };
      if (grid.walk(isShared).wasInterrupted())
        return grid.emitError("the launch already uses shared memory");
      return Promoter(grid, {launch, reads, writes, chunks, lhsInRegisters, raw, spans, epilogue})
          .run();
    };
    if (failed(changeGrids(getOperation(), launch, promote)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
