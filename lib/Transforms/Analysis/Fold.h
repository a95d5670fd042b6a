// The states of a reduction, and the running maximum that some of them are weighed by.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_FOLD_H
#define ISAAC_TRANSFORMS_ANALYSIS_FOLD_H

#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Dependences.h"

namespace mlir::isaac {

/// The results of one combiner.
struct State {
  Combiner combiner;
  unsigned first, width;
};

SmallVector<State> getStates(ArrayRef<Combiner> combiners);

/// Null if `reduce` has none.
WeightOp getWeight(ReduceOp reduce);

/// The condition without which `weight` is 0 because its exponent is -inf, or null.
Value getMask(WeightOp weight);

/// The result of its reduction that is the maximum which `weight` is below, if there is one.
std::optional<unsigned> findTop(WeightOp weight);

/// What a weight is for an `exponent` below `top`. These may be scalars or tiles of one shape, and
/// `top` must not be -inf.
Value buildWeight(FoldingBuilder &builder, FloatAttr rate, Value exponent, Value top,
                  function_ref<Value(double)> buildNumber);

/// The start and end of the range that the filter of `reduce` leaves, at the indices of `cloner`.
std::pair<Value, Value> cloneKeptRange(FoldingBuilder &builder, Cloner &cloner, ReduceOp reduce);

/// The indices of its map that the elements of `array` vary along. They are all of them, unless it
/// is one result of a reduction that has wider ones.
SourceSet getUsedDimensions(Value array);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_FOLD_H
