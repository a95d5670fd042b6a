// The isaac dialect, with its enums and the types of arrays.

#ifndef ISAAC_DIALECT_TYPES_H
#define ISAAC_DIALECT_TYPES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "dialect/Dialect.h.inc"
#include "dialect/Enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Types.h.inc"

namespace mlir::isaac {

/// `element` if `like` is a scalar, else a tile of it with the shape and layout of `like`.
inline Type withElementType(Type like, Type element) {
  auto tile = dyn_cast<RankedTensorType>(like);
  return tile ? tile.clone(element) : element;
}

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_TYPES_H
