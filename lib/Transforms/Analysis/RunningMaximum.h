// A product with a factor `exp(x - top)`, where `top` is the maximum of the same `x`.
//
// One loop can find both, as in FlashAttention: it subtracts the maximum so far, and rescales its
// sums when that rises.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_RUNNINGMAXIMUM_H
#define ISAAC_TRANSFORMS_ANALYSIS_RUNNINGMAXIMUM_H

#include "Transforms/Analysis/Contraction.h"

namespace mlir::isaac {

struct RunningMaximum {
  /// Given either reduction of a launch that has just these two, apart from repairs.
  static std::optional<RunningMaximum> find(ReduceOp reduce);

  /// A `sumexp` of weight 1, and under a filter an `any` of that.
  ReduceOp statistics;
  Contraction contraction;
  /// In the product's loop: the exponential, its `x`, and the filter or null.
  math::ExpOp weight;
  Value exponent, filter;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_RUNNINGMAXIMUM_H
