// How to call a kernel that came as specialised IR, and so has no declaration.
#ifndef ISAAC_COMPILER_INTERFACE_H
#define ISAAC_COMPILER_INTERFACE_H

#include "Execution/Problem.h"
#include "Execution/Signature.h"
#include "dialect/Ops.h"

namespace mlir::isaac {

struct KernelInterface {
  ::isaac::Signature signature;
  /// What its code assumes of the arguments.
  ::isaac::Problem problem;
};

/// The parameters are those that the IR names, and a tensor has the shape of its first buffer. One
/// that is written before it is read is an output. The ops are renumbered to match.
FailureOr<KernelInterface> adoptInterface(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_COMPILER_INTERFACE_H
