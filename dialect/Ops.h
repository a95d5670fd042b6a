// The ops of a kernel in index notation.

#ifndef ISAAC_DIALECT_OPS_H
#define ISAAC_DIALECT_OPS_H

#include "dialect/Types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::isaac {
/// Adds the extents, and a block with an index for each.
void buildScope(OpBuilder &builder, OperationState &state, ValueRange extents);
LogicalResult verifyIndexScope(Operation *op);
} // namespace mlir::isaac

#include "dialect/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "dialect/Ops.h.inc"

namespace mlir::isaac {

/// The extents of a buffer or of a map's result.
OperandRange getArrayExtents(Value array);

/// The extent that `index` ranges over, or null if it isn't an index of an `IndexScope`.
Value getIndexExtent(Value index);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_OPS_H
