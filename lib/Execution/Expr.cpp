#include "Execution/Expr.h"

#include "isaac/Error.h"

#include <algorithm>

using namespace isaac;
using Kind = Expr::Kind;

Expr Expr::binary(Kind kind, Expr lhs, Expr rhs) {
  Expr result{kind, 0, {}};
  result.operands.push_back(std::move(lhs));
  result.operands.push_back(std::move(rhs));
  return result;
}

Expr Expr::logicalNot(Expr operand) { return {Kind::Not, 0, {std::move(operand)}}; }

Expr Expr::select(Expr condition, Expr ifTrue, Expr ifFalse) {
  return {Kind::Select, 0, {std::move(condition), std::move(ifTrue), std::move(ifFalse)}};
}

Expr isaac::operator+(Expr lhs, Expr rhs) {
  return Expr::binary(Kind::Add, std::move(lhs), std::move(rhs));
}
Expr isaac::operator-(Expr lhs, Expr rhs) {
  return Expr::binary(Kind::Sub, std::move(lhs), std::move(rhs));
}
Expr isaac::operator*(Expr lhs, Expr rhs) {
  return Expr::binary(Kind::Mul, std::move(lhs), std::move(rhs));
}

bool Expr::uses(unsigned symbol) const {
  if (isSymbol())
    return value == symbol;
  return std::ranges::any_of(operands, [&](const Expr &operand) { return operand.uses(symbol); });
}

static void refuseOverflow(bool overflowed) {
  if (overflowed)
    throw ArgumentError("an extent overflows 64 bits");
}

static int64_t divide(Kind kind, int64_t lhs, int64_t rhs) {
  if (rhs == 0)
    throw ArgumentError("an extent divides by zero");
  if (rhs == -1) {
    refuseOverflow(kind == Kind::FloorDiv && lhs == INT64_MIN);
    return kind == Kind::FloorDiv ? -lhs : 0;
  }
  int64_t remainder = lhs % rhs;
  bool roundedUp = remainder != 0 && (remainder < 0) != (rhs < 0);
  if (kind == Kind::FloorDiv)
    return (lhs / rhs) - (roundedUp ? 1 : 0);
  return roundedUp ? remainder + rhs : remainder;
}

static int64_t shift(Kind kind, int64_t lhs, int64_t rhs) {
  if (rhs < 0)
    throw ArgumentError("an extent shifts by a negative count");
  int64_t count = std::min<int64_t>(rhs, 63);
  if (kind == Kind::ShiftRight)
    return lhs >> count;
  int64_t result = lhs << count;
  refuseOverflow(result >> count != lhs || (rhs > count && lhs != 0));
  return result;
}

static int64_t applyBinary(Kind kind, int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  switch (kind) {
  case Kind::Add:
    refuseOverflow(__builtin_add_overflow(lhs, rhs, &result));
    return result;
  case Kind::Sub:
    refuseOverflow(__builtin_sub_overflow(lhs, rhs, &result));
    return result;
  case Kind::Mul:
    refuseOverflow(__builtin_mul_overflow(lhs, rhs, &result));
    return result;
  case Kind::FloorDiv:
  case Kind::Mod:
    return divide(kind, lhs, rhs);
  case Kind::Min:
    return std::min(lhs, rhs);
  case Kind::Max:
    return std::max(lhs, rhs);
  case Kind::BitAnd:
    return lhs & rhs;
  case Kind::BitOr:
    return lhs | rhs;
  case Kind::BitXor:
    return lhs ^ rhs;
  case Kind::ShiftLeft:
  case Kind::ShiftRight:
    return shift(kind, lhs, rhs);
  case Kind::Equal:
    return lhs == rhs;
  case Kind::NotEqual:
    return lhs != rhs;
  case Kind::Less:
    return lhs < rhs;
  case Kind::LessEqual:
    return lhs <= rhs;
  case Kind::Greater:
    return lhs > rhs;
  case Kind::GreaterEqual:
    return lhs >= rhs;
  default:
    throw Error("an expression has an unknown operator");
  }
}

int64_t Expr::evaluate(std::span<const int64_t> symbols) const {
  auto operand = [&](size_t index) { return operands[index].evaluate(symbols); };
  switch (kind) {
  case Kind::Constant:
    return value;
  case Kind::Symbol:
    if (static_cast<size_t>(value) >= symbols.size())
      throw Error("an expression uses the unknown symbol " + str());
    return symbols[value];
  case Kind::And:
    return operand(0) && operand(1);
  case Kind::Or:
    return operand(0) || operand(1);
  case Kind::Not:
    return !operand(0);
  case Kind::Select:
    return operand(operand(0) ? 1 : 2);
  default:
    return applyBinary(kind, operand(0), operand(1));
  }
}

namespace {
struct Syntax {
  std::string_view spelling;
  int precedence;
};
} // namespace

constexpr int comparisonPrecedence = 4;
constexpr int callPrecedence = 11;

static Syntax syntaxOf(Kind kind) {
  switch (kind) {
  case Kind::Or:
    return {"or", 1};
  case Kind::And:
    return {"and", 2};
  case Kind::Not:
    return {"not", 3};
  case Kind::Equal:
    return {"==", comparisonPrecedence};
  case Kind::NotEqual:
    return {"!=", comparisonPrecedence};
  case Kind::Less:
    return {"<", comparisonPrecedence};
  case Kind::LessEqual:
    return {"<=", comparisonPrecedence};
  case Kind::Greater:
    return {">", comparisonPrecedence};
  case Kind::GreaterEqual:
    return {">=", comparisonPrecedence};
  case Kind::BitOr:
    return {"|", 5};
  case Kind::BitXor:
    return {"^", 6};
  case Kind::BitAnd:
    return {"&", 7};
  case Kind::ShiftLeft:
    return {"<<", 8};
  case Kind::ShiftRight:
    return {">>", 8};
  case Kind::Add:
    return {"+", 9};
  case Kind::Sub:
    return {"-", 9};
  case Kind::Mul:
    return {"*", 10};
  case Kind::FloorDiv:
    return {"//", 10};
  case Kind::Mod:
    return {"%", 10};
  case Kind::Min:
    return {"min", callPrecedence};
  case Kind::Max:
    return {"max", callPrecedence};
  case Kind::Select:
    return {"where", callPrecedence};
  default:
    return {"", callPrecedence};
  }
}

std::string Expr::str(std::span<const std::string> names) const {
  if (isConstant())
    return std::to_string(value);
  if (isSymbol())
    return static_cast<size_t>(value) < names.size() ? names[value] : "s" + std::to_string(value);

  auto operand = [&](size_t index, int weakestBare) {
    std::string text = operands[index].str(names);
    return syntaxOf(operands[index].kind).precedence < weakestBare ? "(" + text + ")" : text;
  };
  auto [spelling, precedence] = syntaxOf(kind);
  std::string text(spelling);
  if (precedence == callPrecedence) {
    for (size_t i = 0; i < operands.size(); ++i)
      text += (i == 0 ? "(" : ", ") + operand(i, 0);
    return text + ")";
  }
  if (kind == Kind::Not)
    return text + " " + operand(0, precedence);
  // Comparisons chain, so one that is the left operand of another needs brackets too.
  int left = precedence == comparisonPrecedence ? precedence + 1 : precedence;
  return operand(0, left) + " " + text + " " + operand(1, precedence + 1);
}
