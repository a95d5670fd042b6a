// Operators and functions of integers and floats.
#include "Transforms/Specialize/Numbers.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::isaac {

using enum Function;

std::optional<int64_t> matchWholeFloat(Value value, int64_t limit) {
  FloatAttr constant;
  if (!matchPattern(value, m_Constant(&constant)) || !constant.getValue().isInteger() ||
      std::abs(constant.getValueAsDouble()) > static_cast<double>(limit))
    return std::nullopt;
  return static_cast<int64_t>(constant.getValueAsDouble());
}

/// The place of a comparison in the order `< <= > >= == !=`.
static size_t getComparisonNumber(Function function) {
  return llvm::to_underlying(function) - llvm::to_underlying(Lt);
}

static Value buildPower(KernelBuilder &builder, Value base, int64_t exponent) {
  if (exponent == 0)
    return builder.number(base, 1);
  return raise(base, exponent, [&](Value a, Value b) { return buildReal(builder, Mul, {a, b}); });
}

/// Upstream's shifts are poison past the width, so the count is clamped first.
template <typename Shift>
static Value buildShift(KernelBuilder &builder, Value value, Value count) {
  Value most = builder.number(value, value.getType().getIntOrFloatBitWidth() - 1);
  bool isShort = builder.analysis.getRange(count).isWithin(0, matchInteger(most).value_or(0));
  Value clamped = isShort ? count : builder.make<arith::MinUIOp>(count, most);
  Value shifted = builder.make<Shift>(value, clamped);
  if (std::is_same_v<Shift, arith::ShRSIOp>)
    return shifted;
  return builder.select(builder.compare(arith::CmpIPredicate::eq, clamped, count), shifted,
                        builder.number(value, 0));
}

/// A `u32` that is shifted by an index has become an `i64`, which a GPU shifts in two steps.
static Value buildSignedShiftRight(KernelBuilder &builder, Value value, Value count) {
  auto widened = value.getDefiningOp<arith::ExtUIOp>();
  if (!widened || !widened.getIn().getType().isInteger(32) ||
      !builder.analysis.getRange(count).isWithin(0, 31))
    return buildShift<arith::ShRSIOp>(builder, value, count);
  Value word = widened.getIn();
  Value shifted =
      builder.make<arith::ShRUIOp>(word, buildConversion(builder, count, word.getType()));
  return builder.make<arith::ExtUIOp>(value.getType(), shifted);
}

static Value buildInteger(KernelBuilder &builder, Function function, Value a, Value b) {
  using enum arith::CmpIPredicate;
  if (isComparison(function))
    return builder.compare(std::array{slt, sle, sgt, sge, eq, ne}[getComparisonNumber(function)], a,
                           b);
  switch (function) {
  case Add:
    return builder.make<arith::AddIOp>(a, b);
  case Sub:
    return builder.make<arith::SubIOp>(a, b);
  case Mul:
    return builder.make<arith::MulIOp>(a, b);
  case FloorDiv:
    return builder.make<FloorDivOp>(a, b);
  case Mod:
    return builder.make<FloorModOp>(a, b);
  case Pow:
    return buildPower(builder, a, matchInteger(b).value_or(0));
  case BitAnd:
    return builder.make<arith::AndIOp>(a, b);
  case BitOr:
    return builder.make<arith::OrIOp>(a, b);
  case BitXor:
    return builder.make<arith::XOrIOp>(a, b);
  case Shl:
    return buildShift<arith::ShLIOp>(builder, a, b);
  case Shr:
    return buildSignedShiftRight(builder, a, b);
  case Not:
    return builder.negation(a);
  case Neg:
    return builder.make<arith::SubIOp>(builder.number(a, 0), a);
  case Abs:
    return builder.make<arith::MaxSIOp>(a, buildInteger(builder, Neg, a, a));
  case Max:
    return builder.make<arith::MaxSIOp>(a, b);
  case Min:
    return builder.make<arith::MinSIOp>(a, b);
  default:
    llvm_unreachable("typing gives other functions no integers");
  }
}

Value buildSignFlip(KernelBuilder &builder, Value value) {
  Type type = value.getType();
  return builder.make<arith::XOrIOp>(
      value, builder.integer(type, llvm::minIntN(type.getIntOrFloatBitWidth())));
}

Value buildUnsigned(KernelBuilder &builder, Function function, ArrayRef<Value> operands) {
  Value a = operands.front(), b = operands.back();
  if (function == Abs || function == Relu)
    return a;
  if (function == Shr)
    return buildShift<arith::ShRUIOp>(builder, a, b);
  bool divides = function == FloorDiv || function == Mod;
  bool orders = function == Max || function == Min || (function >= Lt && function <= Ge);
  if (!divides && !orders)
    return buildReal(builder, function, operands);

  // As an `i64`, a `u32` is open to the proof of bounds. LLVM narrows it again.
  if (a.getType().isInteger(32)) {
    auto widen = [&](Value value) {
      return builder.make<arith::ExtUIOp>(builder.getI64Type(), value);
    };
    Value wide = buildInteger(builder, function, widen(a), widen(b));
    return isComparison(function) ? wide : buildConversion(builder, wide, a.getType());
  }
  if (orders) {
    Value result =
        buildInteger(builder, function, buildSignFlip(builder, a), buildSignFlip(builder, b));
    return isComparison(function) ? result : buildSignFlip(builder, result);
  }
  Value zero = builder.index(0);
  Value isZero = builder.compare(arith::CmpIPredicate::eq, b, zero);
  Value divisor = builder.select(isZero, builder.index(1), b);
  return function == Mod ? builder.make<arith::RemUIOp>(a, divisor)
                         : builder.select(isZero, zero, builder.make<arith::DivUIOp>(a, divisor));
}

