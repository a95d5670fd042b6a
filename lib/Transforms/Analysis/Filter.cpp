#include "Transforms/Analysis/Filter.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Weight.h"
#include "dialect/Combiner.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

static Value getCondition(Value term, TypedAttr identity) {
  Attribute otherwise;
  if (auto choice = term.getDefiningOp<arith::SelectOp>())
    return matchPattern(choice.getFalseValue(), m_Constant(&otherwise)) && otherwise == identity
               ? choice.getCondition()
               : nullptr;
  if (term.getType().isInteger(1))
    return matchPattern(identity, m_Zero()) ? term : nullptr;
  if (auto count = term.getDefiningOp<arith::ExtUIOp>())
    return count.getIn().getType().isInteger(1) && matchPattern(identity, m_Zero()) ? count.getIn()
                                                                                    : nullptr;
  auto filters = llvm::map_to_vector(getProducts(term), [](const SignedProduct &each) -> Value {
    auto product = dyn_cast<ProductOp>(each.op);
    return product ? product.getFilter() : nullptr;
  });
  return !filters.empty() && llvm::all_equal(filters) ? filters.front() : nullptr;
}

Value getFilter(ReduceOp reduce) {
  SmallVector<Value> conditions;
  for (auto [term, identity] :
       llvm::zip(reduce.getTerms(), getIdentities(reduce.getCombiners(), reduce.getResultTypes())))
    conditions.push_back(getCondition(term, identity));
  return llvm::all_equal(conditions) ? conditions.front() : nullptr;
}

static std::optional<IndexBound> getBound(IndexAnalysis &analysis, Value condition, Value index) {
  if (std::optional<LinearForm> form = getConditionForm(analysis, condition)) {
    int64_t sign = form->terms.lookup(index);
    form->terms.erase(index);
    if (std::abs(sign) != 1)
      return std::nullopt;
    return IndexBound{LinearForm().add(*form, -sign), sign < 0, sign > 0};
  }
  using enum arith::CmpIPredicate;
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test || !llvm::is_contained(test.getOperands(), index) ||
      !llvm::is_contained({slt, sle, sgt, sge}, test.getPredicate()))
    return std::nullopt;
  arith::CmpIPredicate predicate = test.getPredicate();
  bool isLeft = test.getLhs() == index, isUpper = isLeft == (predicate == slt || predicate == sle);
  return IndexBound{LinearForm().add(isLeft ? test.getRhs() : test.getLhs(), 1),
                    isUpper == (predicate == sle || predicate == sge), isUpper};
}

/// The conditions without which a step of the loop may be left out.
static SmallVector<Value> getSkipConditions(ReduceOp reduce) {
  WeightOp weight = getWeight(reduce);
  if (!weight)
    return getConjuncts(getFilter(reduce));
  SmallVector<Value> conditions = getConjuncts(getMask(weight));
  Dependences onWeight(weight.getResult());
  for (auto [term, identity] : llvm::zip(
           reduce.getTerms(), getIdentities(reduce.getCombiners(), reduce.getResultTypes()))) {
    SmallVector<Value> own = getConjuncts(getCondition(term, identity));
    if (!onWeight.get(term))
      llvm::erase_if(conditions, [&](Value each) { return !llvm::is_contained(own, each); });
  }
  return conditions;
}

static SmallVector<IndexBound> getBounds(IndexAnalysis &analysis, ArrayRef<Value> conditions,
                                         Value index) {
  Dependences onIndex(index);
  SmallVector<IndexBound> bounds;
  for (Value condition : conditions)
    if (std::optional<IndexBound> bound = getBound(analysis, condition, index);
        bound && !onIndex.get(llvm::to_vector(bound->form.terms.keys())))
      bounds.push_back(*bound);
  return bounds;
}

SmallVector<IndexBound> getIndexBounds(IndexAnalysis &analysis, Value mask, Value index) {
  return getBounds(analysis, getConjuncts(mask), index);
}

SmallVector<IndexBound> getFilterBounds(IndexAnalysis &analysis, ReduceOp reduce) {
  ValueRange indices = reduce.getIndices();
  if (indices.empty() || (indices.size() > 1 && !hasProduct(reduce)))
    return {};
  SmallVector<IndexBound> bounds = getBounds(analysis, getSkipConditions(reduce), indices.front());
  Dependences onOthers(indices.drop_front());
  llvm::erase_if(bounds, [&](const IndexBound &bound) {
    return onOthers.get(llvm::to_vector(bound.form.terms.keys()));
  });
  return bounds;
}

} // namespace mlir::isaac
