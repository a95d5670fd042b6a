// The ops of a kernel whose types and extents are not yet known.

#ifndef ISAAC_DIALECT_GENERICOPS_H
#define ISAAC_DIALECT_GENERICOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"

#include "dialect/GenericEnums.h.inc"
#define GET_OP_CLASSES
#include "dialect/GenericOps.h.inc"

namespace mlir::isaac {

unsigned getArity(Function function);

/// The function that the source calls by `name`. Operators have no names.
std::optional<Function> findFunction(StringRef name);

inline bool isComparison(Function function) {
  return function >= Function::Lt && function <= Function::Ne;
}

inline bool takesRank(Reduction kind) {
  return kind == Reduction::Top || kind == Reduction::ArgTop;
}

/// Whether `name` is a float format that has bits but is no element type.
inline bool isPackedFormat(StringRef name) { return name == "f4e2m1" || name == "f8e8m0"; }

/// A type's name may be `wide(T)`, the computing type of `T`. This gives the `T`, or else `name`.
inline StringRef stripWide(StringRef name) {
  return name.consume_front("wide(") ? name.drop_back(name.ends_with(")") ? 1 : 0) : name;
}

/// Whether `op` is a `define` or a `scatter`.
inline bool isStatement(Operation *op) {
  return isa_and_nonnull<GenericDefineOp, GenericScatterOp>(op);
}
/// The parameter that `op` assigns, if it is a statement that does.
Value getStatementTarget(Operation *op);

/// Whether `value` is a tensor parameter or a statement's result.
bool isTensor(Value value);
StringRef getTensorName(Value tensor);
OperandRange getTensorExtents(Value tensor);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_GENERICOPS_H
