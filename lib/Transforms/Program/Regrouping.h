// Multiplies the factors of a sum in another order than the source's, and keeps the source's range.

#ifndef ISAAC_TRANSFORMS_PROGRAM_REGROUPING_H
#define ISAAC_TRANSFORMS_PROGRAM_REGROUPING_H

#include "Transforms/Analysis/Factors.h"
#include "Transforms/Builders/Cloner.h"

namespace mlir::isaac {

/// A product that the source doesn't have may overflow or underflow where the source's don't.
/// Overflow shows as a result that isn't finite. Underflow matters only if the factors that come
/// later are large and the result is tiny, and such a result is made NaN. Both are then repaired.
class Regrouping {
public:
  /// The terms are products of `all` the factors.
  Regrouping(FoldingBuilder &builder, const Factors &factors, FactorSet all)
      : builder(builder), factors(factors), all(all), type(factors.reduce.getType(0)) {}

  /// The product of `set`, from the factors as `copy` gives them.
  Value multiply(FactorSet set, function_ref<Value(Value)> copy);
  /// Says that the product of `set` is formed.
  void note(FactorSet set);
  /// Says that the product of `set` is summed before the other factors multiply it.
  void noteSum(FactorSet set);

  /// Gives the results' users what `prepare` makes of them times `scales`, and repairs that if need
  /// be. The reduction must still have the source's terms.
  void finish(FactorSet scales, function_ref<Value(Value)> prepare = {});

  bool needsRepair = false;
  /// Whether a dropped term has become a product of zero and what may be infinite.
  bool meetsZero = false;

private:
  /// Deepest first, which is the source's order if it has them in a chain.
  SmallVector<int64_t> sort(FactorSet set) const;
  Value apply(Value product, const Factor &factor, function_ref<Value(Value)> copy);
  Value exposeUnderflow(Value result);

  FoldingBuilder &builder;
  const Factors &factors;
  FactorSet all;
  Type type;
  /// Those that multiply a product which may have underflowed.
  FactorSet amplifiers = 0;
};

/// The reduction by `combiner` of what `buildTerm` makes of `value`, over those indices of `reduce`
/// that it uses. It gets a map of its own, which is read at the insertion point.
Value reduceApart(FoldingBuilder &builder, ReduceOp reduce, Combiner combiner, ValueRange values,
                  function_ref<Value(ValueRange)> buildTerm);

/// Copies a value of a reduction that doesn't depend on its indices to outside it.
Value cloneOutside(FoldingBuilder &builder, Value value);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_REGROUPING_H
