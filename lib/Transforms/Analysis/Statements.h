// Which statement of the source an op comes from. Its location holds the name.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_STATEMENTS_H
#define ISAAC_TRANSFORMS_ANALYSIS_STATEMENTS_H

#include "mlir/IR/Operation.h"

namespace mlir::isaac {

/// For `root` and all the ops in it.
inline void setStatementName(Operation *root, StringAttr name) {
  root->walk([&](Operation *op) { op->setLoc(NameLoc::get(name, op->getLoc())); });
}

/// Empty if there is none.
inline StringRef getStatementName(Location location) {
  auto named = dyn_cast<NameLoc>(location);
  return named ? named.getName().getValue() : "";
}

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_STATEMENTS_H
