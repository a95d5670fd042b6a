// What the other passes need to know of scatters, ranks, scans and ranges.

#ifndef ISAAC_TRANSFORMS_INDEXED_PRIMITIVES_H
#define ISAAC_TRANSFORMS_INDEXED_PRIMITIVES_H

#include "Target/Gpu.h"
#include "dialect/Ops.h"

#include <string>

namespace mlir::isaac {

/// Gives each rank a map of its own, makes keyed sums of the scatters that fill their tensors, and
/// solves the equalities in filters for the summed indices. The kernel must be normalized
/// afterwards.
void exposeIndexing(KernelOp kernel);

/// Follows a launch's entry in those of its later grids, before a number.
inline constexpr StringLiteral laterGridInfix = "_part";

/// The ways to go on from a normalized module, as passes. An empty one leaves it as it is.
SmallVector<std::string> proposeIndexing(ModuleOp module);

/// Turns the launches of distinct scatters into launches over their points.
LogicalResult writePoints(KernelOp kernel);

struct PrimitiveCost {
  double microseconds, bytes;
};

/// For a launch that holds a primitive, with all the grids that it becomes.
PrimitiveCost predictPrimitive(LaunchOp launch, const ::isaac::Gpu &gpu);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_PRIMITIVES_H
