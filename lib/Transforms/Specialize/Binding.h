// Checks that a problem fits a kernel's signature.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_BINDING_H
#define ISAAC_TRANSFORMS_SPECIALIZE_BINDING_H

#include "Execution/Problem.h"
#include "Execution/Signature.h"
#include "mlir/IR/Location.h"

namespace mlir::isaac {

/// What `problem` says of each of the signature's symbols, with the consts' defaults filled in.
/// Reports at `loc` a name that is missing or unknown, strides or a same view that can't be, and
/// any extent or requirement that the fixed symbols already break.
FailureOr<SmallVector<::isaac::Problem::Value>>
bindProblem(Location loc, const ::isaac::Signature &signature, const ::isaac::Problem &problem);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_BINDING_H
