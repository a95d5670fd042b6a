// The language's reductions, as `isaac.reduce` and `isaac.rank`.
#include "Transforms/Specialize/Expressions.h"
#include "dialect/Combiner.h"
#include "dialect/IndexedOps.h"

namespace mlir::isaac {

using enum ElementType;
using enum Reduction;

static Parts buildIdentities(KernelBuilder &builder, ArrayRef<Combiner> combiners,
                             TypeRange types) {
  return llvm::map_to_vector<2>(getIdentities(combiners, types),
                                [&](TypedAttr identity) { return builder.constant(identity); });
}

Parts ExpressionLowering::lowerScope(GenericReduceOp reduce, IndexScope scope,
                                     function_ref<Parts(Value)> build) {
  Value hasTerms = builder.truth(true);
  builder.setInsertionPoint(scope);
  for (Value extent : scope.getExtents())
    hasTerms = builder.both(hasTerms,
                            builder.compare(arith::CmpIPredicate::sgt, extent, builder.index(0)));
  builder.open(scope);
  return Parts(builder.close(buildGuarded({hasTerms, true}, [&] {
    bindIndices(reduce.getBody(), scope);
    return build(reduce.getFilter() ? lower(reduce.getFilter())[0] : builder.truth(true));
  })));
}

Parts ExpressionLowering::lowerTerms(GenericReduceOp reduce, ArrayRef<Combiner> combiners,
                                     TypeRange types, function_ref<Parts(Value)> buildTerm) {
  SmallVector<Value> extents = lowerExtents(reduce.getExtents());
  auto buildNothing = [&] { return buildIdentities(builder, combiners, types); };
  if (hasZero(extents))
    return buildNothing();
  auto op = ReduceOp::create(builder, combiners, extents, types);
  return lowerScope(reduce, op, [&](Value filter) {
    return choose(filter, [&] { return buildTerm(op.getIndices()[0]); }, buildNothing);
  });
}

Parts ExpressionLowering::lowerTotal(GenericReduceOp reduce) {
  ElementType type = typing.getOperandType(reduce);
  SmallVector<Type> types(ValueRange(buildZero(type)).getTypes());
  SmallVector<Combiner> combiners(types.size(), Combiner::Sum);
  if (reduce.getKind() == Prod)
    combiners = {isComplex(type) ? Combiner::ComplexProd : Combiner::Prod};
  bool countsTerms = reduce.getKind() == Mean && reduce.getFilter();
  if (countsTerms) {
    combiners.push_back(Combiner::Sum);
    types.push_back(builder.getI64Type());
  }
  Parts totals = lowerTerms(reduce, combiners, types, [&](Value) {
    Parts term = lowerWhole(reduce.getTerm(), type);
    if (countsTerms)
      term.push_back(builder.index(1));
    return term;
  });
  if (reduce.getKind() != Mean)
    return totals;

  Value count = builder.index(1);
  for (Value extent : lowerExtents(reduce.getExtents()))
    count = builder.make<arith::MulIOp>(count, extent);
  if (countsTerms)
    count = totals.pop_back_val();
  Type partType = getPartType(builder.getContext(), typing.getType(reduce));
  for (Value &part : totals) {
    part = buildConversion(builder, part, partType, isUnsigned(type));
    part = builder.make<arith::DivFOp>(part, buildConversion(builder, count, partType));
  }
  return totals;
}

/// The guard for an infinite maximum stays outside the sum, so that one loop can make both.
Value ExpressionLowering::lowerLogSumExp(GenericReduceOp reduce) {
  auto call = [&](Function function, auto... operands) {
    return buildReal(builder, function, {operands...});
  };
  Value peak = lowerBest(reduce)[0];
  Value total = lowerTerms(reduce, Combiner::Sum, peak.getType(), [&](Value) {
    return Parts{call(Function::Exp, call(Function::Sub, lowerOrdered(reduce), peak))};
  })[0];
  Value infinity = builder.number(peak, std::numeric_limits<double>::infinity());
  Value isInfinite = call(Function::Eq, call(Function::Abs, peak), infinity);
  return builder.select(isInfinite, peak, call(Function::Add, peak, call(Function::Log, total)));
}

Value ExpressionLowering::lowerOrdered(GenericReduceOp reduce) {
  ElementType type = typing.getOperandType(reduce);
  Value term = lowerAs(reduce.getTerm(), type)[0];
  return isUnsigned(type) ? buildSignFlip(builder, term) : term;
}

Parts ExpressionLowering::lowerBest(GenericReduceOp reduce) {
  // But for `logsumexp`, each has a combiner of its own name.
  Combiner combiner =
      symbolizeCombiner(stringifyReduction(reduce.getKind())).value_or(Combiner::Max);
  SmallVector<Type> types{getPartType(builder.getContext(), typing.getOperandType(reduce))};
  if (reduce.givesIndex())
    types.push_back(builder.getI64Type());
  Parts best = lowerTerms(reduce, combiner, types, [&](Value index) {
    return reduce.givesIndex() ? Parts{lowerOrdered(reduce), index} : Parts{lowerOrdered(reduce)};
  });
  if (reduce.givesIndex() && reduce.getFilter()) {
    Value isNone =
        builder.compare(arith::CmpIPredicate::eq, best[1], builder.index(Interval().max));
    best[1] = builder.select(isNone, builder.index(-1), best[1]);
  }
  return best;
}

Parts ExpressionLowering::lowerRank(GenericReduceOp reduce) {
  Value rank = lowerAs(reduce.getRank(), I64)[0], extent = lowerExtents(reduce.getExtents())[0];
  if (!reduce.getFilter() && !hasFailed && failed(bounds.checkRank(rank, extent)))
    hasFailed = true;
  Type type = getPartType(builder.getContext(), typing.getOperandType(reduce));
  Value least = buildIdentities(builder, Combiner::Max, type)[0];
  if (hasZero(extent))
    return {least, builder.index(-1)};
  return lowerScope(reduce, RankOp::create(builder, extent, rank, type), [&](Value filter) {
    Parts term{least};
    if (matchInteger(filter) != 0)
      term = buildGuarded({filter, true}, [&] { return Parts{lowerOrdered(reduce)}; });
    return Parts{term[0], filter};
  });
}

Parts ExpressionLowering::lowerReduce(GenericReduceOp reduce) {
  Reduction kind = reduce.getKind();
  if (kind == Sum || kind == Prod || kind == Mean)
    return lowerTotal(reduce);
  if (kind == LogSumExp)
    return {lowerLogSumExp(reduce)};
  Parts best = takesRank(kind) ? lowerRank(reduce) : lowerBest(reduce);
  if (reduce.givesIndex())
    return {best[1]};
  return {isUnsigned(typing.getType(reduce)) ? buildSignFlip(builder, best[0]) : best[0]};
}

} // namespace mlir::isaac
