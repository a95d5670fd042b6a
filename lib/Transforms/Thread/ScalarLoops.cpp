// Loops of scalar code: those of repairs, and of a tile's bounds.

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Folds.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

static Value weigh(FoldingBuilder &builder, WeightOp weight, Value exponent, Value top) {
  return buildWeight(builder, weight.getRateAttr(), exponent, top,
                     [&](double number) { return builder.number(top.getType(), number); });
}

/// Moves the weighed ones of `states`, whose last is their maximum, to the maximum `top`.
static void raiseTop(FoldingBuilder &builder, WeightOp weight, MutableArrayRef<Value> states,
                     Value top) {
  Dependences onWeight(weight.getResult());
  for (auto [sum, term] : llvm::zip(states, weight.getParentOp().getTerms())) {
    if (!onWeight.get(term))
      continue;
    Value scale = weigh(builder, weight, states.back(), top);
    if (scale.getType() != sum.getType())
      scale = builder.make<arith::ExtFOp>(sum.getType(), scale);
    sum = builder.make<arith::MulFOp>(sum, scale);
  }
}

/// Folds `length` terms from the number `first` on into `initial`, less any from `end` on.
static FailureOr<SmallVector<Value>> foldTerms(Unroller &unroller, ReduceOp reduce,
                                               ValueRange radices, Value first, Value length,
                                               Value end, ValueRange initial) {
  FoldingBuilder &builder = unroller.builder;
  WeightOp weight = getWeight(reduce);
  auto loop =
      scf::ForOp::create(builder, builder.index(0), length, builder.index(1), initial, buildNoBody);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  Value number = builder.add(first, loop.getInductionVar());
  Value counts = end ? builder.conjoin(builder.less(number, end), {}) : nullptr;
  number = builder.select(counts, number, first);
  unroller.setAll(llvm::to_vector_of<Value>(llvm::reverse(reduce.getIndices())),
                  builder.getDigits(number, radices));
  if (failed(unroller.unrollBlock(reduce.getBlock())))
    return failure();

  SmallVector<Value> sofar(loop.getRegionIterArgs()), next;
  Value top;
  if (weight) {
    Value exponent = unroller.get(weight.getExponent());
    top = builder.make<arith::MaximumFOp>(sofar.back(), exponent);
    unroller.set(weight, {}, weigh(builder, weight, exponent, top));
    raiseTop(builder, weight, sofar, top);
  }
  SmallVector<Value> terms = unroller.getAll(reduce.getTerms());
  for (State state : getStates(reduce.getCombiners()))
    next.append(buildCombination(builder, builder.getLoc(), state.combiner,
                                 ArrayRef(sofar).drop_front(state.first),
                                 ArrayRef(terms).drop_front(state.first)));
  if (top)
    next.push_back(top);
  for (auto [value, old] : llvm::zip(next, loop.getRegionIterArgs()))
    value = builder.select(counts, value, old);
  scf::YieldOp::create(builder, next);
  return SmallVector<Value>(loop.getResults());
}

static Value buildIsOpen(FoldingBuilder &builder, ValueRange sums) {
  Value isOpen = builder.zero(builder.getI1Type());
  for (Value sum : sums)
    isOpen = builder.make<arith::OrIOp>(
        isOpen, builder.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, sum, sum));
  return isOpen;
}

