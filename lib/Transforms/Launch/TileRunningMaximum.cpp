// One loop for a softmax's statistics and for the product that it weighs.

#include "Transforms/Launch/Tiler.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

void Tiler::tileRunningMaximum(RunningMaximum &running) {
  const Contraction &contraction = running.contraction;
  ReduceOp reduce = contraction.reduce, statistics = running.statistics;
  Type type = running.weight.getType();
  Value never = builder.number(type, -INFINITY), zero = builder.zero(type);
  // The loop's own maximum stands in for this input.
  tiles[statistics.getResult(0)] = never;
  Steps steps = planSteps(reduce);
  shortenByFilter(reduce, steps);

  // The threads that share a row lie along the depth in an operand, and along the columns in a sum.
  bool isLeft = Dependences(running.weight.getResult()).get(contraction.sums[0][0].lhs);
  SourceSet rows = isLeft ? contraction.rows : contraction.columns;
  SourceSet results = contraction.rows | contraction.columns;
  auto getShape = [&](SourceSet set) { return getShapeOver(contraction.getIndices(set)); };
  auto accumulate = [&](Combiner combiner, Value term, Value partial) {
    return AccumulateOp::create(
               builder, partial.getType(), packCombiners(builder.getContext(), combiner),
               builder.broadcast(term, getShape(rows | contraction.depth)), partial)
        .getResult(0);
  };
  auto merge = [&](Combiner combiner, Value partial) {
    SmallVector<int64_t> across =
        axes.getAxes(contraction.getIndices((results & ~rows) | contraction.depth));
    return MergeOp::create(
               builder, partial.getType(), packCombiners(builder.getContext(), combiner), partial,
               builder.getDenseI64ArrayAttr(across), /*cluster=*/false, /*written=*/false)
        .getResult(0);
  };

  enum Carried : uint8_t { Sums, Top, Total, Any };
  SmallVector<Value> initial{builder.broadcast(zero, getShape(results)),
                             builder.broadcast(never, getShape(rows)),
                             builder.broadcast(zero, getShape(rows))};
  if (running.filter)
    initial.push_back(builder.broadcast(builder.zero(builder.getI1Type()), getShape(rows)));
  auto step = [&](ValueRange sofar) {
    SmallVector<Value> next = sofar;
    Value kept = builder.both(getInside(reduce.getIndices()), get(running.filter));
    Value exponents = builder.broadcast(builder.choose(kept, get(running.exponent), never),
                                        getShape(rows | contraction.depth));
    next[Top] = merge(Combiner::Max, accumulate(Combiner::Max, exponents, sofar[Top]));
    // While every exponent is -inf the sums must stay 0.
    Value top = builder.apply<arith::MaximumFOp>({next[Top], builder.constant(getLowest(type))});
    auto weigh = [&](Value exponent) {
      return builder.remake(running.weight, builder.apply<arith::SubFOp>({exponent, top}));
    };
    Value scale = weigh(sofar[Top]), weights = tiles[running.weight] = weigh(exponents);
    next[Total] =
        accumulate(Combiner::Sum, weights, builder.apply<arith::MulFOp>({sofar[Total], scale}));
    if (running.filter)
      next[Any] = accumulate(Combiner::Any, kept, sofar[Any]);
    // What the filter drops already weighs nothing.
    Value factor = isLeft ? contraction.sums[0][0].lhs : contraction.sums[0][0].rhs;
    if (auto choice = factor.getDefiningOp<arith::SelectOp>();
        choice && choice.getCondition() == running.filter &&
        stripConversions(choice.getTrueValue()) == running.weight)
      tiles[factor] = Value(get(choice.getTrueValue()));
    next[Sums] =
        accumulateProducts(contraction, builder.apply<arith::MulFOp>({sofar[Sums], scale}))[0];
    return next;
  };
  SmallVector<Value> last = buildSteps(reduce, steps, /*blocks=*/{}, initial, step);

  Value any = running.filter ? merge(Combiner::Any, last[Any]) : nullptr;
  for (auto [result, tile] : llvm::zip(
           statistics.getResults(), std::array{last[Top], merge(Combiner::Sum, last[Total]), any}))
    tiles[result] = tile;
  // Where every exponent is -inf the source's sums are NaN, as `top - top` is.
  Value poison = builder.choose(any, builder.apply<arith::SubFOp>({last[Top], last[Top]}), zero);
  tiles[reduce.getResult(0)] = builder.apply<arith::AddFOp>({last[Sums], poison});
}

} // namespace mlir::isaac
