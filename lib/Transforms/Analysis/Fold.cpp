#include "Transforms/Analysis/Fold.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "dialect/Combiner.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

SmallVector<State> getStates(ArrayRef<Combiner> combiners) {
  SmallVector<State> states;
  for (Combiner combiner : combiners)
    states.push_back({combiner, states.empty() ? 0 : states.back().first + states.back().width,
                      getCombinerWidth(combiner)});
  return states;
}

WeightOp getWeight(ReduceOp reduce) {
  auto weights = reduce.getOps<WeightOp>();
  return weights.empty() ? nullptr : *weights.begin();
}

Value getMask(WeightOp weight) {
  auto choice = weight.getExponent().getDefiningOp<arith::SelectOp>();
  return choice && matchPattern(choice.getFalseValue(), m_NegInfFloat()) ? choice.getCondition()
                                                                         : nullptr;
}

std::optional<unsigned> findTop(WeightOp weight) {
  ReduceOp reduce = weight.getParentOp();
  for (State state : getStates(reduce.getCombiners()))
    if (state.combiner == Combiner::Max && reduce.getTerms()[state.first] == weight.getExponent())
      return state.first;
  return std::nullopt;
}

Value buildWeight(FoldingBuilder &builder, FloatAttr rate, Value exponent, Value top,
                  function_ref<Value(double)> buildNumber) {
  Value power = builder.make<arith::MulFOp>(builder.make<arith::SubFOp>(exponent, top),
                                            buildNumber(rate.getValueAsDouble()));
  return builder.make<BuiltinOp>(power.getType(), Builtin::Exp2Flushed, power);
}

std::pair<Value, Value> cloneKeptRange(FoldingBuilder &builder, Cloner &cloner, ReduceOp reduce) {
  return buildKeptRange(builder, reduce, [&](const IndexBound &bound) {
    LinearForm form{{}, bound.form.constant};
    for (auto [atom, factor] : bound.form.terms)
      form.add(builder.form(cloner.clone(atom)), factor);
    return builder.materialize(form);
  });
}

SourceSet getUsedDimensions(Value array) {
  auto map = array.getDefiningOp<MapOp>();
  if (!map || map.getNumResults() == 1 || !getReduction(map))
    return ~SourceSet(0);
  Dependences dependences(map.getIndices());
  SourceSet own = dependences.get(getElements(map)[cast<OpResult>(array).getResultNumber()]);
  return own | ~dependences.get(getElements(map));
}

} // namespace mlir::isaac
