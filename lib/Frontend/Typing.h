// The language's rules for the type in which each value is computed.

#ifndef ISAAC_FRONTEND_TYPING_H
#define ISAAC_FRONTEND_TYPING_H

#include "Execution/Signature.h"
#include "Frontend/Literals.h"
#include "llvm/ADT/StringMap.h"

#include <map>

namespace mlir::isaac {

using ::isaac::ElementType;

using ::isaac::getComputingType;

/// `f32` for `c64` and `f64` for `c128`. A real type is its own.
ElementType getRealType(ElementType type);

/// The type of the number that `from_bits` gives in a format that is no element type.
constexpr ElementType unpackedType = ElementType::F32;

/// The name of the type that a parameter is declared with, or that a `let` ends in a cast to. It is
/// empty for any other `let`.
StringRef getDeclaredType(Value tensor);

/// The name of the computing type of the type that is named `name`.
std::string spellWide(StringRef name);

class Typing {
public:
  /// What depends on a type variable that `bindings` lacks is neither typed nor checked.
  explicit Typing(GenericKernelOp kernel, const std::map<std::string, ElementType> &bindings = {});

  /// Types every value, and reports the first fault.
  LogicalResult infer();

  // The rest needs every type variable bound, and `infer` to have passed.

  /// A value's computing type, or the type in which a tensor holds its elements.
  ElementType getType(Value value) const { return types.at(value); }
  /// The type that the operands of a function, or the terms of a reduction or a scatter, are
  /// converted to.
  ElementType getOperandType(Operation *op) const { return operandTypes.at(op); }
  /// An element type, or what a type variable is bound to.
  std::optional<ElementType> resolve(StringRef name) const;
  std::optional<Scalar> getLiteral(Value value) { return literals.fold(value); }

private:
  LogicalResult inferOp(Operation *op);
  LogicalResult inferApply(GenericApplyOp apply);
  LogicalResult inferReduce(GenericReduceOp reduce);
  LogicalResult inferStatement(Operation *statement, Value element);
  LogicalResult inferBind(GenericBindOp bind);
  LogicalResult inferBits(Operation *op, StringRef format);

  /// The type that `operands` meet in.
  ElementType join(ValueRange operands);
  ElementType toFloat(ElementType type) const;
  bool isNumberLiteral(Value value);
  LogicalResult checkCondition(Operation *op, Value condition, const Twine &what);
  LogicalResult checkInteger(Operation *op, Value value, const Twine &what);
  LogicalResult checkSubscripts(Operation *op, Value tensor, ValueRange subscripts);
  LogicalResult checkLiteralsFit(Operation *op, ValueRange operands, ElementType type);

  GenericKernelOp kernel;
  /// The type variables, and the names that calls bring. A type that isn't known is null.
  llvm::StringMap<std::optional<ElementType>> variables;
  bool isGeneric = false;
  /// What integers become where a float is needed.
  ElementType defaultFloat = ElementType::F32;
  LiteralFolder literals;
  DenseMap<Value, ElementType> types;
  DenseMap<Operation *, ElementType> operandTypes;
};

} // namespace mlir::isaac

#endif // ISAAC_FRONTEND_TYPING_H
