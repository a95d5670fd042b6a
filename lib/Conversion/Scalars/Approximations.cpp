#include "Conversion/Scalars/Approximations.h"

#include "mlir/IR/Matchers.h"

#include <numbers>

namespace mlir::isaac {
namespace {

using std::numbers::log2e;

// One instruction each. Both take subnormal operands and results for 0.
Value exp2Flushed(ScalarBuilder &b, Value x) {
  return b.intrinsic("llvm.nvvm.ex2.approx.ftz", x.getType(), x);
}

Value reciprocalFlushed(ScalarBuilder &b, Value x) {
  return b.intrinsic("llvm.nvvm.rcp.approx.ftz.f", x.getType(), x);
}

/// 2^(scale x) as the square of its root, which is normal even where the result is subnormal.
Value buildExp2(ScalarBuilder &b, Value x, double scale) {
  Value root = exp2Flushed(b, b.mul(x, b.real(x, scale / 2)));
  return b.mul(root, root);
}

/// 1 / (1 + e^-x). It is subnormal below -87, so both parts of the quotient are scaled down.
Value buildLogistic(ScalarBuilder &b, Value x) {
  constexpr double scale = 0x1p-24;
  Value power = b.make<math::FmaOp>(x, b.real(x, -log2e), b.real(x, std::log2(scale)));
  Value reciprocal = reciprocalFlushed(b, b.add(exp2Flushed(b, power), b.real(x, scale)));
  return b.mul(reciprocal, b.real(x, scale));
}

/// `x * factor` in one multiplication, where `x` has constant factors of its own.
Value foldFactor(ScalarBuilder &b, Value x, double factor) {
  Operation *op = x.getDefiningOp();
  if (APFloat own(0.0F); isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op) &&
                         matchPattern(op->getOperand(1), m_ConstantFloat(&own))) {
    double both = factor * std::pow(own.convertToDouble(), isa<arith::MulFOp>(op) ? 1 : -1);
    if (std::isnormal(float(both)))
      return foldFactor(b, op->getOperand(0), both);
  }
  return b.mul(x, b.real(x, factor));
}

/// With `isAbsolute`, only the absolute error counts.
Value buildTanh(ScalarBuilder &b, Value x, bool isAbsolute) {
  Value denominator = b.add(exp2Flushed(b, foldFactor(b, x, 2 * log2e)), b.real(x, 1));
  Value far = b.make<math::FmaOp>(reciprocalFlushed(b, denominator), b.real(x, -2), b.real(x, 1));
  // The subtraction cancels near 0, where tanh(x) is x to within x^2 / 3.
  return isAbsolute ? far : b.select(b.less(b.make<math::AbsFOp>(x), b.real(x, 0x1p-7)), x, far);
}

/// gelu(x) = max(x, 0) - |x| Q(|x|), where Q is the upper tail of the normal distribution.
Value buildGelu(ScalarBuilder &b, Value x) {
  // A minimax fit of log2 Q, highest power first. The error in Q is below 2^-14 Q + 2^-26, less
  // than rounding 1 + erf to f32 costs in the tail. Q is 0 from the clamp on, which keeps inf * 0
  // out.
  constexpr std::array log2Tail{-0.000384294923, 0.00642360095, -0.0501819253,
                                -0.461525559,    -1.15042353,   -1.0};
  Value distance = b.make<arith::MinNumFOp>(b.make<math::AbsFOp>(x), b.real(x, 16));
  Value exponent = b.real(x, log2Tail.front());
  for (double coefficient : llvm::drop_begin(log2Tail))
    exponent = b.make<math::FmaOp>(exponent, distance, b.real(x, coefficient));
  return b.make<math::FmaOp>(b.make<arith::NegFOp>(distance), exp2Flushed(b, exponent),
                             b.make<arith::MaximumFOp>(x, b.real(x, 0)));
}

/// Everything but two multiplications depends only on the divisor, and so is shared by a row.
Value buildQuotient(ScalarBuilder &b, Value dividend, Value divisor) {
  constexpr double least = 0x1p-126;
  constexpr double greatest = 0x1p126;
  if (APFloat known(0.0F); matchPattern(divisor, m_ConstantFloat(&known))) {
    double value = known.convertToDouble();
    if (std::abs(value) >= least && std::abs(value) <= greatest)
      return b.mul(dividend, b.real(divisor, 1 / value));
  }
  // Scaled so that both the divisor and its reciprocal are normal.
  Value size = b.make<math::AbsFOp>(divisor);
  Value scale = b.select(b.less(b.real(size, greatest), size), b.real(size, 0.25), b.real(size, 1));
  scale = b.select(b.less(size, b.real(size, least)), b.real(size, 0x1p24), scale);
  return b.mul(b.mul(dividend, scale), reciprocalFlushed(b, b.mul(divisor, scale)));
}

Value approximateBuiltin(ScalarBuilder &b, Builtin function, Value x) {
  switch (function) {
  case Builtin::Gelu:
    return buildGelu(b, x);
  case Builtin::Silu:
    return b.mul(b.finiteBelow(x), buildLogistic(b, x));
  case Builtin::Sigmoid:
    return buildLogistic(b, x);
  default:
    return {};
  }
}

} // namespace

Value approximate(ScalarBuilder &b, Operation *op) {
  if (!op->getResult(0).getType().isF32())
    return {};
  auto builtin = dyn_cast<BuiltinOp>(op);
  if (builtin && builtin.getFunction() == Builtin::Exp2Flushed)
    return exp2Flushed(b, builtin.getOperand());
  if (builtin && builtin.getApproximate())
    return approximateBuiltin(b, builtin.getFunction(), builtin.getOperand());

  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  if (!flags || !bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::afn))
    return {};
  Value x = op->getOperand(0);
  if (isa<math::ExpOp>(op))
    return buildExp2(b, x, log2e);
  if (isa<math::Exp2Op>(op))
    return buildExp2(b, x, 1);
  if (isa<math::TanhOp>(op))
    return buildTanh(b, x, bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::nsz));
  if (isa<math::SqrtOp>(op))
    return b.intrinsic("llvm.nvvm.sqrt.approx.f", x.getType(), x);
  if (isa<arith::DivFOp>(op))
    return buildQuotient(b, x, op->getOperand(1));
  return {};
}

} // namespace mlir::isaac
