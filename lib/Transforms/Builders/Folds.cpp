#include "Transforms/Builders/Folds.h"

namespace mlir::isaac {

std::pair<Value, Value> buildKeptRange(FoldingBuilder &builder, ReduceOp reduce,
                                       function_ref<Value(const IndexBound &)> buildForm) {
  Value extent = reduce.getExtents()[0], first = builder.index(0), end = extent;
  for (const IndexBound &bound : getFilterBounds(builder.analysis, reduce))
    if (Value limit = buildForm(bound)) {
      limit = builder.max(builder.min(limit, extent), builder.index(-bound.slack));
      limit = builder.add(limit, bound.slack);
      if (bound.isUpper)
        end = builder.min(end, limit);
      else
        first = builder.max(first, limit);
    }
  return {first, end};
}

std::pair<Value, Value> cloneKeptRange(FoldingBuilder &builder, Cloner &cloner, ReduceOp reduce) {
  return buildKeptRange(builder, reduce, [&](const IndexBound &bound) {
    LinearForm form{{}, bound.form.constant};
    for (auto [atom, factor] : bound.form.terms)
      form.add(builder.form(cloner.clone(atom)), factor);
    return builder.materialize(form);
  });
}

Value buildWeight(FoldingBuilder &builder, FloatAttr rate, Value exponent, Value top,
                  function_ref<Value(double)> buildNumber) {
  Value power = builder.make<arith::MulFOp>(builder.make<arith::SubFOp>(exponent, top),
                                            buildNumber(rate.getValueAsDouble()));
  return builder.make<BuiltinOp>(power.getType(), Builtin::Exp2Flushed, power);
}

} // namespace mlir::isaac
