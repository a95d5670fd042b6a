#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/MergeTables.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/LaneOps.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_VECTORIZE
#include "Transforms/Passes.h.inc"

//===------------------------------------------------------------------------------------------===//
// Elements
//===------------------------------------------------------------------------------------------===//

Unroller::Key Unroller::getKey(Value value, const Position &reg) {
  int64_t number = 0;
  if (auto tile = dyn_cast<RankedTensorType>(value.getType()))
    for (auto [place, size] : llvm::zip(reg, tile.getShape()))
      number = size > 1 ? number * size + place : number;
  return {value, number};
}

const SmallVector<Position> &Unroller::getRegisters(Value value) {
  auto &known = registers[value.getType()];
  if (!known)
    known = std::make_unique<SmallVector<Position>>(
        getLayout(value) ? getLayout(value).getRegisters(getShape(value))
                         : SmallVector<Position>(1));
  return *known;
}

static bool isLazy(Operation *op) {
  return isa<IotaOp, BroadcastOp, SliceOp, GetOp, ShareOp, MisalignmentOp, arith::ConstantOp>(op) ||
         op->hasTrait<OpTrait::Elementwise>();
}

Value Unroller::get(Value value, const Position &reg) {
  if (!value || (isHostValue(value) && !isa<RankedTensorType>(value.getType())))
    return value;
  Key key = getKey(value, reg);
  if (Value known = elements.lookup(key); known && builder.isVisible(known))
    return known;
  Position own = isa<RankedTensorType>(value.getType()) ? reg : Position();
  for (auto [place, size] : llvm::zip(own, getShape(value)))
    place = size > 1 ? place : 0;
  Value element = compute(value.getDefiningOp(), own);
  return elements[key] = element;
}

Value Unroller::compute(Operation *op, const Position &reg) {
  Value result = op->getResult(0);
  if (auto iota = dyn_cast<IotaOp>(op)) {
    LinearForm origin = getOrigin(getLayout(result), getShape(result), thread)[iota.getAxis()];
    return builder.materialize(origin.add({{}, reg[iota.getAxis()]}));
  }
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return get(broadcast.getSource(), reg);
  if (auto slice = dyn_cast<SliceOp>(op))
    return get(slice.getSource(), reg + Position(slice.getOrigin()));
  if (isa<ShareOp>(op)) {
    auto grid = op->getParentOfType<GridOp>();
    const SmallVector<Position> &all = getRegisters(result);
    int64_t length = getShareLength(int64_t(all.size()), grid.getClusterSize());
    return builder.equal(get(grid.getRank()),
                         builder.index((llvm::find(all, reg) - all.begin()) / length));
  }
  if (auto skew = dyn_cast<MisalignmentOp>(op))
    return builder.make<MisalignmentOp>(skew.getMemory(), skew.getBytes());
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    return builder.constant(splat ? splat.getSplatValue<TypedAttr>() : constant.getValue());
  }
  if (auto load = dyn_cast<GetOp>(op)) {
    unrollGet(*this, load, reg);
    return elements.at(getKey(result, reg));
  }
  if (auto read = dyn_cast<ReadOp>(op)) {
    unrollShiftedRun(*this, read, reg);
    return elements.at(getKey(result, reg));
  }
  if (auto division = dyn_cast<arith::DivFOp>(op);
      division && succeeded(unrollSharedDivision(*this, division, reg)))
    return elements.at(getKey(result, reg));
  return builder.remake(
      op, llvm::map_to_vector(op->getOperands(), [&](Value operand) { return get(operand, reg); }));
}

SmallVector<Value> Unroller::getAll(ValueRange values) {
  SmallVector<Value> all;
  for (Value value : values)
    for (const Position &reg : getRegisters(value))
      all.push_back(get(value, reg));
  return all;
}

void Unroller::setAll(ValueRange values, ValueRange all) {
  size_t next = 0;
  for (Value value : values)
    for (const Position &reg : getRegisters(value))
      set(value, reg, all[next++]);
}

Value Unroller::pick(ArrayRef<Value> choices, Value which) {
  Value picked = choices.front();
  for (size_t next = 1; next < choices.size(); ++next)
    if (choices[next] != choices[next - 1])
      picked =
          builder.select(builder.less(which, builder.index(int64_t(next))), picked, choices[next]);
  return picked;
}

