// Reverse-mode differentiation of a flat kernel.

#ifndef ISAAC_TRANSFORMS_GRADIENT_REVERSE_H
#define ISAAC_TRANSFORMS_GRADIENT_REVERSE_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

/// A result, and the parameter that holds its gradient.
struct Seed {
  Tensor *result;
  Tensor *gradient;
};

/// The gradient of each of `inputs`, as a term in its indices.
Terms differentiate(Algebra &algebra, ArrayRef<Tensor *> order, ArrayRef<Seed> seeds,
                    ArrayRef<Tensor *> inputs);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_REVERSE_H
