// Sums again, from the source's terms, the results that a rewrite may have made NaN.

#ifndef ISAAC_TRANSFORMS_PROGRAM_REPAIR_H
#define ISAAC_TRANSFORMS_PROGRAM_REPAIR_H

#include "Transforms/Builders/FoldingBuilder.h"
#include "dialect/Ops.h"

namespace mlir::isaac {

/// For a rewrite that may turn a finite sum into one that isn't: such results are summed again from
/// the terms as they are now, and the others are what `finish` makes of them.
/// With `trustsInfinity`, the only fault can be a zero that met an infinity, which gives NaN.
void repairResults(FoldingBuilder &builder, ReduceOp reduce, function_ref<Value(Value)> finish = {},
                   bool trustsInfinity = false);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_REPAIR_H