//===------------------------------------------------------------------------------------------===//
// Threads
//===------------------------------------------------------------------------------------------===//

SmallVector<Value> Unroller::getDigits(ThreadLayoutAttr layout, Value number) {
  SmallVector<Value> digits;
  int64_t weight = 1;
  for (Mode mode : layout.getModes()) {
    digits.push_back(builder.floorMod(builder.floorDiv(number, weight), mode.extent));
    weight *= mode.extent;
  }
  return digits;
}

SmallVector<LinearForm> Unroller::getOrigin(ThreadLayoutAttr layout, ArrayRef<int64_t> shape,
                                            Value number) {
  SmallVector<LinearForm> origin(shape.size());
  for (auto [mode, digit] : llvm::zip(layout.getModes(), getDigits(layout, number)))
    if (shape[mode.axis] > 1)
      origin[mode.axis].add(builder.form(digit), mode.stride);
  return origin;
}

Value Unroller::isWriter(Value tile) {
  ThreadLayoutAttr layout = getLayout(tile);
  Value mask = builder.conjoin(
      builder.less(thread, builder.index(layout ? layout.getThreadCount() : 1)), {});
  if (layout)
    for (auto [mode, digit] : llvm::zip(layout.getModes(), getDigits(layout, thread)))
      if (getShape(tile)[mode.axis] == 1)
        mask = builder.conjoin(mask, builder.equal(digit, builder.index(0)));
  return mask;
}

Value Unroller::holdsInAnyLane(Value condition) {
  return builder.make<arith::CmpIOp>(arith::CmpIPredicate::ne,
                                     BallotOp::create(builder, condition).getResult(),
                                     builder.zero(builder.getI32Type()));
}

Value Unroller::combineLanes(Combiner combiner, Value value) {
  for (int64_t distance = 1; distance < 32; distance *= 2)
    value = combineTerms(builder, combiner,
                         {{value}, {ShuffleOp::create(builder, value, distance).getResult()}})[0];
  return value;
}

//===------------------------------------------------------------------------------------------===//
// Ops
//===------------------------------------------------------------------------------------------===//

void Unroller::when(Value condition, function_ref<void()> build) {
  OpBuilder::InsertionGuard restore(builder);
  if (condition)
    builder.setInsertionPoint(scf::IfOp::create(builder, condition).thenYield());
  build();
}

/// Indices are cheaper to compute than to keep.
void Unroller::computeFloats(Operation *op) {
  for (Value input : getInputs(op))
    if (isa<FloatType>(getElementTypeOrSelf(input)))
      getAll(input);
}

LogicalResult Unroller::unrollLoop(scf::ForOp loop) {
  computeFloats(loop);
  auto fresh = scf::ForOp::create(builder, get(loop.getLowerBound()), get(loop.getUpperBound()),
                                  get(loop.getStep()), getAll(loop.getInitArgs()), buildNoBody);
  setAll(loop.getBody()->getArguments(), fresh.getBody()->getArguments());
  setAll(loop.getResults(), fresh.getResults());
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(fresh.getBody());
  return unrollBlock(*loop.getBody());
}

void Unroller::unrollHull(HullOp hull) {
  Value bound;
  for (Value element : getAll(hull.getSource()))
    bound = !bound             ? element
            : hull.getLowest() ? builder.min(bound, element)
                               : builder.max(bound, element);
  set(hull, {}, bound);
}

