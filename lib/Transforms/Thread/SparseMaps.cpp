// Runs scalar code on the few elements of a tile that need it.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/Contains.h"
#include "dialect/LaneOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::isaac {
namespace {

/// With more lanes that have an element, each is faster alone.
constexpr int32_t mostSharingLanes = 8;

/// Whether the bit of that `number`, modulo 32, is set.
Value hasBit(FoldingBuilder &builder, Value word, Value number) {
  Value shift = builder.make<arith::TruncIOp>(builder.getI32Type(), builder.floorMod(number, 32));
  return builder.make<arith::TruncIOp>(builder.getI1Type(),
                                       builder.make<arith::ShRUIOp>(word, shift));
}

/// The warps of a product stay together.
bool canShareAmongLanes(SparseMapOp op) {
  auto sums = op.getBody()->getOps<ReduceOp>();
  return containsOp<GemmOp>(op->getParentOp()) && llvm::hasSingleElement(sums) &&
         isRepair(*sums.begin());
}

/// Gives the result for the element of these `sources`, and then `latestPiece`.
FailureOr<SmallVector<Value>> runAlone(Unroller &unroller, SparseMapOp op, ArrayRef<Value> sources,
                                       Value latestPiece) {
  unroller.setAll(op.getBody()->getArguments(), sources);
  unroller.latestPiece = latestPiece;
  if (failed(unroller.unrollBlock(*op.getBody())))
    return failure();
  return SmallVector{unroller.get(op.getBody()->back().getOperand(0)), unroller.latestPiece};
}

/// The same in the lanes where `isSet`. If those are few, the whole warp takes their elements in
/// turn. Else the other lanes repeat the work of the first.
FailureOr<SmallVector<Value>> runTogether(Unroller &unroller, SparseMapOp op, Value isSet,
                                          ArrayRef<Value> sources, Value latestPiece) {
  FoldingBuilder &builder = unroller.builder;
  auto word = [&](int32_t value) { return builder.constant(builder.getI32IntegerAttr(value)); };
  Value all = BallotOp::create(builder, isSet);
  Value isShared = builder.make<arith::CmpIOp>(
      arith::CmpIPredicate::ule, builder.make<CountBitsOp>(all), word(mostSharingLanes));
  SmallVector<Value> initial{builder.zero(op.getType().getElementType()), latestPiece, all};
  auto loop =
      scf::WhileOp::create(builder, ValueRange(initial).getTypes(), initial, nullptr, nullptr);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(loop.getBeforeBody());
  scf::ConditionOp::create(builder,
                           builder.make<arith::CmpIOp>(arith::CmpIPredicate::ne,
                                                       loop.getBeforeArguments().back(), word(0)),
                           loop.getBeforeArguments());

  builder.setInsertionPointToEnd(loop.getAfterBody());
  ValueRange sofar = loop.getAfterArguments();
  Value waiting = sofar.back();
  Value others =
      builder.make<arith::AndIOp>(waiting, builder.make<arith::AddIOp>(waiting, word(-1)));
  Value isFirst = hasBit(builder, builder.make<arith::XOrIOp>(waiting, others), unroller.thread);
  Value isOwn = builder.select(isShared, isFirst, isSet);
  auto taken = llvm::map_to_vector(sources, [&](Value source) {
    Interval range = builder.analysis.getRange(source);
    Value least = builder.index(range.min);
    Value theirs = unroller.combineLanes(Combiner::Max, builder.select(isFirst, source, least));
    // The clamp changes nothing, but shows the range to later passes.
    return builder.select(isOwn, source,
                          builder.max(builder.min(theirs, builder.index(range.max)), least));
  });
  llvm::SaveAndRestore sharing(unroller.isRepairShared, isShared);
  FailureOr<SmallVector<Value>> next = runAlone(unroller, op, taken, sofar[1]);
  if (failed(next))
    return failure();
  next->front() = builder.select(isOwn, next->front(), sofar.front());
  next->push_back(builder.select(isShared, others, word(0)));
  scf::YieldOp::create(builder, *next);
  return SmallVector<Value>(loop.getResults().drop_back());
}

/// One loop over the thread's elements, so that the code is small. Gives them all.
FailureOr<SmallVector<Value>> runOnElements(Unroller &unroller, SparseMapOp op) {
  FoldingBuilder &builder = unroller.builder;
  bool isTogether = canShareAmongLanes(op);
  auto widen = [&](Value own) { return isTogether ? unroller.holdsInAnyLane(own) : own; };
  SmallVector<Value> flags = unroller.getAll(op.getMask());
  auto count = int64_t(flags.size());
  SmallVector<Value> words(llvm::divideCeil(count, 32), builder.zero(builder.getI32Type()));
  Value none = words.front(), any = none;
  for (auto [number, flag] : llvm::enumerate(flags)) {
    Value bit = builder.constant(builder.getI32IntegerAttr(int32_t(1U << number % 32)));
    words[number / 32] =
        builder.make<arith::OrIOp>(words[number / 32], builder.select(flag, bit, none));
  }
  for (Value word : words)
    any = builder.make<arith::OrIOp>(any, word);
  Value end =
      builder.select(widen(builder.make<arith::CmpIOp>(arith::CmpIPredicate::ne, any, none)),
                     builder.index(count), builder.index(0));
  SmallVector<Value> initial = unroller.getAll(op.getOtherwise());
  initial.push_back(builder.index(0));
  auto loop =
      scf::ForOp::create(builder, builder.index(0), end, builder.index(1), initial, buildNoBody);

  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  Value number = loop.getInductionVar();
  Value isSet = hasBit(builder, unroller.pick(words, builder.floorDiv(number, 32)), number);
  auto branch =
      scf::IfOp::create(builder, loop.getResultTypes(), widen(isSet), /*withElseRegion=*/true);
  scf::YieldOp::create(builder, branch.getResults());
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, loop.getRegionIterArgs());

