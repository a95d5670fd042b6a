// Stages the box around a tile's subscripts by TMA, from which each thread picks its elements.

#ifndef ISAAC_TRANSFORMS_LAUNCH_GATHERS_H
#define ISAAC_TRANSFORMS_LAUNCH_GATHERS_H

#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

/// Gives the users of those `reads` that are `Gather`s their elements from such boxes, and returns
/// the others. So a word of packed weights is fetched once, and a scale once for its group. The
/// reads behind a table's subscripts are taken too. Reads of neighbouring bytes, as of a block's
/// scales and its codes, share one box.
SmallVector<ReadOp> stageGathers(TileBuilder &builder, ArrayRef<ReadOp> reads,
                                 function_ref<void(const Access &)> onStaged);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_GATHERS_H
