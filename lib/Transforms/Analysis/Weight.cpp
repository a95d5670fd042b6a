#include "Transforms/Analysis/Weight.h"

#include "dialect/Combiner.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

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

} // namespace mlir::isaac
