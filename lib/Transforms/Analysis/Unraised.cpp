#include "Transforms/Analysis/Unraised.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Filter.h"

namespace mlir::isaac {

/// The operand that `term` multiplies or divides by a value that is the same for all terms.
static OpOperand *findScaled(Value term, Dependences &onSummed) {
  Operation *op = term.getDefiningOp();
  if (isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op) && !onSummed.get(op->getOperand(1)))
    return &op->getOpOperand(0);
  if (isa_and_nonnull<arith::MulFOp>(op) && !onSummed.get(op->getOperand(0)))
    return &op->getOpOperand(1);
  return nullptr;
}

std::optional<Unraised> Unraised::match(ReduceOp reduce) {
  if (hasProduct(reduce) || reduce.getGuard())
    return std::nullopt;
  Unraised sum{{}, getFilter(reduce), {}};
  SmallVector<Value> terms = reduce.getTerms();
  for (Value &term : sum.filter ? terms : MutableArrayRef<Value>()) {
    auto choice = term.getDefiningOp<arith::SelectOp>();
    if (!choice)
      return std::nullopt;
    term = choice.getTrueValue();
  }
  Dependences onSummed(reduce.getIndices());
  while (OpOperand *scaled = terms.size() == 1 ? findScaled(terms[0], onSummed) : nullptr)
    terms[0] = sum.scalings.emplace_back(scaled)->get();

  std::optional<Contraction> found =
      Contraction::match(reduce, llvm::map_to_vector(terms, getProducts), sum.filter);
  auto timesFilter = [&](Value term) { return SmallVector<SignedProduct>{{term, sum.filter}}; };
  if (!found && sum.filter)
    found = Contraction::match(reduce, llvm::map_to_vector(terms, timesFilter), sum.filter);
  if (!found)
    return std::nullopt;
  sum.contraction = *found;
  return sum;
}

SmallVector<Value> Unraised::getConditions(bool left) const {
  Dependences dependences(contraction.indices);
  return llvm::filter_to_vector(getConjuncts(filter), [&](Value condition) {
    return !(dependences.get(condition) & (left ? contraction.columns : contraction.rows));
  });
}

} // namespace mlir::isaac
