// A step of attention multiplies q by k, finds weights, and multiplies those by v. Each part waits
// for the one before. With the last part a step late, the loop is
//
//     start s = q k[j];  start o += p v[j - 1];  await s;  p = weights(s);  await o
//
// and the weights are found while the second product runs. The warpgroups also take turns to start
// their products, so that one's weights hide behind the other's. Both are FlashAttention-3's ideas
// (Shah et al., 2024).

#include "Transforms/Launch/Overlap.h"

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Launch/RegisterOperands.h"
#include "Transforms/Launch/TileBuilder.h"
#include "dialect/Contains.h"
#include "dialect/SharedOps.h"

namespace mlir::isaac {
namespace {

class Rotation {
public:
  Rotation(scf::ForOp loop, bool takesTurns) : loop(loop), builder(loop), takesTurns(takesTurns) {}

  LogicalResult findLateOps();
  void rebuild();

private:
  using Ops = ArrayRef<Operation *>;

  /// What a step leaves for the next: the loop's own values, and then `crossing`.
  using Carried = SmallVector<Value>;

  void clone(Ops ops, IRMapping &mapping) {
    for (Operation *op : ops)
      builder.clone(*op, mapping);
  }
  IRMapping enterEarly(Value step, ValueRange carried);
  IRMapping enterLate(ValueRange carried);
  Carried leave(ValueRange carried, IRMapping *ofEarly, IRMapping *ofLate);
  Carried buildStep(Value step, ValueRange carried);
  void turn(bool pass) {
    if (takesTurns)
      TurnOp::create(builder, pass, /*start=*/false);
  }

  scf::ForOp loop;
  TileBuilder builder;
  bool takesTurns;
  GemmWaitOp feederWait, fedWait;
  SmallVector<Operation *> early, late;
  /// What late ops need of the early ones.
  SetVector<Value> crossing;
};

/// The late ops are the fed products, with their stages, what changes their sums, and the casts of
/// their operands.
LogicalResult Rotation::findLateOps() {
  auto waits = llvm::to_vector(loop.getOps<GemmWaitOp>());
  if (waits.size() != 2 || containsOp<AllocOp>(loop) ||
      containsOp<scf::ForOp>(loop, [&](scf::ForOp inner) { return inner != loop; }))
    return failure();
  feederWait = waits[0], fedWait = waits[1];

  DenseSet<Operation *> isLate{fedWait};
  DenseSet<Value> sums, queues;
  for (auto [argument, next] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (next.getDefiningOp() == fedWait)
      sums.insert(argument);
  for (GemmOp gemm : loop.getOps<GemmOp>())
    if (auto stage = gemm.getRhs().getDefiningOp<AwaitOp>(); feederWait->isBeforeInBlock(gemm)) {
      if (!stage || stage->getBlock() != gemm->getBlock())
        return failure();
      queues.insert(stage.getQueue());
    }
  for (Operation &op : loop.getBody()->without_terminator())
    if (llvm::any_of(getInputs(&op), [&](Value input) {
          return sums.contains(input) || queues.contains(input) ||
                 isLate.contains(input.getDefiningOp());
        }))
      isLate.insert(&op);
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator()))
    if (isa<arith::TruncFOp, BroadcastOp>(op) &&
        llvm::all_of(op.getUsers(), [&](Operation *user) { return isLate.contains(user); }))
      isLate.insert(&op);

  for (Operation &op : loop.getBody()->without_terminator()) {
    (isLate.contains(&op) ? late : early).push_back(&op);
    for (Value input : isLate.contains(&op) ? getInputs(&op) : SmallVector<Value>())
      if (input.getParentBlock() == loop.getBody() && !sums.contains(input) &&
          !isLate.contains(input.getDefiningOp()))
        crossing.insert(input);
  }
  return success(!isLate.contains(feederWait) && sums.size() == fedWait.getNumResults() &&
                 llvm::none_of(crossing, [](Value x) { return isa<SharedType>(x.getType()); }));
}

IRMapping Rotation::enterEarly(Value step, ValueRange carried) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), step);
  mapping.map(loop.getRegionIterArgs(), carried);
  return mapping;
}

IRMapping Rotation::enterLate(ValueRange carried) {
  IRMapping mapping;
  mapping.map(loop.getRegionIterArgs(), carried);
  mapping.map(crossing, carried.drop_front(loop.getNumResults()));
  return mapping;
}

