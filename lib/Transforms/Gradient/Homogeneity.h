// Finds gradients by Euler's identity for homogeneous functions.
//
// If shifting a statistic `m` by `d` only multiplies a later tensor `o` by `exp(k * d)`, then the
// gradient of `m` is `k * sum(grad_o * o)`, whatever lies between the two. That spares a pass over
// all that lies between. If the shift changes nothing, as for a softmax's maximum, the gradient is
// 0.

#ifndef ISAAC_TRANSFORMS_GRADIENT_HOMOGENEITY_H
#define ISAAC_TRANSFORMS_GRADIENT_HOMOGENEITY_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

/// A part of a statistic's gradient: at `element`, `rate` times `scaled` times its gradient. Both
/// are terms in the indices of `scaled`.
struct Response {
  Tensor *scaled;
  Terms element;
  Term rate;
};

class Homogeneity {
public:
  /// `order` has the flat tensors that `results` depend on.
  Homogeneity(Algebra &algebra, ArrayRef<Tensor *> order, const DenseSet<Tensor *> &results);

  /// All the parts of the gradient of `statistic`, if this is the cheaper way to them.
  std::optional<SmallVector<Response>> findResponses(Tensor *statistic);

private:
  class Trial;

  Algebra &algebra;
  ArrayRef<Tensor *> order;
  const DenseSet<Tensor *> &results;
  /// Places in `order`.
  DenseMap<Tensor *, SmallVector<size_t>> readers;
};

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_HOMOGENEITY_H
