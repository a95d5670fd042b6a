// A module's text as it is shown to a person.

#ifndef ISAAC_COMPILER_READABLETEXT_H
#define ISAAC_COMPILER_READABLETEXT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::isaac {

/// Has each constant once, aliases for layouts, and names for tensors and for the threads' indices.
/// The module loses its locations, and its spare constants.
std::string printReadably(ModuleOp module);

} // namespace mlir::isaac

#endif // ISAAC_COMPILER_READABLETEXT_H
