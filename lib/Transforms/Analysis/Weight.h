// The running maximum that some of a reduction's states are weighed by.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_WEIGHT_H
#define ISAAC_TRANSFORMS_ANALYSIS_WEIGHT_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Null if `reduce` has none.
WeightOp getWeight(ReduceOp reduce);

/// The condition without which `weight` is 0 because its exponent is -inf, or null.
Value getMask(WeightOp weight);

/// The result of its reduction that is the maximum which `weight` is below, if there is one.
std::optional<unsigned> findTop(WeightOp weight);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_WEIGHT_H
