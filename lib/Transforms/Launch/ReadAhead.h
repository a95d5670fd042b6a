// Loads a product's block scales and gathered subscripts one step before they are needed.

#ifndef ISAAC_TRANSFORMS_LAUNCH_READAHEAD_H
#define ISAAC_TRANSFORMS_LAUNCH_READAHEAD_H

#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

/// The assembler uses a load as early as it can, so one in its own step would hold up the products.
void readScalesAhead(GridOp grid);

/// The same for the subscripts of the rows that copiers gather. Gives the registers that this
/// takes.
int64_t readSubscriptsAhead(WarpsOp producers);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_READAHEAD_H
