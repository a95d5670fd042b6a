// Under `if 2 * p + r == h`, only one `p` counts for each `r`. So the gradient of a window or of a
// view, which is written as a scatter, becomes an ordinary read.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Indexed/Rewrites.h"

namespace mlir::isaac {
namespace {

bool isModest(IndexAnalysis &analysis, const LinearForm &form) {
  constexpr int64_t limit = int64_t(1) << 40;
  return analysis.getRange(form).isWithin(-limit, limit);
}

/// `summed == target`, where only the first depends on the summed indices.
class Equality {
public:
  Equality(FoldingBuilder &builder, ReduceOp reduce, arith::CmpIOp test)
      : builder(builder), reduce(reduce), test(test) {
    LinearForm difference = builder.form(test.getLhs()).add(builder.form(test.getRhs()), -1);
    Dependences onSummed(reduce.getIndices());
    target.constant = -difference.constant;
    for (auto [atom, factor] : difference.terms)
      onSummed.get(atom) ? summed.add(atom, factor) : target.add(atom, -factor);
  }

  /// The reduction that replaces this one, or null.
  ReduceOp solve() {
    if (summed.isConstant())
      return {};
    return llvm::all_of(summed.terms.keys(), [&](Value atom) { return isSummed(atom); })
               ? solveSum()
               : solveDivision();
  }

private:
  /// The index's value, and what else must hold. `fresh` is the index that takes its place, if any.
  using Solution = function_ref<std::pair<Value, Value>(Cloner &, Value fresh)>;

  bool isSummed(Value value) { return llvm::is_contained(reduce.getIndices(), value); }
  void makePositive(Value atom) {
    if (summed.terms.lookup(atom) < 0)
      summed = LinearForm().add(summed, -1), target = LinearForm().add(target, -1);
  }
  Value clone(Cloner &cloner, const LinearForm &form) {
    LinearForm copy{{}, form.constant};
    for (auto [atom, factor] : form.terms)
      copy.add(builder.form(cloner.clone(atom)), factor);
    return builder.materialize(copy);
  }
  ReduceOp solveSum();
  ReduceOp solveDivision();
  ReduceOp substitute(Value index, Value freshExtent, Solution solution);

  FoldingBuilder &builder;
  ReduceOp reduce;
  arith::CmpIOp test;
  LinearForm summed, target;
};

ReduceOp Equality::solveSum() {
  auto findLargest = [&](auto measure) {
    return llvm::max_element(summed.terms, [&](auto a, auto b) { return measure(a) < measure(b); })
        ->first;
  };
  auto getRest = [&](Value index) {
    makePositive(index);
    LinearForm rest = summed;
    rest.terms.erase(index);
    return rest;
  };
  bool canDivide = isModest(builder.analysis, summed) && isModest(builder.analysis, target);
  // Where the other indices are lower digits, the remainder goes on to determine them.
  Value index = findLargest([](auto term) { return llvm::AbsoluteValue(term.second); });
  Interval low = builder.analysis.getRange(getRest(index));
  bool isDigit = canDivide && low.max - low.min < summed.terms.lookup(index);
  if (!isDigit)
    index = findLargest([&](auto term) { return builder.analysis.getRange(term.first).max; });
  LinearForm rest = getRest(index);
  int64_t factor = summed.terms.lookup(index);
  if (factor != 1 && !canDivide)
    return {};
  return substitute(index, /*freshExtent=*/{}, [&](Cloner &cloner, Value) {
    Value others = clone(cloner, rest), taken = isDigit ? builder.index(low.min) : others;
    Value left = builder.sub(clone(cloner, target), taken);
    return std::pair(builder.floorDiv(left, factor),
                     builder.equal(builder.floorMod(left, factor), builder.sub(others, taken)));
  });
}

ReduceOp Equality::solveDivision() {
  auto [atom, factor] = summed.terms.front();
  Operation *op = atom.getDefiningOp();
  if (summed.terms.size() != 1 || std::abs(factor) != 1 ||
      !isa_and_nonnull<FloorDivOp, FloorModOp>(op) || !isSummed(op->getOperand(0)))
    return {};
  Value index = op->getOperand(0), divisor = op->getOperand(1);
  if (!isHostValue(divisor) || !builder.analysis.getRange(divisor).isWithin(1, 1 << 22) ||
      !isModest(builder.analysis, target))
    return {};
  // `j // 8 == i // 8` is a range that neighbouring results share, which a product must still see.
  if (!llvm::all_of(target.terms.keys(), llvm::IsaPred<BlockArgument>))
    return {};
  makePositive(atom);
  bool isQuotient = isa<FloorDivOp>(op);
  Value quotients =
      builder.floorDiv(builder.add(builder.add(getIndexExtent(index), divisor), -1), divisor);
  return substitute(index, isQuotient ? divisor : quotients, [&](Cloner &cloner, Value fresh) {
    Value known = clone(cloner, target);
    cloner.mapping.map(atom, known);
    if (isQuotient)
      return std::pair(builder.add(builder.mul(known, divisor), fresh), Value());
    return std::pair(builder.add(builder.mul(fresh, divisor), known),
                     builder.isWithin(known, divisor));
  });
}

ReduceOp Equality::substitute(Value index, Value freshExtent, Solution solution) {
  Values kept(reduce.getIndices()), extents = reduce.getExtents();
  size_t place = llvm::find(kept, index) - kept.begin();
  if (freshExtent)
    extents[place] = freshExtent;
  else
    kept.erase(kept.begin() + place), extents.erase(extents.begin() + place);
  auto buildTerms = [&](ValueRange indices) {
    Cloner cloner(builder, kept, indices);
    cloner.mapping.map(getInputs(reduce), getInputs(reduce));
    cloner.keepsInBounds = true;
    auto [value, condition] = solution(cloner, freshExtent ? indices[place] : Value());
    cloner.mapping.map(index, value);
    condition = builder.conjoin(condition, builder.isWithin(value, getIndexExtent(index)));
    cloner.mapping.map(test.getResult(), orTrue(builder, condition));
    return cloner.clone(reduce.getTerms());
  };
  ReduceOp solved =
      buildReduce(builder, reduce.getCombiners(), extents, reduce.getResultTypes(), buildTerms);
  reduce.replaceAllUsesWith(solved);
  return solved;
}

} // namespace

void solveEqualities(FoldingBuilder &builder, ReduceOp reduce) {
  while (reduce && !reduce.getGuard())
    for (ReduceOp old = std::exchange(reduce, {}); Value condition : getConjuncts(getFilter(old))) {
      auto test = condition.getDefiningOp<arith::CmpIOp>();
      if (!reduce && test && test.getPredicate() == arith::CmpIPredicate::eq &&
          test.getLhs().getType().isInteger(64))
        reduce = Equality(builder, old, test).solve();
    }
}

} // namespace mlir::isaac
