// What the files that define the groups of ops share.

#ifndef ISAAC_DIALECT_DEFINITIONS_H
#define ISAAC_DIALECT_DEFINITIONS_H

#include "mlir/IR/Dialect.h"

namespace mlir::isaac {

template <typename... Ops>
void registerOps(Dialect &dialect) {
  (RegisteredOperationName::insert<Ops>(dialect), ...);
}

void registerCallOps(Dialect &dialect);
void registerIndexedOps(Dialect &dialect);
void registerLaneOps(Dialect &dialect);
void registerPartialOps(Dialect &dialect);

/// Checks that the block of `scope` ends in an `isaac.yield` of these types.
LogicalResult verifyYield(Operation *scope, TypeRange expected);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_DEFINITIONS_H