/// A part that didn't run leaves its values as they were.
Rotation::Carried Rotation::leave(ValueRange carried, IRMapping *ofEarly, IRMapping *ofLate) {
  Carried next;
  for (auto [value, old] : llvm::zip(loop.getYieldedValues(), carried)) {
    IRMapping *part = value.getDefiningOp() == fedWait ? ofLate : ofEarly;
    next.push_back(part ? part->lookupOrDefault(value) : old);
  }
  for (Value value : ofEarly ? crossing.getArrayRef() : ArrayRef<Value>())
    next.push_back(ofEarly->lookup(value));
  return next;
}

Rotation::Carried Rotation::buildStep(Value step, ValueRange carried) {
  IRMapping ofEarly = enterEarly(step, carried), ofLate = enterLate(carried);
  size_t feeding = llvm::find(early, feederWait) - early.begin(),
         fed = llvm::find(late, fedWait) - late.begin(),
         first = llvm::find_if(early, llvm::IsaPred<GemmOp>) - early.begin();
  clone(Ops(early).take_front(first), ofEarly);
  turn(/*pass=*/false);
  clone(Ops(early).slice(first, feeding - first), ofEarly);
  GemmCommitOp::create(builder);
  clone(Ops(late).take_front(fed), ofLate);
  GemmCommitOp::create(builder);
  turn(/*pass=*/true);
  cast<GemmWaitOp>(builder.clone(*feederWait, ofEarly)).setPending(1);
  clone(Ops(early).drop_front(feeding + 1), ofEarly);

  // The next operands pass through the wait, which keeps their computation before it.
  auto lookUp = [](IRMapping &mapping, auto values) {
    return llvm::map_to_vector(values, [&](Value value) { return mapping.lookup(value); });
  };
  auto held =
      llvm::filter_to_vector(crossing, [](Value x) { return getElementTypeOrSelf(x).isF32(); });
  SmallVector<Value> operands = lookUp(ofLate, fedWait.getAccumulators());
  operands.append(lookUp(ofEarly, held));
  auto wait = GemmWaitOp::create(builder, ValueRange(operands).getTypes(), operands, /*pending=*/0,
                                 /*late=*/true);
  ofLate.map(fedWait.getResults(), wait.getResults());
  ofEarly.map(held, wait.getResults().drop_front(fedWait.getNumResults()));
  clone(Ops(late).drop_front(fed + 1), ofLate);
  return leave(carried, &ofEarly, &ofLate);
}

void Rotation::rebuild() {
  Value first = loop.getLowerBound(), end = loop.getUpperBound();
  scf::IfOp branch;
  if (Value hasSteps = builder.conjoin(builder.less(first, end), {})) {
    branch = scf::IfOp::create(builder, loop.getResultTypes(), hasSteps, /*withElseRegion=*/true);
    builder.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(builder, loop.getInitArgs());
    builder.setInsertionPointToEnd(branch.thenBlock());
  }
  IRMapping opening = enterEarly(first, loop.getInitArgs());
  clone(early, opening);
  Carried carried =
      builder.buildLoop(builder.add(first, loop.getStep()), end, loop.getStep(),
                        leave(loop.getInitArgs(), &opening, nullptr),
                        [&](Value step, ValueRange sofar) { return buildStep(step, sofar); });
  IRMapping closing = enterLate(carried);
  clone(late, closing);
  carried = leave(carried, nullptr, &closing);
  if (branch)
    scf::YieldOp::create(builder, carried);
  loop.replaceAllUsesWith(branch ? ValueRange(branch.getResults()) : ValueRange(carried));
  loop.erase();
}

} // namespace

LogicalResult overlapProducts(WarpsOp consumers) {
  eraseDeadOps(consumers);
  scf::ForOp loop;
  consumers.walk([&](GemmWaitOp wait) { loop = dyn_cast<scf::ForOp>(wait->getParentOp()); });
  // A warpgroup that holds the turn can't meet one that waits for it.
  bool takesTurns = canTakeTurns(consumers) && loop && !containsOp<SyncOp>(loop);
  std::optional<Rotation> rotation;
  if (!loop || failed(rotation.emplace(loop, takesTurns).findLateOps()))
    return consumers.emitError("'overlap' needs a loop in which products by wgmma feed others, "
                               "whose right operands have queues of their own");
  rotation->rebuild();
  if (takesTurns)
    encloseTurns(consumers);
  return success();
}

} // namespace mlir::isaac
