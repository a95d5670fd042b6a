#include "Transforms/Analysis/RunningMaximum.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/FoldingBuilder.h"
#include "dialect/Contains.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

/// Compares the code of two reductions, with the indices of one for those of the other.
class Comparison {
public:
  bool pairIndices(ReduceOp lhs, ReduceOp rhs) {
    for (auto [left, right] : llvm::zip(lhs.getIndices(), rhs.getIndices()))
      same.insert({left, right});
    return areSame(ValueRange(lhs.getExtents()), ValueRange(rhs.getExtents()));
  }

  bool areSame(Value lhs, Value rhs) {
    if (lhs == rhs || same.contains({lhs, rhs}))
      return true;
    auto left = dyn_cast_or_null<OpResult>(lhs), right = dyn_cast_or_null<OpResult>(rhs);
    return left && right && left.getResultNumber() == right.getResultNumber() &&
           areSame(left.getOwner(), right.getOwner()) && same.insert({lhs, rhs}).second;
  }

private:
  bool areSame(ValueRange lhs, ValueRange rhs) {
    return llvm::all_of_zip(lhs, rhs, [&](Value a, Value b) { return areSame(a, b); });
  }

  bool areSame(Operation *lhs, Operation *rhs) {
    if (lhs->getName() != rhs->getName() || !isPure(lhs) ||
        lhs->getPropertiesAsAttribute() != rhs->getPropertiesAsAttribute() ||
        !llvm::equal(lhs->getResultTypes(), rhs->getResultTypes()) ||
        !areSame(ValueRange(lhs->getOperands()), ValueRange(rhs->getOperands())))
      return false;
    auto left = dyn_cast<ReduceOp>(lhs), right = dyn_cast<ReduceOp>(rhs);
    return !left || (pairIndices(left, right) &&
                     areSame(ValueRange(left.getTerms()), ValueRange(right.getTerms())));
  }

  DenseSet<std::pair<Value, Value>> same;
};

Operation *getOnlyUser(Value value) { return value.hasOneUse() ? *value.user_begin() : nullptr; }

/// Whether `weight` goes only into `product`, changed by nothing but casts and the filter. So it is
/// at most 1 there, and NaN in the source wherever the maximum is infinite.
bool isFactorOf(Value weight, Operation *product, ArrayRef<Value> filter) {
  Operation *user = getOnlyUser(weight);
  auto choice = dyn_cast_or_null<arith::SelectOp>(user);
  auto isInFilter = [&](Value condition) { return llvm::is_contained(filter, condition); };
  bool keeps = isa_and_nonnull<arith::TruncFOp>(user) ||
               (choice && isZero(choice.getFalseValue()) &&
                llvm::all_of(getConjuncts(choice.getCondition()), isInFilter));
  return user == product || (keeps && isFactorOf(user->getResult(0), product, filter));
}

/// The loop doesn't block the sum of the weights. So that must be rounded to 16 bits, or only
/// divide the product, whose weights have been.
bool hidesErrorOf(Value total, ReduceOp product) {
  Dependences onTotal(total), onProduct(product.getResults());
  return !containsOp<WriteOp>(product->getParentOp(), [&](WriteOp write) {
    auto quotient = write.getValue().getDefiningOp<arith::DivFOp>();
    bool divides = quotient && onProduct.get(quotient.getLhs()) && !onTotal.get(quotient.getLhs());
    return onTotal.get(write.getValue()) && !divides &&
           write.getValue().getType().getIntOrFloatBitWidth() > 16;
  });
}

std::optional<RunningMaximum> match(ReduceOp statistics, ReduceOp reduce) {
  SmallVector<Combiner> combiners = statistics.getCombiners();
  bool isFiltered = combiners == SmallVector{Combiner::SumExp, Combiner::Any};
  if ((!isFiltered && combiners != SmallVector{Combiner::SumExp}) || !hasProduct(statistics) ||
      !matchPattern(statistics.getTerms()[1], m_OneFloat()))
    return std::nullopt;
  std::optional<Contraction> contraction = Contraction::match(reduce);
  if (!contraction || !contraction->isOneProduct())
    return std::nullopt;

  // The loop may need nothing of the statistics but the one subtraction.
  SmallVector<Operation *> users;
  Dependences onStatistics(statistics.getResults());
  for (Value input : getInputs(reduce))
    if (onStatistics.get(input))
      llvm::copy_if(input.getUsers(), std::back_inserter(users),
                    [&](Operation *user) { return reduce->isAncestor(user); });
  auto difference = users.size() == 1 ? dyn_cast<arith::SubFOp>(users.front()) : nullptr;
  if (!difference || difference.getRhs() != statistics.getResult(0))
    return std::nullopt;
  auto weight = dyn_cast_or_null<math::ExpOp>(getOnlyUser(difference));
  if (!weight || !isFactorOf(weight, contraction->sums[0][0].op, getConjuncts(getFilter(reduce))) ||
      !hidesErrorOf(statistics.getResult(1), reduce))
    return std::nullopt;

  Value term = statistics.getTerms()[0], kept = isFiltered ? statistics.getTerms()[2] : nullptr;
  if (isFiltered && getFilter(statistics) != kept)
    return std::nullopt;
  RunningMaximum found{statistics, *contraction, weight, difference.getLhs(), getFilter(reduce)};
  Comparison comparison;
  if (!comparison.pairIndices(statistics, reduce) || !comparison.areSame(kept, found.filter) ||
      !comparison.areSame(isFiltered ? term.getDefiningOp<arith::SelectOp>().getTrueValue() : term,
                          found.exponent))
    return std::nullopt;
  return found;
}

} // namespace

std::optional<RunningMaximum> RunningMaximum::find(ReduceOp reduce) {
  auto launch = dyn_cast<LaunchOp>(reduce->getParentOp());
  if (!launch || reduce.getGuard())
    return std::nullopt;
  SmallVector<ReduceOp> loops = getUnguardedReductions(launch);
  return loops.size() == 2 ? match(loops[0], loops[1]) : std::nullopt;
}

} // namespace mlir::isaac
