// Resolves the names of a syntax tree, inlines its functions and calls, and emits generic IR.

#ifndef ISAAC_FRONTEND_IMPORTER_H
#define ISAAC_FRONTEND_IMPORTER_H

#include "Frontend/Syntax.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::isaac::frontend {

/// Adds the kernels of `syntax` to `module`, and reports the first fault.
LogicalResult importFile(const SourceFile &file, const FileSyntax &syntax, ModuleOp module);

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_IMPORTER_H
