#include "Transforms/Gradient/Derivatives.h"

#include "Transforms/Gradient/Product.h"

#include <cmath>
#include <numbers>

namespace mlir::isaac::gradient {
namespace {

using enum Function;
using namespace std::numbers;

/// Lets the rules be written as arithmetic.
struct Formula {
  Algebra &algebra;
  Term term;

  Formula number(double value) const {
    bool isWhole = value == std::floor(value) && std::abs(value) < 1e6;
    return {algebra, isWhole ? algebra.integer(static_cast<int64_t>(value)) : algebra.real(value)};
  }
  Formula of(Function function) const { return {algebra, algebra.apply(function, term)}; }
  Formula with(Function function, Formula other) const {
    return {algebra, algebra.apply(function, {term, other.term})};
  }
  Formula with(Function function, double other) const { return with(function, number(other)); }
  Formula choose(Formula a, Formula b) const {
    return {algebra, algebra.where(term, a.term, b.term)};
  }
  Formula realPart() const { return term->complexWhen == 0 ? *this : of(Real); }

  Formula operator-() const { return *this * -1; }
  Formula operator+(Formula other) const { return with(Add, other); }
  Formula operator*(Formula other) const { return {algebra, multiply(algebra, term, other.term)}; }
  Formula operator/(Formula other) const { return {algebra, divide(algebra, term, other.term)}; }
  Formula operator*(double other) const { return *this * number(other); }
  friend Formula operator+(double a, Formula b) { return b.number(a).with(Add, b); }
  friend Formula operator-(double a, Formula b) { return b.number(a).with(Sub, b); }
  friend Formula operator/(double a, Formula b) { return b.number(a) / b; }
};

Formula differentiatePower(Formula base, Formula exponent) {
  if (!exponent.term->isLiteral())
    return exponent.with(Eq, 0).choose(base.number(0),
                                       exponent * base.with(Pow, exponent.with(Sub, 1)));
  double power = exponent.term->real;
  if (power == 1)
    return exponent;
  return (power == 2 ? base : base.with(Pow, power - 1)) * power;
}

/// The derivative of a holomorphic or real `y = function(x, other)`, or `function(other, x)`.
Formula differentiate(Function function, bool isFirst, Formula x, Formula other, Formula y) {
  switch (function) {
  case Sub:
    return x.number(isFirst ? 1 : -1);
  case Neg:
    return x.number(-1);
  case Mul:
    return other;
  case Div:
    return isFirst ? 1 / other : -(y / x);
  case Mod:
    return isFirst ? x.number(1) : -other.with(FloorDiv, x);
  case Pow:
    return isFirst ? differentiatePower(x, other)
                   : other.with(Eq, 0).choose(x.number(0), y * other.of(Log));
  case Atan2:
    return (isFirst ? other : -other) / (x * x + other * other);
  case Sqrt:
    return 0.5 / y;
  case Rsqrt:
    return y / x * -0.5;
  case Exp:
  case Expm1:
    return x.of(Exp);
  case Exp2:
    return x.of(Exp2) * ln2;
  case Log:
    return 1 / x;
  case Log2:
    return log2e / x;
  case Log1p:
    return 1 / (1 + x);
  case Sin:
    return x.of(Cos);
  case Cos:
    return -x.of(Sin);
  case Tan:
    return 1 + y.with(Pow, 2);
  case Asin:
    return ((1 - x) * (1 + x)).of(Rsqrt);
  case Acos:
    return -((1 - x) * (1 + x)).of(Rsqrt);
  case Atan:
    return 1 / (1 + x * x);
  case Sinh:
    return x.of(Cosh);
  case Cosh:
    return x.of(Sinh);
  case Tanh:
    return 1 - y.with(Pow, 2);
  case Erf:
    return (-(x * x)).of(Exp) * (2 * inv_sqrtpi);
  case Sigmoid:
    return y * (1 - y);
  case Gelu:
    return (1 + (x * (1 / sqrt2)).of(Erf)) * 0.5 +
           x * (x * x * -0.5).of(Exp) * (inv_sqrtpi / sqrt2);
  case Silu:
    return x.of(Sigmoid) * (1 + x * (1 - x.of(Sigmoid)));
  default:
    return x.number(1);
  }
}

} // namespace

bool isDifferentiable(Term term, unsigned operand) {
  if (term->domain != Domain::Float || term->operands[operand]->domain != Domain::Float)
    return false;
  if (term->is(Pow) && term->operands[1]->isLiteral(0))
    return false;
  if (term->is(Imag))
    return term->operands[0]->complexWhen != 0;
  if (term->kind == Node::Kind::Apply)
    return !llvm::is_contained({FloorDiv, Floor, Ceil, Round, Random}, term->function);
  return term->kind == Node::Kind::Cast || term->isReduce();
}

Term pullBack(Algebra &algebra, Term term, Term result, unsigned operand, Term gradient) {
  Formula g{algebra, gradient}, y{algebra, result}, x{algebra, term->operands[operand]};
  Formula other{algebra, term->operands[term->operands.size() - 1 - operand]}, zero = g.number(0);
  if (term->kind == Node::Kind::Cast) {
    bool mayDropImaginary = (x.term->complexWhen & ~term->complexWhen) != 0 &&
                            gradient->complexWhen != 0 && (term->complexWhen & alwaysComplex) == 0;
    if (!mayDropImaginary)
      return gradient;
    return term->complexWhen == 0 ? g.realPart().term : algebra.cast(term->type, gradient);
  }
  switch (term->function) {
  case Real:
    return g.realPart().term;
  case Imag:
    return zero.with(Complex, g.realPart()).term;
  case Conj:
    return conjugate(algebra, gradient);
  case Complex:
    return (operand == 0 ? g.realPart() : g.of(Imag)).term;
  case Abs:
    if (x.term->complexWhen != 0)
      return x.with(Eq, 0).choose(zero, g.realPart() * (x / y)).term;
    return x.with(Gt, 0).choose(g, x.with(Lt, 0).choose(-g, zero)).term;
  case Relu:
    return (result == term ? x : y).with(Le, 0).choose(zero, g).term;
  case Max:
  case Min:
    return x.with(term->is(Max) ? Lt : Gt, other)
        .choose(zero, x.with(Eq, other).choose(g * 0.5, g))
        .term;
  default:
    Term slope = differentiate(term->function, operand == 0, x, other, y).term;
    return slope->isLiteral(1) ? gradient : multiply(algebra, gradient, conjugate(algebra, slope));
  }
}

} // namespace mlir::isaac::gradient
