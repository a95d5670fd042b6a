// Shapes the gradient of a sum of products, so that its adjoints are sums of products too.

#ifndef ISAAC_TRANSFORMS_GRADIENT_OPERANDS_H
#define ISAAC_TRANSFORMS_GRADIENT_OPERANDS_H

#include "Transforms/Gradient/Adjoint.h"
#include "Transforms/Gradient/Product.h"

namespace mlir::isaac::gradient {

/// The gradient as one factor, exact in the 16-bit type of the forward factors if they have one.
class GradientOperand {
public:
  /// `wanted` are those of the forward `factors` of `sum` that get a gradient.
  GradientOperand(Algebra &algebra, const Tensor &sum, Term gradient, ArrayRef<Term> factors,
                  ArrayRef<Term> wanted);

  /// The factor and any scalars. Scales along some of its indices may be left out.
  Term getValue() const { return value; }
  /// Gives the adjoint of `read` those scales, where they cost no third factor, and as filters
  /// the masks of the other factors.
  Adjoint complete(Term read, Adjoint adjoint) const;

private:
  /// A computed forward factor, other than `read`, that can take in `scale`.
  Term findHost(Term read, Term scale) const;
  Term round(Term term) const;

  Algebra &algebra;
  Terms factors;
  /// A cast or a `tf32` to the factors' type, or a parameter's read that has it. Null for none.
  Term precision = nullptr;
  Term value;
  Product scales;
};

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_OPERANDS_H
