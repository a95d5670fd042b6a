#include "Transforms/Analysis/Unraised.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Filter.h"
#include "mlir/IR/Matchers.h"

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

/// Whether products of such values are far from the ends of `f32`'s range.
static bool isHalf(Value value) {
  auto wide = value.getDefiningOp<arith::ExtFOp>();
  return wide && wide.getIn().getType().isF16();
}

/// Takes the scalings out of the factors of `product` too, where that can't make it underflow.
static SmallVector<OpOperand *> unscaleFactors(SignedProduct &product, Dependences &onSummed) {
  SmallVector<OpOperand *> scalings;

  for (auto [factor, other] :
       {std::pair(&product.lhs, &product.rhs), {&product.rhs, &product.lhs}}) {
    OpOperand *scaled = findScaled(*factor, onSummed);
    if (!scaled || !scaled->get().getDefiningOp<arith::ExtFOp>())
      continue;
    APFloat scale(0.0);
    Operation *op = scaled->getOwner();
    bool shrinks =
        matchPattern(op->getOperand(1 - scaled->getOperandNumber()), m_ConstantFloat(&scale)) &&
        isa<arith::MulFOp>(op) == (std::abs(scale.convertToDouble()) <= 1);
    if (shrinks || (isHalf(scaled->get()) && isHalf(*other)))
      *factor = scalings.emplace_back(scaled)->get();
  }
  return scalings;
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

  SmallVector<SmallVector<SignedProduct>> products = llvm::map_to_vector(terms, getProducts);
  std::optional<Contraction> found = Contraction::match(reduce, products, sum.filter);
  if (found && products.size() == 1 && products[0].size() == 1) {
    SmallVector<OpOperand *> scalings = unscaleFactors(products[0][0], onSummed);
    if (std::optional<Contraction> unscaled = Contraction::match(reduce, products, sum.filter))
      found = unscaled, sum.scalings.append(scalings);
  }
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
