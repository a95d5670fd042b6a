// Merges a reduction into the one whose result it waits for, so that their terms are read once.

#ifndef ISAAC_TRANSFORMS_PROGRAM_ONEPASS_H
#define ISAAC_TRANSFORMS_PROGRAM_ONEPASS_H

#include "Transforms/Builders/FoldingBuilder.h"

namespace mlir::isaac {

/// If `maxima` is `top = max(x)`, makes an `isaac.weight` of `exp(x - top)` in each sum that it is
/// a factor of.
void weighExponentials(MapOp maxima);

/// Merges `total = sum((x - center) ** 2)` into the `sum(x)` that `center` comes from.
void mergeSumOfSquares(FoldingBuilder &builder, MapOp total);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_ONEPASS_H
