// Operators and functions of complex numbers, as arithmetic on their parts.
#include "Transforms/Specialize/Numbers.h"

#include <limits>
#include <numbers>

namespace mlir::isaac {
namespace {

using enum Function;

/// A real operand has no imaginary part rather than a zero one, since `inf * 0` would be NaN.
class ComplexBuilder {
public:
  explicit ComplexBuilder(KernelBuilder &builder) : builder(builder) {}

  Parts apply(Function function, const Parts &z, const Parts &w) {
    Value a = z.front(), b = imaginary(z);
    switch (function) {
    case Add:
    case Sub:
      return {real(function, a, w[0]), addImaginary(function, z, w)};
    case Mul:
      return multiply(z, w);
    case Div:
      return divide(z, w);
    case Pow:
      return power(z, w);
    case Eq:
      return {builder.both(real(Eq, a, w[0]), real(Eq, b, imaginary(w)))};
    case Ne:
      return {builder.either(real(Ne, a, w[0]), real(Ne, b, imaginary(w)))};
    case IsNan:
      return {builder.either(real(IsNan, a), real(IsNan, b))};
    case Neg:
    case Round:
    case Tf32:
      return {real(function, a), real(function, b)};
    case Real:
      return {a};
    case Imag:
      return {b};
    case Conj:
      return {a, real(Neg, b)};
    case Abs:
      return {magnitude(a, b)};
    case Sqrt:
      return squareRoot(a, b);
    case Rsqrt:
      return divide({builder.number(a, 1)}, squareRoot(a, b));
    case Sigmoid:
      return sigmoid(a, b);
    case Silu:
      return multiply(z, sigmoid(a, b));
    case Asin:
    case Acos:
      return inverseSine(function, a, b);
    case Atan:
      return inverseTangent(a, b);
    default:
      return transcendental(function, a, b);
    }
  }

private:
  template <typename... Values>
  Value real(Function function, Values... operands) {
    return buildReal(builder, function, {operands...});
  }

  Value imaginary(const Parts &z) { return z.size() == 2 ? z[1] : builder.number(z[0], 0); }
  Value isZero(Value x) { return real(Eq, x, builder.number(x, 0)); }
  Value plus(Value x, double number) { return real(Add, x, builder.number(x, number)); }
  Value times(Value x, double number) { return real(Mul, x, builder.number(x, number)); }
  Value square(Value x) { return real(Mul, x, x); }
  Value withSignOf(Value x, Value sign) { return builder.make<math::CopySignOp>(x, sign); }

  Value addImaginary(Function function, const Parts &z, const Parts &w) {
    if (w.size() == 1)
      return z[1];
    if (z.size() == 1)
      return function == Add ? w[1] : real(Neg, w[1]);
    return real(function, z[1], w[1]);
  }

  Parts multiply(const Parts &z, const Parts &w) {
    if (z.size() == 1 || w.size() == 1)
      return {real(Mul, z[0], w[0]), real(Mul, z.back(), w.back())};
    return {real(Sub, real(Mul, z[0], w[0]), real(Mul, z[1], w[1])),
            real(Add, real(Mul, z[0], w[1]), real(Mul, z[1], w[0]))};
  }

  /// The divisor is scaled to about 1, so that its square can neither overflow nor underflow.
  Parts divide(const Parts &z, const Parts &w) {
    if (w.size() == 1)
      return {real(Div, z[0], w[0]), real(Div, z[1], w[0])};
    Value scale = real(Max, real(Abs, w[0]), real(Abs, w[1]));
    Parts conjugate = divide({w[0], real(Neg, w[1])}, {scale});
    return divide(multiply(z, conjugate), {multiply(w, conjugate)[0]});
  }

  Parts power(const Parts &z, const Parts &w) {
    std::optional<int64_t> exponent = w.size() == 1 ? matchWholeFloat(w[0], 64) : std::nullopt;
    if (!exponent)
      return apply(Exp, multiply(w, apply(Log, z, z)), w);
    Value one = builder.number(w[0], 1);
    if (*exponent == 0)
      return {one, builder.number(one, 0)};
    Parts product = raise(z, std::abs(*exponent),
                          [&](const Parts &x, const Parts &y) { return multiply(x, y); });
    return *exponent > 0 ? product : divide({one}, product);
  }

  Value magnitude(Value a, Value b) {
    Value absA = real(Abs, a), absB = real(Abs, b);
    Value larger = real(Max, absA, absB);
    Value ratio = real(Div, real(Min, absA, absB), larger);
    Value stretch = real(Sqrt, real(Add, real(Mul, ratio, ratio), builder.number(a, 1)));
    Value infinity = builder.number(a, std::numeric_limits<double>::infinity());
    Value isInfinite = builder.either(real(Eq, absA, infinity), real(Eq, absB, infinity));
    Value finite = builder.select(isZero(larger), larger, real(Mul, larger, stretch));
    return builder.select(isInfinite, infinity, finite);
  }

