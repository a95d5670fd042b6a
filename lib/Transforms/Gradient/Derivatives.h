// The chain rule for one operator, function or cast.

#ifndef ISAAC_TRANSFORMS_GRADIENT_DERIVATIVES_H
#define ISAAC_TRANSFORMS_GRADIENT_DERIVATIVES_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

/// Whether `term` changes smoothly with that operand.
bool isDifferentiable(Term term, unsigned operand);

/// What an operand of `term`, which isn't a `where`, gets of its gradient. `result` stands for
/// `term`. Only the real part of a real value's gradient counts.
Term pullBack(Algebra &algebra, Term term, Term result, unsigned operand, Term gradient);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_DERIVATIVES_H
