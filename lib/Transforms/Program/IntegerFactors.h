// Makes `a * b * scale` the same term as `a * scale * b`, where `a` and `b` are small integers.

#ifndef ISAAC_TRANSFORMS_PROGRAM_INTEGERFACTORS_H
#define ISAAC_TRANSFORMS_PROGRAM_INTEGERFACTORS_H

#include "Transforms/Builders/FoldingBuilder.h"

namespace mlir::isaac {

/// Where a factor of a floating sum's term is a product of integers that its type holds exactly,
/// converts each of those by itself. Only the sign of a zero can differ, which the sum drops.
void convertFactorsApart(FoldingBuilder &builder, ReduceOp reduce);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_INTEGERFACTORS_H
