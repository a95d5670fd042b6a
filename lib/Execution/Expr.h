#ifndef ISAAC_EXECUTION_EXPR_H
#define ISAAC_EXECUTION_EXPR_H

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace isaac {

/// An i64 expression over numbered symbols. Conditions are 0 or 1.
struct Expr {
  /// Stored files hold these numbers, so new kinds go at the end.
  enum class Kind : uint8_t {
    Constant,
    Symbol,
    Add,
    Sub,
    Mul,
    FloorDiv, ///< Rounds down, as Python's `//` does.
    Mod,      ///< Has the divisor's sign, as Python's `%` does.
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    And, ///< Evaluates its right side only if the left is true.
    Or,  ///< Evaluates its right side only if the left is false.
    Not,
    Select, ///< Evaluates only the chosen arm.
  };

  Kind kind = Kind::Constant;
  /// The constant, or the symbol's number.
  int64_t value = 0;
  std::vector<Expr> operands;

  static Expr constant(int64_t value) { return {Kind::Constant, value, {}}; }
  static Expr symbol(unsigned number) { return {Kind::Symbol, number, {}}; }
  static Expr binary(Kind kind, Expr lhs, Expr rhs);
  static Expr logicalNot(Expr operand);
  static Expr select(Expr condition, Expr ifTrue, Expr ifFalse);

  bool isConstant() const { return kind == Kind::Constant; }
  bool isSymbol() const { return kind == Kind::Symbol; }
  bool uses(unsigned symbol) const;

  /// Throws ArgumentError on overflow, division by zero or a negative shift. Doesn't allocate.
  int64_t evaluate(std::span<const int64_t> symbols) const;

  /// In the language's syntax. A symbol past the end of `names` prints as `s<number>`.
  std::string str(std::span<const std::string> names = {}) const;

  bool operator==(const Expr &) const = default;
};

Expr operator+(Expr lhs, Expr rhs);
Expr operator-(Expr lhs, Expr rhs);
Expr operator*(Expr lhs, Expr rhs);

/// A condition that a call must meet, and what to tell a caller who breaks it.
struct Check {
  Expr condition;
  std::string message;

  bool operator==(const Check &) const = default;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_EXPR_H
