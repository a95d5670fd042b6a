// Sums whose factors can be put in two groups that make a matrix product.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_SUMOFPRODUCTS_H
#define ISAAC_TRANSFORMS_ANALYSIS_SUMOFPRODUCTS_H

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Factors.h"

namespace mlir::isaac {

/// `sum(s[n] * a[m, k] * b[k, n] * g[k] for k if k <= m)` has the sides `a * g` and `b`, the scale
/// `s`, and a condition that the left side can hold. In a running sum one side is only a condition.
struct SumOfProducts {
  struct Options {
    /// Takes the factors that lack the last summed index for scales of its blocks.
    bool hasBlocks = false;
    /// Lets one side have only the summed indices.
    bool mayBeVector = false;
    /// Looks at these terms in place of the reduction's.
    ArrayRef<Value> terms;
  };
  static std::optional<SumOfProducts> match(ReduceOp reduce, const Options &options);
  static std::optional<SumOfProducts> match(ReduceOp reduce) { return match(reduce, Options{}); }

  struct Product {
    /// The left one has the outermost index that the other lacks.
    std::array<FactorSet, 2> sides;
    bool negated = false;
  };

  /// Whether there is one result, whose term is one product.
  bool isOneProduct() const { return sums.size() == 1 && sums[0].size() == 1; }

  Factors factors;
  /// For each result.
  SmallVector<SmallVector<Product>> sums;
  /// The factors of a single result's term, less its scales.
  FactorSet varying = 0;
  /// The same for all the terms, and for those of a block. Only a single result has any.
  FactorSet scales = 0, blockScales = 0;
  /// The conjuncts of the filter, and those that each side has the indices for.
  SmallVector<Value> conditions;
  std::array<SmallVector<Value>, 2> masks;
  /// Of each side.
  std::array<SourceSet, 2> indices{};
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_SUMOFPRODUCTS_H
