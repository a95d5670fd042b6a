// What a scalar or a tile is, judged by the ops that give it.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_SCALARS_H
#define ISAAC_TRANSFORMS_ANALYSIS_SCALARS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Whether `value` is an integer zero or a positive float zero, or a tile of one.
bool isZero(Value value);

/// Whether `value` is the result of rounding to tf32.
bool isTf32(Value value);

/// Whether `op` is an arithmetic op that may give an approximate result.
bool isApproximate(Operation *op);

/// What `value` is a conversion of, or itself. Zero converts to zero.
Value stripConversions(Value value);

/// The read that a product's operand is, apart from rounding to tf32, which TMA can do too.
ReadOp getPlainRead(Value operand);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_SCALARS_H
