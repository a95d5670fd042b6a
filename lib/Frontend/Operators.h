// How the source spells its binary operators, and how tightly they bind.

#ifndef ISAAC_FRONTEND_OPERATORS_H
#define ISAAC_FRONTEND_OPERATORS_H

#include "dialect/GenericOps.h"

#include <array>

namespace mlir::isaac::frontend {

/// Python's, loosest first.
enum class Precedence : uint8_t {
  Or,
  And,
  Not,
  Comparison,
  BitOr,
  BitXor,
  BitAnd,
  Shift,
  Sum,
  Product,
  Sign,
  Power
};

struct BinaryOperator {
  llvm::StringLiteral spelling;
  Function function;
  Precedence precedence;
};

inline constexpr std::array<BinaryOperator, 20> binaryOperators = {{
    {"or", Function::Or, Precedence::Or},         {"and", Function::And, Precedence::And},
    {"<", Function::Lt, Precedence::Comparison},  {"<=", Function::Le, Precedence::Comparison},
    {">", Function::Gt, Precedence::Comparison},  {">=", Function::Ge, Precedence::Comparison},
    {"==", Function::Eq, Precedence::Comparison}, {"!=", Function::Ne, Precedence::Comparison},
    {"|", Function::BitOr, Precedence::BitOr},    {"^", Function::BitXor, Precedence::BitXor},
    {"&", Function::BitAnd, Precedence::BitAnd},  {"<<", Function::Shl, Precedence::Shift},
    {">>", Function::Shr, Precedence::Shift},     {"+", Function::Add, Precedence::Sum},
    {"-", Function::Sub, Precedence::Sum},        {"*", Function::Mul, Precedence::Product},
    {"/", Function::Div, Precedence::Product},    {"//", Function::FloorDiv, Precedence::Product},
    {"%", Function::Mod, Precedence::Product},    {"**", Function::Pow, Precedence::Power},
}};

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_OPERATORS_H
