// Builds the parts of a reduction's loop: the range that its filter leaves, and its weights.

#ifndef ISAAC_TRANSFORMS_BUILDERS_FOLDS_H
#define ISAAC_TRANSFORMS_BUILDERS_FOLDS_H

#include "Transforms/Analysis/Filter.h"
#include "Transforms/Builders/Cloner.h"

namespace mlir::isaac {

/// The start and end of the range that the bounds of the filter leave. `buildForm` gives the value
/// of a bound's form, or null to ignore it.
std::pair<Value, Value> buildKeptRange(FoldingBuilder &builder, ReduceOp reduce,
                                       function_ref<Value(const IndexBound &)> buildForm);

/// The same, at the indices of `cloner`.
std::pair<Value, Value> cloneKeptRange(FoldingBuilder &builder, Cloner &cloner, ReduceOp reduce);

/// What a weight is for an `exponent` below `top`. These may be scalars or tiles of one shape, and
/// `top` must not be -inf.
Value buildWeight(FoldingBuilder &builder, FloatAttr rate, Value exponent, Value top,
                  function_ref<Value(double)> buildNumber);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_BUILDERS_FOLDS_H