  /// Finds the larger part first, where nothing cancels, and the other one from it.
  Parts squareRoot(Value a, Value b) {
    Value half = builder.number(a, 0.5);
    Value large =
        real(Sqrt, real(Add, real(Mul, real(Abs, a), half), real(Mul, magnitude(a, b), half)));
    Value small =
        builder.select(isZero(large), large, real(Div, real(Abs, b), real(Add, large, large)));
    Value isLeft = real(Lt, a, builder.number(a, 0));
    return {builder.select(isLeft, small, large),
            withSignOf(builder.select(isLeft, large, small), b)};
  }

  /// The exponential is taken on the side where it can't overflow.
  Parts sigmoid(Value a, Value b) {
    Value isLeft = real(Lt, a, builder.number(a, 0));
    Parts small =
        transcendental(Exp, real(Neg, real(Abs, a)), builder.select(isLeft, b, real(Neg, b)));
    return divide({builder.select(isLeft, small[0], builder.number(a, 1)),
                   builder.select(isLeft, small[1], builder.number(a, 0))},
                  {plus(small[0], 1), small[1]});
  }

  /// Kahan's forms, from the roots of `1 - z` and `1 + z`, in which nothing cancels.
  Parts inverseSine(Function function, Value a, Value b) {
    Parts below = squareRoot(plus(real(Neg, a), 1), real(Neg, b)),
          above = squareRoot(plus(a, 1), b);
    Value sine = multiply(apply(Conj, below, below), above)[1], size = real(Abs, sine);
    Value ratio = real(Div, size, plus(magnitude(builder.number(a, 1), size), 1));
    Value height = withSignOf(real(Log1p, real(Mul, size, plus(ratio, 1))), b);
    if (function == Asin)
      return {real(Atan2, a, multiply(below, above)[0]), height};
    return {times(real(Atan2, below[0], above[0]), 2), real(Neg, height)};
  }

  Parts inverseTangent(Value a, Value b) {
    Value size = real(Abs, b), gap = plus(real(Neg, size), 1), distance = magnitude(a, gap);
    Value across = real(Sub, real(Mul, gap, plus(size, 1)), square(a));
    Value ratio = real(Div, real(Div, size, distance), distance);
    return {times(real(Atan2, times(a, 2), across), 0.5),
            withSignOf(times(real(Log1p, times(ratio, 4)), 0.25), b)};
  }

  Parts transcendental(Function function, Value a, Value b) {
    auto product = [&](Function ofReal, Function ofImaginary) {
      Value left = real(ofReal, a);
      return real(Mul, left, real(ofImaginary, b));
    };
    switch (function) {
    case Exp:
      return {product(Exp, Cos), builder.select(isZero(b), b, product(Exp, Sin))};
    case Exp2:
      return multiply({real(Exp2, a)},
                      transcendental(Exp, builder.number(a, 0), times(b, std::numbers::ln2)));
    case Expm1:
      return {real(Sub, product(Expm1, Cos), times(square(real(Sin, times(b, 0.5))), 2)),
              transcendental(Exp, a, b)[1]};
    case Log:
      return {real(Log, magnitude(a, b)), real(Atan2, b, a)};
    case Log2:
      return {real(Log2, magnitude(a, b)), times(real(Atan2, b, a), std::numbers::log2e)};
    case Log1p: {
      Parts far = transcendental(Log, plus(a, 1), b);
      Value near = times(real(Log1p, real(Add, real(Mul, a, plus(a, 2)), square(b))), 0.5);
      return {builder.select(real(Lt, magnitude(a, b), builder.number(a, 0.5)), near, far[0]),
              far[1]};
    }
    case Sin:
      return {product(Sin, Cosh), product(Cos, Sinh)};
    case Cos:
      return {product(Cos, Cosh), real(Neg, product(Sin, Sinh))};
    case Sinh:
      return {product(Sinh, Cos), product(Cosh, Sin)};
    case Cosh:
      return {product(Cosh, Cos), product(Sinh, Sin)};
    // By their addition formulas, which don't overflow far from the origin.
    case Tan:
      return divide({real(Tan, a), real(Tanh, b)},
                    {builder.number(a, 1), real(Neg, product(Tan, Tanh))});
    case Tanh:
      return divide({real(Tanh, a), real(Tan, b)}, {builder.number(a, 1), product(Tanh, Tan)});
    default:
      llvm_unreachable("typing gives other functions no complex numbers");
    }
  }

  KernelBuilder &builder;
};

} // namespace

Parts buildComplex(KernelBuilder &builder, Function function, ArrayRef<Parts> operands) {
  return ComplexBuilder(builder).apply(function, operands.front(), operands.back());
}

} // namespace mlir::isaac