/// Sums that are NaN stay so, which ends a repair early. A thread's elements mostly owe their NaN
/// to the same term, so step 0 tries the piece in which the one before stopped. It keeps only a
/// NaN, and always the same one, or a sum's bits would depend on its neighbours.
static FailureOr<SmallVector<Value>> foldUntilNan(Unroller &unroller, ReduceOp reduce,
                                                  ValueRange radices, Value count,
                                                  ArrayRef<Value> identities) {
  constexpr int64_t pieceTerms = 8;
  FoldingBuilder &builder = unroller.builder;
  Value pieces = builder.ceilDiv(count, pieceTerms), zero = builder.index(0);
  bool isOutermost = isa<SparseMapOp>(reduce->getParentOp());
  Value tried = isOutermost ? unroller.latestPiece : zero;
  Value isShared = isOutermost ? unroller.isRepairShared : nullptr;
  auto ifShared = [&](Value shared, Value alone) {
    return isShared ? builder.select(isShared, shared, alone) : alone;
  };
  Value lanes = ifShared(builder.index(32), builder.index(1)),
        lane = ifShared(builder.floorMod(unroller.thread, 32), zero);
  auto getPiece = [&](Value step) {
    return builder.select(builder.less(zero, step),
                          builder.add(builder.mul(builder.add(step, -1), lanes), lane), tried);
  };
  auto getSums = [&](ValueRange carried) { return carried.take_front(reduce.getNumResults()); };

  // After the sums come the latest piece that was summed, and the step.
  SmallVector<Value> initial(identities);
  initial.append({zero, builder.index(isOutermost ? 0 : 1)});
  auto loop =
      scf::WhileOp::create(builder, ValueRange(initial).getTypes(), initial, nullptr, nullptr);
  builder.setInsertionPointToEnd(loop.getBeforeBody());
  ValueRange sofar = loop.getBeforeArguments();
  Value isOpen = buildIsOpen(builder, getSums(sofar));
  Value goesOn = builder.make<arith::AndIOp>(
      isOpen, builder.make<arith::OrIOp>(builder.equal(sofar.back(), zero),
                                         builder.less(getPiece(sofar.back()), pieces)));
  // The lanes stay together, and the NaN of one is that of all who share its sum.
  if (isShared) {
    Value hasNan = unroller.holdsInAnyLane(
        builder.make<arith::XOrIOp>(isOpen, builder.constant(builder.getBoolAttr(true))));
    goesOn = builder.select(builder.make<arith::AndIOp>(isShared, hasNan),
                            builder.zero(builder.getI1Type()), unroller.holdsInAnyLane(goesOn));
  }
  scf::ConditionOp::create(builder, goesOn, sofar);

  builder.setInsertionPointToEnd(loop.getAfterBody());
  sofar = loop.getAfterArguments();
  Value step = sofar.back(), wanted = getPiece(step);
  Value piece = builder.max(builder.min(wanted, builder.add(pieces, -1)), zero);
  // ptxas unrolls a loop of fixed length, so that a piece's loads wait together.
  FailureOr<SmallVector<Value>> folded = foldTerms(
      unroller, reduce, radices, builder.mul(piece, pieceTerms), builder.index(pieceTerms),
      isShared ? builder.select(builder.less(wanted, pieces), count, zero) : count,
      sofar.drop_back(2));
  if (failed(folded))
    return failure();
  SmallVector<Value> next = *folded;
  for (auto [sum, identity] : llvm::zip(next, identities)) {
    Value isNan = builder.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, sum, sum);
    sum = builder.select(isNan, builder.number(sum.getType(), NAN),
                         builder.select(builder.less(zero, step), sum, identity));
  }
  next.push_back(builder.select(buildIsOpen(builder, getSums(sofar)), piece, sofar[next.size()]));
  next.push_back(builder.add(step, 1));
  scf::YieldOp::create(builder, next);

  builder.setInsertionPointAfter(loop);
  SmallVector<Value> sums = getSums(loop.getResults());
  Value stop = loop.getResult(identities.size());
  if (isShared) {
    Value ofNan = builder.select(buildIsOpen(builder, sums), zero, stop);
    stop = ifShared(unroller.combineLanes(Combiner::Max, ofNan), stop);
    SmallVector<Value> states = loop.getResults().drop_back(2);
    if (WeightOp weight = getWeight(reduce))
      raiseTop(builder, weight, states, unroller.combineLanes(Combiner::Max, states.back()));
    for (auto [sum, part] : llvm::zip(sums, states))
      sum = ifShared(unroller.combineLanes(Combiner::Sum, part), sum);
  }
  if (isOutermost)
    unroller.latestPiece = stop;
  return sums;
}

bool isRepair(ReduceOp reduce) {
  return reduce->getParentOfType<SparseMapOp>() &&
         llvm::all_of(reduce.getResultTypes(), llvm::IsaPred<FloatType>) &&
         llvm::count(reduce.getCombiners(), Combiner::Sum) == reduce.getNumResults();
}

LogicalResult unrollScalarReduce(Unroller &unroller, ReduceOp reduce) {
  FoldingBuilder &builder = unroller.builder;
  SmallVector<Value> radices = unroller.getAll(llvm::to_vector(llvm::reverse(reduce.getExtents())));
  Value count = builder.index(1);
  for (Value radix : radices)
    count = builder.mul(count, radix);
  auto initial =
      llvm::map_to_vector(getIdentities(reduce.getCombiners(), reduce.getResultTypes()),
                          [&](TypedAttr identity) { return builder.constant(identity); });
  if (WeightOp weight = getWeight(reduce))
    initial.push_back(builder.constant(getLowest(weight.getType())));
  FailureOr<SmallVector<Value>> results =
      isRepair(reduce) ? foldUntilNan(unroller, reduce, radices, count, initial)
                       : foldTerms(unroller, reduce, radices, builder.index(0), count,
                                   /*end=*/nullptr, initial);
  if (succeeded(results))
    unroller.setAll(reduce.getResults(), *results);
  return results;
}

} // namespace mlir::isaac
