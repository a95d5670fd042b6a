// Loops that one thread runs alone: those of repairs, and of a tile's bounds.

#include "Transforms/Analysis/Fold.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

/// Folds `length` terms from the number `first` on into `initial`, less any from `end` on.
static FailureOr<ValueRange> foldTerms(Unroller &unroller, ReduceOp reduce, ValueRange radices,
                                       Value first, Value length, Value end, ValueRange initial) {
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
    auto weigh = [&](Value x) {
      return buildWeight(builder, weight.getRateAttr(), x, top,
                         [&](double number) { return builder.number(x.getType(), number); });
    };
    unroller.set(weight, {}, weigh(exponent));
    Dependences onWeight(weight.getResult());
    for (auto [sum, term] : llvm::zip(sofar, reduce.getTerms())) {
      if (!onWeight.get(term))
        continue;
      Value scale = weigh(sofar.back());
      if (scale.getType() != sum.getType())
        scale = builder.make<arith::ExtFOp>(sum.getType(), scale);
      sum = builder.make<arith::MulFOp>(sum, scale);
    }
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
  return ValueRange(loop.getResults());
}

/// Sums that are NaN stay so, which ends a repair early. A thread's elements mostly owe their NaN
/// to the same term, so step 0 tries the piece in which the one before stopped. It keeps only a
/// NaN, and always the same one, or a sum's bits would depend on its neighbours.
static FailureOr<ValueRange> foldUntilNan(Unroller &unroller, ReduceOp reduce, ValueRange radices,
                                          Value count, SmallVector<Value> initial) {
  constexpr int64_t pieceTerms = 8;
  FoldingBuilder &builder = unroller.builder;
  Value pieces = builder.ceilDiv(count, pieceTerms), zero = builder.index(0);
  bool isOutermost = isa<SparseMapOp>(reduce->getParentOp());
  Value tried = isOutermost ? unroller.latestPiece : zero;
  initial.push_back(builder.index(isOutermost ? 0 : 1));
  auto loop =
      scf::WhileOp::create(builder, ValueRange(initial).getTypes(), initial, nullptr, nullptr);
  auto locate = [&](Value step) {
    Value piece = builder.select(builder.less(zero, step), builder.add(step, -1), tried);
    return builder.max(builder.min(piece, builder.add(pieces, -1)), zero);
  };

  builder.setInsertionPointToEnd(loop.getBeforeBody());
  ValueRange sofar = loop.getBeforeArguments();
  Value isOpen = builder.zero(builder.getI1Type());
  for (Value sum : sofar.take_front(reduce.getNumResults()))
    isOpen = builder.make<arith::OrIOp>(
        isOpen, builder.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, sum, sum));
  scf::ConditionOp::create(
      builder,
      builder.make<arith::AndIOp>(isOpen, builder.less(sofar.back(), builder.add(pieces, 1))),
      sofar);

  builder.setInsertionPointToEnd(loop.getAfterBody());
  sofar = loop.getAfterArguments();
  Value first = builder.mul(locate(sofar.back()), pieceTerms);
  // ptxas unrolls a loop of fixed length, so that a piece's loads wait together.
  FailureOr<ValueRange> folded = foldTerms(unroller, reduce, radices, first,
                                           builder.index(pieceTerms), count, sofar.drop_back());
  if (failed(folded))
    return failure();
  SmallVector<Value> next = *folded;
  Value isKept = builder.less(zero, sofar.back());
  for (auto [sum, identity] : llvm::zip(next, initial)) {
    Value isNan = builder.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, sum, sum);
    sum = builder.select(isNan, builder.number(sum.getType(), NAN),
                         builder.select(isKept, sum, identity));
  }
  next.push_back(builder.add(sofar.back(), 1));
  scf::YieldOp::create(builder, next);
  builder.setInsertionPointAfter(loop);
  if (isOutermost)
    unroller.latestPiece = locate(builder.add(loop.getResults().back(), -1));
  return ValueRange(loop.getResults());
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
  bool isRepair = reduce->getParentOfType<SparseMapOp>() &&
                  llvm::all_of(reduce.getResultTypes(), llvm::IsaPred<FloatType>) &&
                  llvm::count(reduce.getCombiners(), Combiner::Sum) == reduce.getNumResults();
  FailureOr<ValueRange> results = isRepair ? foldUntilNan(unroller, reduce, radices, count, initial)
                                           : foldTerms(unroller, reduce, radices, builder.index(0),
                                                       count, /*end=*/nullptr, initial);
  if (succeeded(results))
    unroller.setAll(reduce.getResults(), *results);
  return results;
}

/// One loop over the thread's elements, which usually has no steps, so that the code is small.
LogicalResult unrollSparseMap(Unroller &unroller, SparseMapOp op) {
  FoldingBuilder &builder = unroller.builder;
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
  Value end = builder.select(builder.make<arith::CmpIOp>(arith::CmpIPredicate::ne, any, none),
                             builder.index(count), builder.index(0));
  SmallVector<Value> initial = unroller.getAll(op.getOtherwise());
  initial.push_back(builder.index(0));
  auto loop =
      scf::ForOp::create(builder, builder.index(0), end, builder.index(1), initial, buildNoBody);
  unroller.setAll(op.getResult(), loop.getResults());

  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  Value number = loop.getInductionVar();
  auto pick = [&](ArrayRef<Value> choices, Value which) {
    Value picked = choices.front();
    for (size_t next = 1; next < choices.size(); ++next)
      if (choices[next] != choices[next - 1])
        picked = builder.select(builder.less(which, builder.index(int64_t(next))), picked,
                                choices[next]);
    return picked;
  };
  Value shift = builder.make<arith::TruncIOp>(builder.getI32Type(), builder.floorMod(number, 32));
  Value isSet = builder.make<arith::TruncIOp>(
      builder.getI1Type(),
      builder.make<arith::ShRUIOp>(pick(words, builder.floorDiv(number, 32)), shift));
  auto branch = scf::IfOp::create(builder, loop.getResultTypes(), isSet, /*withElseRegion=*/true);
  scf::YieldOp::create(builder, branch.getResults());
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, loop.getRegionIterArgs());

  builder.setInsertionPointToEnd(branch.thenBlock());
  for (auto [argument, source] : llvm::zip(op.getBody()->getArguments(), op.getSources()))
    unroller.set(argument, {}, pick(unroller.getAll(source), number));
  unroller.latestPiece = loop.getRegionIterArgs().back();
  if (failed(unroller.unrollBlock(*op.getBody())))
    return failure();
  SmallVector<Value> next;
  for (Value value : unroller.getAll(op.getBody()->back().getOperands()))
    for (int64_t place = 0; place < count; ++place)
      next.push_back(builder.select(builder.equal(number, builder.index(place)), value,
                                    loop.getRegionIterArg(next.size())));
  next.push_back(unroller.latestPiece);
  scf::YieldOp::create(builder, next);
  return success();
}

} // namespace mlir::isaac
