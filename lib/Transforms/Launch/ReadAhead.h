// Loads a product's block scales one step before they are needed.

#ifndef ISAAC_TRANSFORMS_LAUNCH_READAHEAD_H
#define ISAAC_TRANSFORMS_LAUNCH_READAHEAD_H

#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

/// The assembler uses a load as early as it can, so one in its own step would hold up the products.
void readScalesAhead(GridOp grid);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_READAHEAD_H
