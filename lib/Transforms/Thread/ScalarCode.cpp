// Loops that one thread runs alone: those of repairs, and of a tile's bounds.

#include "Transforms/Analysis/Fold.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

LogicalResult unrollScalarReduce(Unroller &unroller, ReduceOp reduce) {
  FoldingBuilder &builder = unroller.builder;
  SmallVector<Value> radices = unroller.getAll(llvm::to_vector(llvm::reverse(reduce.getExtents())));
  Value count = builder.index(1);
  for (Value radix : radices)
    count = builder.mul(count, radix);
  auto initial =
      llvm::map_to_vector(getIdentities(reduce.getCombiners(), reduce.getResultTypes()),
                          [&](TypedAttr identity) { return builder.constant(identity); });
  WeightOp weight = getWeight(reduce);
  if (weight)
    initial.push_back(builder.constant(getLowest(weight.getType())));
  auto loop =
      scf::ForOp::create(builder, builder.index(0), count, builder.index(1), initial, buildNoBody);
  unroller.setAll(reduce.getResults(), loop.getResults());

  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  unroller.setAll(llvm::to_vector_of<Value>(llvm::reverse(reduce.getIndices())),
                  builder.getDigits(loop.getInductionVar(), radices));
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
  scf::YieldOp::create(builder, next);
  return success();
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
  auto loop = scf::ForOp::create(builder, builder.index(0), end, builder.index(1),
                                 unroller.getAll(op.getOtherwise()), buildNoBody);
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
  if (failed(unroller.unrollBlock(*op.getBody())))
    return failure();
  SmallVector<Value> next;
  for (Value value : unroller.getAll(op.getBody()->back().getOperands()))
    for (int64_t place = 0; place < count; ++place)
      next.push_back(builder.select(builder.equal(number, builder.index(place)), value,
                                    loop.getRegionIterArg(next.size())));
  scf::YieldOp::create(builder, next);
  return success();
}

} // namespace mlir::isaac
