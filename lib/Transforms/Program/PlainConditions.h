// One spelling for the conditions in a reduction.

#ifndef ISAAC_TRANSFORMS_PROGRAM_PLAINCONDITIONS_H
#define ISAAC_TRANSFORMS_PROGRAM_PLAINCONDITIONS_H

#include "Transforms/Builders/FoldingBuilder.h"

namespace mlir::isaac {

/// That `condition` has the given `outcome`, as a conjunction with no negation around it or its
/// comparisons. Where `reduce` has one index, a comparison of its `abs`, `min`, `max` or quotient
/// becomes bounds on the index itself. A condition that is already plain comes back as it is.
Value buildPlainCondition(FoldingBuilder &builder, ReduceOp reduce, Value condition, bool outcome);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_PLAINCONDITIONS_H
