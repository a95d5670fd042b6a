// Gradients on their way back, and how they pass from a read to the tensor that it reads.

#ifndef ISAAC_TRANSFORMS_GRADIENT_ADJOINT_H
#define ISAAC_TRANSFORMS_GRADIENT_ADJOINT_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

/// `value` where all the conditions hold, and else 0. They stay apart from the value all the way
/// back, so they become filters, and what wasn't chosen is never multiplied by 0.
struct Adjoint {
  Terms conditions;
  Term value;
  /// Those of the conditions that only say which elements a read reaches.
  Terms reach;
};

/// The sum of at least one.
Adjoint addAdjoints(Algebra &algebra, ArrayRef<Adjoint> parts);

/// What the tensor of `read` gets, in its own indices, of an adjoint at each point of `scope`.
std::optional<Adjoint> transposeRead(Algebra &algebra, Term read, ArrayRef<Term> scope,
                                     const Adjoint &adjoint);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_ADJOINT_H
