// The conditions under which a reduction's terms count, and what they leave of its index.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_FILTER_H
#define ISAAC_TRANSFORMS_ANALYSIS_FILTER_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// The condition without which every term of `reduce` is the identity, or null.
Value getFilter(ReduceOp reduce);

/// With `isUpper` an index is below `form + slack`, and else at least that. The two are apart
/// because a bound that is read from memory may be any `i64`.
struct IndexBound {
  LinearForm form;
  int64_t slack = 0;
  bool isUpper = false;
};

/// What the conjuncts of `mask` say of `index`.
SmallVector<IndexBound> getIndexBounds(IndexAnalysis &analysis, Value mask, Value index);
/// What the filter of a reduction says of its one index, or that of a product of its first.
SmallVector<IndexBound> getFilterBounds(IndexAnalysis &analysis, ReduceOp reduce);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_FILTER_H
