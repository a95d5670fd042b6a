#include "Transforms/Gradient/Levels.h"

#include "Transforms/Gradient/Product.h"

#include <cmath>

namespace mlir::isaac::gradient {
namespace {

using enum Function;

constexpr unsigned deepestSearch = 12;

/// Whether `term` carries a sum's rounding error. A level's own is then no larger. Exact scores,
/// such as those that a mask of -1e9 leaves, would lose the logarithm of the total in it.
bool isRounded(Term term, unsigned depth = 0) {
  auto holds = [&](Term part) { return isRounded(part, depth + 1); };
  if (depth > deepestSearch)
    return false;
  if (term->isLiteral())
    return std::isinf(term->real);
  if (term->isRead())
    return term->tensor->body && holds(term->tensor->body);
  if (term->is(Where))
    return holds(term->operands[1]) && holds(term->operands[2]);
  if (term->is(Add) || term->is(Sub))
    return llvm::all_of(term->operands, [&](Term part) {
      return holds(part) ||
             (part->is(Where) && llvm::all_of(ArrayRef(part->operands).drop_front(), [&](Term arm) {
                return arm->isLiteral(0) || holds(arm);
              }));
    });
  if (term->isReduce())
    return term->is(Reduction::Sum);
  return (term->is(Mul) || term->is(Div) || term->is(Neg) || term->is(Tanh)) &&
         llvm::any_of(term->operands, holds);
}

class Leveller {
public:
  explicit Leveller(Algebra &algebra) : algebra(algebra) {}

  Term level(Term term) {
    if (!term->is(Mul) && !term->is(Div))
      return term;
    Product product(term);
    for (Term *total = product.below.begin(); total != product.below.end(); ++total) {
      if (!isTotal(*total))
        continue;
      for (Term &factor : product.above) {
        if (Term weight = divideWeight(factor, *total)) {
          factor = weight;
          product.below.erase(total);
          return product.build(algebra);
        }
      }
    }
    return term;
  }

  llvm::SetVector<Tensor *> levels;

private:
  /// The real exponential that `term` is, if any.
  Term findExponential(Term term) {
    for (unsigned depth = 0; depth < deepestSearch; ++depth) {
      term = stripRounding(term);
      if (!term->isRead() || !term->isSafe || !term->tensor->body)
        break;
      term = algebra.expand(term);
    }
    return (term->is(Exp) || term->is(Exp2)) && term->complexWhen == 0 ? term : nullptr;
  }

  bool isTotal(Term term) {
    return term->isRead() && term->isSafe && term->tensor->body &&
           term->tensor->body->is(Reduction::Sum) &&
           findExponential(term->tensor->body->operands[0]);
  }

  Term divideWeight(Term factor, Term total) {
    Term weight = findExponential(factor);
    if (!weight)
      return nullptr;
    auto isPerRow = [&](Term part) { return part->usesOnly(total->freeIndices); };
    Product varying(weight->operands[0]);
    Product scale = varying.take(isPerRow);
    scale.coefficient = std::exchange(varying.coefficient, 1);
    Term difference = varying.build(algebra);
    if (!difference->is(Sub) || !isPerRow(difference->operands[1]) ||
        !isRounded(difference->operands[0]))
      return nullptr;

    auto scaled = [&](Term part) { return multiply(algebra, part, scale.build(algebra)); };
    Term logarithm = algebra.apply(weight->is(Exp) ? Log : Log2, total);
    Term level = algebra.bind("level", algebra.add(scaled(difference->operands[1]), logarithm),
                              total->operands);
    level->tensor->type = total->tensor->type;
    levels.insert(level->tensor);
    Term exponent = algebra.apply(Sub, {scaled(difference->operands[0]), level});
    return algebra.bind("weight", algebra.apply(weight->function, exponent), total->operands);
  }

  Algebra &algebra;
};

} // namespace

llvm::SetVector<Tensor *> introduceLevels(Algebra &algebra, ArrayRef<Tensor *> tensors) {
  Leveller leveller(algebra);
  for (Tensor *tensor : tensors)
    tensor->body =
        algebra.rewrite(tensor->body, [&](Term, Term now) { return leveller.level(now); });
  return std::move(leveller.levels);
}

} // namespace mlir::isaac::gradient
