// What the frontend notes on a generic kernel.
#ifndef ISAAC_FRONTEND_ATTRIBUTES_H
#define ISAAC_FRONTEND_ATTRIBUTES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::isaac {

/// The attribute of a kernel that lists those inlined into it. A stock one is `file:name`.
inline constexpr StringLiteral callsAttributeName = "calls";
/// The attribute of a kernel that gives some type variables a default: `T`, `f32` or `wide(T)`.
inline constexpr StringLiteral typeDefaultsAttributeName = "type_defaults";

} // namespace mlir::isaac

#endif // ISAAC_FRONTEND_ATTRIBUTES_H