/// Python's `//` or `%`. Both start from the exact remainder, as `floor(a / b)` can be one too
/// high.
static Value buildFloorDivision(KernelBuilder &builder, Function function, Value a, Value b) {
  auto call = [&](Function callee, auto... operands) {
    return buildReal(builder, callee, {operands...});
  };
  Value zero = builder.number(a, 0);
  Value rest = builder.make<arith::RemFOp>(a, b);
  Value isAcross = builder.select(call(Lt, b, zero), call(Gt, rest, zero), call(Lt, rest, zero));
  if (function == Mod)
    return builder.make<math::CopySignOp>(builder.select(isAcross, call(Add, rest, b), rest), b);
  Value towardZero = call(Round, call(Div, call(Sub, a, rest), b));
  Value down = builder.select(isAcross, call(Sub, towardZero, builder.number(a, 1)), towardZero);
  return builder.select(call(Eq, b, zero), call(Div, a, b), down);
}

template <typename Op>
static Value buildUnary(KernelBuilder &builder, Value a) {
  return builder.make<Op>(a);
}

template <Builtin Kind>
static Value buildBuiltin(KernelBuilder &builder, Value a) {
  return builder.make<BuiltinOp>(a.getType(), Kind, a);
}

static Value buildFloat(KernelBuilder &builder, Function function, Value a, Value b) {
  using enum arith::CmpFPredicate;
  static const DenseMap<Function, Value (*)(KernelBuilder &, Value)> unary = {
      {Neg, buildUnary<arith::NegFOp>},       {Abs, buildUnary<math::AbsFOp>},
      {Sqrt, buildUnary<math::SqrtOp>},       {Rsqrt, buildUnary<math::RsqrtOp>},
      {Exp, buildUnary<math::ExpOp>},         {Exp2, buildUnary<math::Exp2Op>},
      {Expm1, buildUnary<math::ExpM1Op>},     {Log, buildUnary<math::LogOp>},
      {Log2, buildUnary<math::Log2Op>},       {Log1p, buildUnary<math::Log1pOp>},
      {Sin, buildUnary<math::SinOp>},         {Cos, buildUnary<math::CosOp>},
      {Tan, buildUnary<math::TanOp>},         {Asin, buildUnary<math::AsinOp>},
      {Acos, buildUnary<math::AcosOp>},       {Atan, buildUnary<math::AtanOp>},
      {Sinh, buildUnary<math::SinhOp>},       {Cosh, buildUnary<math::CoshOp>},
      {Tanh, buildUnary<math::TanhOp>},       {Erf, buildUnary<math::ErfOp>},
      {Floor, buildUnary<math::FloorOp>},     {Ceil, buildUnary<math::CeilOp>},
      {Round, buildUnary<math::RoundEvenOp>}, {Sigmoid, buildBuiltin<Builtin::Sigmoid>},
      {Gelu, buildBuiltin<Builtin::Gelu>},    {Silu, buildBuiltin<Builtin::Silu>},
      {Tf32, buildBuiltin<Builtin::Tf32>}};
  if (isComparison(function))
    return builder.make<arith::CmpFOp>(
        std::array{OLT, OLE, OGT, OGE, OEQ, UNE}[getComparisonNumber(function)], a, b);
  switch (function) {
  case Add:
    return builder.make<arith::AddFOp>(a, b);
  case Sub:
    return builder.make<arith::SubFOp>(a, b);
  case Mul:
    return builder.make<arith::MulFOp>(a, b);
  case Div:
    return builder.make<arith::DivFOp>(a, b);
  case FloorDiv:
  case Mod:
    return buildFloorDivision(builder, function, a, b);
  case Pow:
    // Up to the fourth power, multiplying out stays within 4 ulp.
    if (int64_t exponent = matchWholeFloat(b, 4).value_or(-1); exponent >= 0)
      return buildPower(builder, a, exponent);
    return builder.make<math::PowFOp>(a, b);
  case Max:
    return builder.make<arith::MaximumFOp>(a, b);
  case Min:
    return builder.make<arith::MinimumFOp>(a, b);
  case Atan2:
    return builder.make<math::Atan2Op>(a, b);
  case IsNan:
    return builder.make<arith::CmpFOp>(UNO, a, a);
  default:
    return unary.at(function)(builder, a);
  }
}

Value buildReal(KernelBuilder &builder, Function function, ArrayRef<Value> operands) {
  Value a = operands.front(), b = operands.back();
  if (function == Real || function == Conj)
    return a;
  if (function == Imag)
    return builder.number(a, 0);
  if (function == Relu)
    return buildReal(builder, Max, {a, builder.number(a, 0)});
  return isa<FloatType>(a.getType()) ? buildFloat(builder, function, a, b)
                                     : buildInteger(builder, function, a, b);
}

} // namespace mlir::isaac