  builder.setInsertionPointToEnd(branch.thenBlock());
  auto sources = llvm::map_to_vector(op.getSources(), [&](Value source) {
    return unroller.pick(unroller.getAll(source), number);
  });
  Value latestPiece = loop.getRegionIterArgs().back();
  FailureOr<SmallVector<Value>> found = isTogether
                                            ? runTogether(unroller, op, isSet, sources, latestPiece)
                                            : runAlone(unroller, op, sources, latestPiece);
  if (failed(found))
    return failure();
  Value changed = isTogether ? builder.select(isSet, number, builder.index(-1)) : number;
  SmallVector<Value> next;
  for (int64_t place = 0; place < count; ++place)
    next.push_back(builder.select(builder.equal(changed, builder.index(place)), found->front(),
                                  loop.getRegionIterArg(place)));
  next.push_back(found->back());
  scf::YieldOp::create(builder, next);
  return SmallVector<Value>(loop.getResults().drop_back());
}

/// Tiles of which one isn't finite wherever `mask` holds, or none if it says no such thing.
SmallVector<Value> findNonFinite(Value mask) {
  for (Value condition : getConjuncts(mask)) {
    if (auto either = condition.getDefiningOp<arith::OrIOp>()) {
      SmallVector<Value> lhs = findNonFinite(either.getLhs()), rhs = findNonFinite(either.getRhs());
      if (!lhs.empty() && !rhs.empty())
        return lhs.append(rhs), lhs;
    }
    auto test = condition.getDefiningOp<arith::CmpFOp>();
    auto size = test ? test.getLhs().getDefiningOp<math::AbsFOp>() : nullptr;
    if (size && matchPattern(stripBroadcasts(test.getRhs()), m_PosInfFloat()) &&
        llvm::is_contained({arith::CmpFPredicate::UNO, arith::CmpFPredicate::UGE},
                           test.getPredicate()))
      return {size.getOperand()};
  }
  return {};
}

/// Holds in a thread that may have an element. The sum of its floats tells that by one instruction
/// for each, where their masks take about five.
Value mayHaveElement(Unroller &unroller, SparseMapOp op) {
  FoldingBuilder &builder = unroller.builder;
  SmallVector<Term> terms;
  for (Value element :
       SetVector<Value>(llvm::from_range, unroller.getAll(findNonFinite(op.getMask()))))
    terms.push_back({element});
  if (terms.empty())
    return builder.constant(builder.getBoolAttr(true));
  Value sum = combineTerms(builder, Combiner::Sum, terms).front();
  Value may =
      builder.make<arith::CmpFOp>(arith::CmpFPredicate::UGE, builder.make<math::AbsFOp>(sum),
                                  builder.number(sum.getType(), INFINITY));
  return canShareAmongLanes(op) ? unroller.holdsInAnyLane(may) : may;
}

} // namespace

LogicalResult unrollSparseMap(Unroller &unroller, SparseMapOp op) {
  FoldingBuilder &builder = unroller.builder;
  SmallVector<Value> kept = unroller.getAll(op.getOtherwise());
  auto branch = scf::IfOp::create(builder, ValueRange(kept).getTypes(),
                                  mayHaveElement(unroller, op), /*withElseRegion=*/true);
  unroller.setAll(op.getResult(), branch.getResults());
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, kept);
  builder.setInsertionPointToEnd(branch.thenBlock());
  FailureOr<SmallVector<Value>> changed = runOnElements(unroller, op);
  if (succeeded(changed))
    scf::YieldOp::create(builder, *changed);
  return changed;
}

} // namespace mlir::isaac
