// Errors that a result's rounding hides, and the faster forms of functions that they allow.

#ifndef ISAAC_TRANSFORMS_PROGRAM_ROUNDINGS_H
#define ISAAC_TRANSFORMS_PROGRAM_ROUNDINGS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// The unguarded reductions whose results reach memory only as floats of at most 8 significant
/// bits. A further sum before that rounding could cancel all but their error, so there is none.
DenseSet<Operation *> findCoarseReductions(KernelOp kernel);

/// Marks the functions whose values are only ever rounded to 16 bits. An 8-bit float has so few
/// values that exact results often lie halfway between two, so what reaches one stays exact.
/// `nsz` marks a `tanh` of which only the absolute error counts.
void markApproximations(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_ROUNDINGS_H
