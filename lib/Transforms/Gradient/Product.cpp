#include "Transforms/Gradient/Product.h"

#include <cmath>

namespace mlir::isaac::gradient {

using enum Function;

/// A literal that is printed must fit `f32`.
static bool isModerate(double number) {
  return std::abs(number) > 1e-30 && std::abs(number) < 1e30;
}

void Product::multiply(Term term, bool divides) {
  // Repeated squaring has exponentially many factors.
  constexpr size_t mostFactors = 24;
  SmallVector<std::pair<Term, bool>> pending{{term, divides}};
  for (size_t steps = 0; !pending.empty(); ++steps) {
    auto [next, isBelow] = pending.pop_back_val();
    bool opens = next->domain == Domain::Float && steps + pending.size() < 2 * mostFactors &&
                 above.size() + below.size() + pending.size() < mostFactors;
    if (opens && (next->is(Mul) || next->is(Div))) {
      pending.emplace_back(next->operands[1], isBelow != next->is(Div));
      pending.emplace_back(next->operands[0], isBelow);
    } else if (opens && next->is(Neg)) {
      coefficient = -coefficient;
      pending.emplace_back(next->operands[0], isBelow);
    } else if (next->isLiteral() && !isBelow && isModerate(coefficient * next->real)) {
      coefficient *= next->real;
    } else {
      (isBelow ? below : above).push_back(next);
    }
  }
  llvm::erase_if(below, [&](Term factor) {
    bool cancels = factor->isLiteral(std::abs(coefficient));
    if (cancels)
      coefficient /= factor->real;
    return cancels;
  });
}

void Product::multiply(const Product &other) {
  coefficient *= other.coefficient;
  above.append(other.above);
  below.append(other.below);
}

Product Product::take(function_ref<bool(Term)> isWanted) {
  Product taken;
  taken.above = llvm::filter_to_vector<4>(above, isWanted);
  taken.below = llvm::filter_to_vector<4>(below, isWanted);
  llvm::erase_if(above, isWanted);
  llvm::erase_if(below, isWanted);
  return taken;
}

Term Product::build(Algebra &algebra) const {
  // Floats go first, since a product of integers could wrap.
  Terms ordered =
      llvm::filter_to_vector<4>(above, [](Term t) { return t->domain == Domain::Float; });
  bool hasFloats = !ordered.empty();
  llvm::copy_if(above, std::back_inserter(ordered),
                [](Term t) { return t->domain != Domain::Float; });

  double scale = std::abs(coefficient);
  bool isWhole = scale == std::floor(scale) && scale < 1e6;
  Term result = nullptr;
  if (!hasFloats || scale != 1)
    result = isWhole && (hasFloats || ordered.empty())
                 ? algebra.integer(static_cast<int64_t>(scale))
                 : algebra.real(scale);
  for (Term factor : ordered)
    result = result ? algebra.apply(Mul, {result, factor}) : factor;
  for (Term factor : below)
    result = algebra.apply(Div, {result, factor});
  if (coefficient > 0)
    return result;
  return hasFactors() ? algebra.apply(Neg, result) : algebra.real(coefficient);
}

Term multiply(Algebra &algebra, Term a, Term b) {
  Product product(a);
  product.multiply(b);
  return product.build(algebra);
}

Term divide(Algebra &algebra, Term a, Term b) {
  Product product(a);
  product.multiply(b, /*divides=*/true);
  return product.build(algebra);
}

Term conjugate(Algebra &algebra, Term term) {
  if (term->complexWhen == 0)
    return term;
  Product product(term);
  for (Term &factor : llvm::concat<Term>(product.above, product.below))
    if (factor->complexWhen != 0)
      factor = factor->is(Conj) ? factor->operands[0] : algebra.apply(Conj, factor);
  return product.build(algebra);
}

Term combineInPairs(ArrayRef<Term> terms, function_ref<Term(Term, Term)> combine) {
  if (terms.size() == 1)
    return terms.front();
  size_t half = (terms.size() + 1) / 2;
  Term first = combineInPairs(terms.take_front(half), combine);
  return combine(first, combineInPairs(terms.drop_front(half), combine));
}

Term addFactored(Algebra &algebra, ArrayRef<Term> terms) {
  if (terms.size() == 1)
    return terms.front();
  auto products = llvm::map_to_vector<2>(terms, [](Term term) { return Product(term); });
  Product common;
  for (Terms Product::*side : {&Product::above, &Product::below}) {
    for (Term factor : Terms(products.front().*side)) {
      if (!llvm::all_of(products, [&](Product &p) { return llvm::is_contained(p.*side, factor); }))
        continue;
      (common.*side).push_back(factor);
      for (Product &product : products)
        (product.*side).erase(llvm::find(product.*side, factor));
    }
  }
  Terms parts = llvm::map_to_vector<4>(products, [&](Product &p) { return p.build(algebra); });
  common.multiply(combineInPairs(parts, [&](Term a, Term b) { return algebra.add(a, b); }));
  return common.build(algebra);
}

Terms findContracted(Term sum, ArrayRef<Term> scope) {
  if (!sum->is(Reduction::Sum) && !sum->is(Reduction::Mean))
    return {};
  Terms factors = llvm::filter_to_vector<4>(Product(sum->operands[0]).above,
                                            [&](Term f) { return f->usesAny(sum->indices); });
  size_t used = llvm::count_if(scope, [&](Term index) { return sum->operands[0]->uses(index); });
  bool isReused = llvm::any_of(factors, [&](Term factor) {
    return factor->freeIndices.size() < used + sum->indices.size();
  });
  return factors.size() > 1 && isReused ? factors : Terms();
}

} // namespace mlir::isaac::gradient