LogicalResult Unroller::unroll(Operation *op) {
  auto always = [&](auto function) {
    return [this,
            function](typename llvm::function_traits<decltype(function)>::template arg_t<1> typed) {
      function(*this, typed);
      return success();
    };
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case(always(unrollRead))
      .Case(always(unrollWrite))
      .Case(always(unrollPut))
      .Case(always(unrollAccumulate))
      .Case(always(unrollMerge))
      .Case([&](GemmOp gemm) { return unrollGemm(*this, gemm); })
      .Case([&](scf::ForOp loop) { return unrollLoop(loop); })
      .Case([&](SparseMapOp sparse) { return unrollSparseMap(*this, sparse); })
      .Case([&](ReduceOp reduce) { return unrollScalarReduce(*this, reduce); })
      .Case([&](HullOp hull) { return unrollHull(hull), success(); })
      .Case([](YieldOp) { return success(); })
      .Case([&](WarpsOp warps) {
        auto fresh = cast<WarpsOp>(builder.cloneWithoutRegions(*warps));
        llvm::SaveAndRestore outerThread(thread);
        llvm::SaveAndRestore outerCount(threadCount);
        return unrollScope(warps, fresh);
      })
      .Default([&](Operation *) -> LogicalResult {
        // The others treat all their operands and results alike, so each tile becomes its elements.
        auto isTile = [](Type type) { return isa<RankedTensorType>(type); };
        if (!isa<scf::YieldOp, GemmWaitOp, scf::IfOp>(op) &&
            (op->getNumRegions() || llvm::any_of(op->getOperandTypes(), isTile) ||
             llvm::any_of(op->getResultTypes(), isTile)))
          return op->emitOpError("can't be split among threads");
        if (auto load = dyn_cast<TmaLoadOp>(op); load && !load.getQueue())
          return op->emitError("a TMA load needs a queue: run isaac-pipeline");
        // A warpgroup holds its turn only to start products.
        if (auto turn = dyn_cast<TurnOp>(op); turn && turn.isWait())
          prepareBatch(*this, op);
        // A branch that changes a tile changes it in place.
        if (isa<scf::IfOp>(op) && op->getNumResults())
          computeFloats(op);
        SmallVector<Type> types;
        for (Value result : op->getResults())
          types.append(getRegisters(result).size(), getElementTypeOrSelf(result));
        Operation *fresh = builder.insert(Operation::create(
            op->getLoc(), op->getName(), types, getAll(op->getOperands()),
            op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {}, op->getNumRegions()));
        setAll(op->getResults(), fresh->getResults());
        OpBuilder::InsertionGuard restore(builder);
        for (auto [from, to] : llvm::zip(op->getRegions(), fresh->getRegions()))
          if (!from.empty() && (builder.createBlock(&to), failed(unrollBlock(from.front()))))
            return failure();
        return success();
      });
}

void Unroller::finishReadsBefore(Operation *op) {
  std::optional<Access> write = Access::of(op);
  llvm::erase_if(deferredReads, [&](ReadOp read) {
    if (write && write->buffer.getMemory() != Access::of(read)->buffer.getMemory())
      return false;
    getAll(read.getResult());
    return true;
  });
}

LogicalResult Unroller::unrollBlock(Block &block) {
  for (Operation &op : block) {
    builder.setLoc(op.getLoc());
    if (auto constant = dyn_cast<arith::ConstantOp>(op);
        constant && isa<ElementsAttr>(constant.getValue()) &&
        !isa<SplatElementsAttr>(constant.getValue()))
      return op.emitOpError("must be one number throughout its tile");
    if (isLazy(&op))
      continue;
    if (!isa<ReadOp>(op))
      finishReadsBefore(&op);
    if (failed(unroll(&op)))
      return failure();
  }
  deferredReads.clear();
  return success();
}

LogicalResult Unroller::unrollScope(IndexScope old, IndexScope fresh) {
  OpBuilder::InsertionGuard restore(builder);
  Block *body = builder.createBlock(&fresh->getRegion(0));
  for (Value index : old.getIndices())
    set(index, {}, body->addArgument(index.getType(), index.getLoc()));
  thread = body->getArguments().back();
  threadCount = getThreadCount(old);
  return unrollBlock(old.getBlock());
}

namespace {

struct VectorizePass : impl::VectorizeBase<VectorizePass> {
  void runOnOperation() override {
    auto vectorize = [](GridOp grid, const Gpu &gpu) -> LogicalResult {
      Unroller unroller(grid, /*hasStoreMatrix=*/gpu.capability >= 90);
      Operation *fresh = unroller.builder.cloneWithoutRegions(*grid);
      LogicalResult result = unroller.unrollScope(grid, cast<IndexScope>(fresh));
      (succeeded(result) ? grid.getOperation() : fresh)->erase();
      return result;
    };
    if (failed(changeGrids(getOperation(), -1, vectorize)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::isaac
