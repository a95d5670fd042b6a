// From source text to generic kernels, and what a caller needs to know of those.

#ifndef ISAAC_FRONTEND_FRONTEND_H
#define ISAAC_FRONTEND_FRONTEND_H

#include "Execution/Signature.h"
#include "Frontend/Attributes.h"
#include "dialect/GenericOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::isaac {

/// A module with one `isaac.generic.kernel` for each kernel of `source`. At the first fault it
/// emits a diagnostic and returns null.
OwningOpRef<ModuleOp> importSource(StringRef source, StringRef fileName, MLIRContext &context);

/// Fails if an extent, a requirement or a default is not something that the host can work out.
/// That never happens to a kernel from `importSource`.
FailureOr<::isaac::Signature> readSignature(GenericKernelOp kernel);

/// `file:line:column: error: message`, then that line of `source` and a caret, then any notes.
std::string renderDiagnostic(const Diagnostic &diagnostic, StringRef source);

} // namespace mlir::isaac

#endif // ISAAC_FRONTEND_FRONTEND_H
