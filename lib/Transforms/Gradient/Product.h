// A term as its factors, which can be regrouped.

#ifndef ISAAC_TRANSFORMS_GRADIENT_PRODUCT_H
#define ISAAC_TRANSFORMS_GRADIENT_PRODUCT_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

struct Product {
  Product() = default;
  explicit Product(Term term) { multiply(term); }

  void multiply(Term term, bool divides = false);
  void multiply(const Product &other);
  /// Moves the factors that `isWanted` picks, but not the coefficient, to the result.
  Product take(function_ref<bool(Term)> isWanted);
  Terms factors() const { return llvm::to_vector<4>(llvm::concat<const Term>(above, below)); }
  bool hasFactors() const { return !above.empty() || !below.empty(); }
  Term build(Algebra &algebra) const;

  double coefficient = 1;
  Terms above, below;
};

Term multiply(Algebra &algebra, Term a, Term b);
Term divide(Algebra &algebra, Term a, Term b);
Term conjugate(Algebra &algebra, Term term);
/// A balanced tree, which stays shallow for thousands of terms.
Term combineInPairs(ArrayRef<Term> terms, function_ref<Term(Term, Term)> combine);
/// The sum of `terms`, with the factors that they all have outside it.
Term addFactored(Algebra &algebra, ArrayRef<Term> terms);

/// The factors that vary along `sum`, a reduction within `scope`, if it sums products of which one
/// factor meets several of another. Otherwise none.
Terms findContracted(Term sum, ArrayRef<Term> scope);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_PRODUCT_H
