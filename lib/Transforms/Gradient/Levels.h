// Writes `exp(s - top) / total` as `exp(s - level)`, which takes one row statistic and no division.

#ifndef ISAAC_TRANSFORMS_GRADIENT_LEVELS_H
#define ISAAC_TRANSFORMS_GRADIENT_LEVELS_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

/// Changes the bodies of `tensors`, and returns the levels that it made.
llvm::SetVector<Tensor *> introduceLevels(Algebra &algebra, ArrayRef<Tensor *> tensors);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_LEVELS_H
