#ifndef ISAAC_DIALECT_CONTAINS_H
#define ISAAC_DIALECT_CONTAINS_H

#include "mlir/IR/Operation.h"

namespace mlir::isaac {

/// Whether `root` is or holds an `OpT` that `matches`, which by default any does.
template <typename OpT>
bool containsOp(Operation *root, std::type_identity_t<function_ref<bool(OpT)>> matches = {}) {
  return root->walk([&](OpT op) { return WalkResult(failure(!matches || matches(op))); })
      .wasInterrupted();
}

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_CONTAINS_H
