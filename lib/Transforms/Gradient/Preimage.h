// Solves subscripts for their indices: which points of a statement name a given element?

#ifndef ISAAC_TRANSFORMS_GRADIENT_PREIMAGE_H
#define ISAAC_TRANSFORMS_GRADIENT_PREIMAGE_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

/// The points are `values`, for all `summed` that keep within `ranges` and meet `conditions`.
struct Preimage {
  struct Range {
    Term value;
    Term extent;
  };

  Substitution values;
  Terms summed;
  SmallVector<Range> ranges;
  /// First those that were given, and then the subscripts' own, such as keys and strides.
  Terms conditions;
  size_t givenConditions = 0;
};

/// The points of `scope` that meet `conditions`, and where `subscripts` are the indices `element`.
Preimage findPreimage(Algebra &algebra, ArrayRef<Term> scope, ArrayRef<Term> conditions,
                      ArrayRef<Term> subscripts, ArrayRef<Term> element);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_PREIMAGE_H
