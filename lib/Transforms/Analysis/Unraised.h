// Sums that could become contractions on the tensor cores.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_UNRAISED_H
#define ISAAC_TRANSFORMS_ANALYSIS_UNRAISED_H

#include "Transforms/Analysis/Contraction.h"

namespace mlir::isaac {

/// A sum of ordinary products, perhaps under a filter and scaled by what its indices don't change,
/// as in `sum(a[m, k] * b[k, n] * s[n] for k if k <= m)`.
struct Unraised {
  static std::optional<Unraised> match(ReduceOp reduce);

  /// Those of the filter that the left or the right factors can hold.
  SmallVector<Value> getConditions(bool left) const;

  /// What is left without the filter and the scalings. Where the terms are no products, as in a
  /// running sum, `filter` itself stands for a second factor of 1.
  Contraction contraction;
  Value filter;
  /// What each multiplication or division scales, from the outermost in.
  SmallVector<OpOperand *> scalings;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_UNRAISED_H
