#include "Transforms/Analysis/Conditions.h"

#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Weight.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

SmallVector<Value> getConjuncts(Value mask) {
  SmallVector<Value> conjuncts;
  llvm::SmallSetVector<Value, 8> seen;
  if (mask)
    seen.insert(stripBroadcasts(mask));
  for (size_t next = 0; next < seen.size(); ++next) {
    if (auto both = seen[next].getDefiningOp<arith::AndIOp>()) {
      seen.insert(stripBroadcasts(both.getLhs()));
      seen.insert(stripBroadcasts(both.getRhs()));
    } else if (matchInteger(seen[next]) != 1) {
      conjuncts.push_back(seen[next]);
    }
  }
  return conjuncts;
}

SmallVector<Value> getSupport(Value value, unsigned budget) {
  Operation *op = stripConversions(value).getDefiningOp();
  if (auto read = dyn_cast_or_null<ReadOp>(op))
    return getConjuncts(read.getMask());
  if (auto weight = dyn_cast_or_null<WeightOp>(op))
    return getConjuncts(getMask(weight));
  if (!op || budget == 0)
    return {};
  if (auto choice = dyn_cast<arith::SelectOp>(op); choice && isZero(choice.getFalseValue())) {
    SmallVector<Value> support = getSupport(choice.getTrueValue(), budget - 1);
    support.append(getConjuncts(choice.getCondition()));
    return support;
  }
  if (isa<arith::BitcastOp, arith::AndIOp>(op))
    return getSupport(op->getOperand(0), budget - 1);
  APFloat scale(0.0);
  if (isa<arith::MulFOp>(op) && matchPattern(op->getOperand(1), m_ConstantFloat(&scale)) &&
      scale.isFinite() && !scale.isNegative())
    return getSupport(op->getOperand(0), budget - 1);
  if (!isa<arith::SubFOp>(op))
    return {};
  SmallVector<Value> other = getSupport(op->getOperand(1), budget - 1);
  return llvm::filter_to_vector(getSupport(op->getOperand(0), budget - 1), [&](Value condition) {
    return llvm::is_contained(other, condition);
  });
}

static bool isModest(IndexAnalysis &analysis, Value value) {
  constexpr int64_t limit = int64_t(1) << 60;
  return getElementTypeOrSelf(value).isInteger(64) &&
         analysis.getRange(analysis.getForm(value)).isWithin(-limit, limit) &&
         std::abs(analysis.getForm(value).constant / 2) < limit / 2;
}

static LinearForm roundConstant(IndexAnalysis &analysis, LinearForm form) {
  int64_t constant = std::exchange(form.constant, 0);
  int64_t divisor = std::max<int64_t>(analysis.getDivisor(form), 1);
  form.constant = llvm::divideFloorSigned(constant, divisor) * divisor;
  return form;
}

Interval getSupportedRange(IndexAnalysis &analysis, const LinearForm &sum, ValueRange values) {
  Interval range = analysis.getRange(sum);
  auto [atom, coefficient] = sum.terms.front();
  for (Value condition : getSupport(values.front())) {
    std::optional<LinearForm> bound = getConditionForm(analysis, condition);
    int64_t factor = bound ? bound->terms.lookup(atom) / coefficient : 0;
    if (!factor || !bound->add(sum, -factor).isConstant() ||
        !llvm::all_of(
            values, [&](Value value) { return llvm::is_contained(getSupport(value), condition); }))
      continue;
    if (factor > 0)
      range.max = std::min(range.max, llvm::divideFloorSigned(-bound->constant - 1, factor));
    else
      range.min = std::max(range.min, llvm::divideCeilSigned(bound->constant + 1, -factor));
  }
  return range;
}

std::optional<LinearForm> getLessForm(IndexAnalysis &analysis, Value lhs, Value rhs,
                                      int64_t slack) {
  if (!isModest(analysis, lhs) || !isModest(analysis, rhs))
    return std::nullopt;
  return roundConstant(analysis,
                       analysis.getForm(lhs).add(analysis.getForm(rhs), -1).add({{}, -slack}));
}

std::optional<LinearForm> getConditionForm(IndexAnalysis &analysis, Value condition) {
  using enum arith::CmpIPredicate;
  auto comparison = stripBroadcasts(condition).getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return std::nullopt;
  arith::CmpIPredicate predicate = comparison.getPredicate();
  if (predicate == slt || predicate == sle)
    return getLessForm(analysis, comparison.getLhs(), comparison.getRhs(), predicate == sle);
  if (predicate == sgt || predicate == sge)
    return getLessForm(analysis, comparison.getRhs(), comparison.getLhs(), predicate == sge);
  return std::nullopt;
}

SmallVector<LinearForm, 2> getBoundsForms(IndexAnalysis &analysis, Value subscript, Value extent) {
  std::optional<LinearForm> below = getLessForm(analysis, subscript, extent);
  if (!below)
    return {};
  return {roundConstant(analysis, LinearForm{{}, -1}.add(analysis.getForm(subscript), -1)), *below};
}

bool isSameForm(const LinearForm &lhs, const LinearForm &rhs) {
  return lhs.constant == rhs.constant && lhs.terms.size() == rhs.terms.size() &&
         llvm::all_of(lhs.terms,
                      [&](auto term) { return rhs.terms.lookup(term.first) == term.second; });
}

bool hasFormAmong(IndexAnalysis &analysis, Value condition, ArrayRef<LinearForm> forms) {
  std::optional<LinearForm> form = getConditionForm(analysis, condition);
  return form && llvm::any_of(forms, [&](auto &other) { return isSameForm(*form, other); });
}

bool implies(IndexAnalysis &analysis, ArrayRef<Value> stronger, Value weaker) {
  return llvm::all_of(getConjuncts(weaker), [&](Value needed) {
    std::optional<LinearForm> form = getConditionForm(analysis, needed);
    return llvm::any_of(stronger, [&](Value condition) {
      std::optional<LinearForm> other = getConditionForm(analysis, condition);
      return condition == needed || (form && other && other->constant >= form->constant &&
                                     isSameForm({form->terms}, {other->terms}));
    });
  });
}

} // namespace mlir::isaac
