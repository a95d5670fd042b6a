// Views that let the tensor cores and TMA serve a product whose matrix must be decoded.

#ifndef ISAAC_TRANSFORMS_PROGRAM_DECODEDPRODUCTS_H
#define ISAAC_TRANSFORMS_PROGRAM_DECODEDPRODUCTS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Whether `reduce` sums floats that it makes of integers, which differ from result to result.
bool decodesMatrix(ReduceOp reduce);

/// Makes the vector of such a raised product the one row of a matrix, by a new index of the launch.
void addVectorRow(LaunchOp launch);

/// Reads the blocks of such a matrix as one long row, where their size is no stride that TMA takes.
void joinOddBlocks(LaunchOp launch);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_DECODEDPRODUCTS_H
