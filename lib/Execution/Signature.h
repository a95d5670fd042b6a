#ifndef ISAAC_EXECUTION_SIGNATURE_H
#define ISAAC_EXECUTION_SIGNATURE_H

#include "Execution/Expr.h"
#include "isaac/ElementType.h"
#include "isaac/Scalar.h"

#include <optional>
#include <string>
#include <vector>

namespace isaac {

/// The type of a value that is read from, or cast to, `stored`: `bool`, `i32` or wider.
constexpr ElementType getComputingType(ElementType stored) {
  if (stored == ElementType::Bool || bytesOf(stored) >= 4)
    return stored;
  return isInteger(stored) ? ElementType::I32 : ElementType::F32;
}

/// What the frontend knows of a kernel: enough to bind and check a call's arguments.
struct Signature {
  /// An extent or a const. `Expr::symbol(i)` is `symbols[i]`.
  struct Symbol {
    std::string name;
    bool isConst = false;
    /// Consts only.
    std::optional<int64_t> defaultValue;
    /// Consts only: the place in the source's parameter list, for calls by position.
    unsigned position = 0;

    bool operator==(const Symbol &) const = default;
  };

  struct Parameter {
    enum class Role : uint8_t { Input, InOut, Scalar, Output };

    std::string name;
    Role role = Role::Input;
    /// An index into `typeVariables`. Where it is absent, `type` holds.
    std::optional<unsigned> typeVariable;
    ElementType type = ElementType::F32;
    /// Tensors only. A dimension binds the one extent in it that has no value yet, or is checked.
    std::vector<Expr> shape;
    /// Scalars only.
    std::optional<Scalar> defaultValue;
    /// Outputs and inouts only: the inputs (indices into `parameters`) that are read only at the
    /// element being written, and so may be the very same view as this tensor.
    std::vector<unsigned> inPlaceInputs;

    bool isTensor() const { return role != Role::Scalar; }
    bool isWritten() const { return role == Role::InOut || role == Role::Output; }
    bool operator==(const Parameter &) const = default;
  };

  /// The value of a type variable that neither an argument nor a keyword binds.
  struct TypeDefault {
    unsigned variable = 0;
    /// An earlier variable. Where it is absent, `type` holds.
    std::optional<unsigned> source;
    ElementType type = ElementType::F32;
    /// Whether it is that one's computing type.
    bool isWide = false;

    bool operator==(const TypeDefault &) const = default;
  };

  std::string name;
  std::vector<Symbol> symbols;
  std::vector<std::string> typeVariables;
  /// Inputs, inouts and scalars in the source's order (consts are symbols), then the outputs.
  std::vector<Parameter> parameters;
  /// The `require` statements. Each message is the condition's source text, as in `K % 4 == 0`.
  std::vector<Check> requirements;
  /// In the order of their variables.
  std::vector<TypeDefault> typeDefaults;

  bool operator==(const Signature &) const = default;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_SIGNATURE_H
