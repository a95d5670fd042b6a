#include "Conversion/Scalars/Expansions.h"

#include "Conversion/Scalars/SmallFloats.h"

#include <numbers>

namespace mlir::isaac {
namespace {

Value buildFloorDiv(ScalarBuilder &b, Value x, Value divisor, IndexAnalysis &analysis) {
  if (std::optional<int64_t> known = matchInteger(divisor);
      known > 0 && llvm::isPowerOf2_64(*known))
    return b.make<arith::ShRSIOp>(x, b.integer(x, llvm::Log2_64(*known)));
  if (analysis.getRange(divisor).min > 0) {
    if (analysis.getRange(x).min >= 0)
      return b.make<arith::DivUIOp>(x, divisor);
    // For a negative x, the quotient is the complement of its complement's.
    Value sign = b.make<arith::ShRSIOp>(x, b.integer(x, x.getType().getIntOrFloatBitWidth() - 1));
    Value quotient = b.make<arith::DivUIOp>(b.make<arith::XOrIOp>(x, sign), divisor);
    return b.make<arith::XOrIOp>(quotient, sign);
  }

  // Dividing by 0 or -1 can trap, and multiplying by them gives the answer.
  Value zero = b.integer(x, 0);
  Value one = b.integer(x, 1);
  Value traps = b.make<arith::OrIOp>(b.equal(divisor, zero), b.equal(divisor, b.integer(x, -1)));
  Value safe = b.select(traps, one, divisor);
  Value truncated = b.make<arith::DivSIOp>(x, safe);
  Value isNegative = b.less(b.make<arith::XOrIOp>(x, safe), zero);
  Value floored = b.select(b.equal(b.mul(truncated, safe), x), truncated,
                           b.sub(truncated, b.select(isNegative, one, zero)));
  return b.select(traps, b.mul(x, divisor), floored);
}

Value buildFloorMod(ScalarBuilder &b, Value x, Value divisor, IndexAnalysis &analysis) {
  if (std::optional<int64_t> known = matchInteger(divisor);
      known > 0 && llvm::isPowerOf2_64(*known))
    return b.mask(x, *known - 1);
  Value remainder = b.sub(x, b.mul(buildFloorDiv(b, x, divisor, analysis), divisor));
  if (analysis.getRange(divisor).min > 0)
    return remainder;
  Value zero = b.integer(x, 0);
  return b.select(b.equal(divisor, zero), zero, remainder);
}

/// numerator / (1 + e^-x). For a negative x both are multiplied by e^x, as e^-x may overflow.
Value buildOverOnePlusExp(ScalarBuilder &b, Value numerator, Value x) {
  Value small = b.make<math::ExpOp>(b.make<arith::NegFOp>(b.make<math::AbsFOp>(x)));
  Value scaled = b.select(b.less(x, b.real(x, 0)), b.mul(numerator, small), numerator);
  return b.make<arith::DivFOp>(scaled, b.add(b.real(x, 1), small));
}

Value buildGelu(ScalarBuilder &b, Value x) {
  Value erf = b.make<math::ErfOp>(b.mul(x, b.real(x, std::numbers::sqrt2 / 2)));
  Value half = b.real(x, 0.5);
  return b.mul(b.finiteBelow(x), b.make<math::FmaOp>(erf, half, half));
}

/// Ties go to even, as in the GPU's conversions. A NaN must stay one when its low bits are dropped.
Value buildTf32(ScalarBuilder &b, Value x) {
  constexpr int dropped = 13;
  Value rounded = b.shiftLeft(buildRoundedShift(b, b.bitsOf(x), dropped), dropped);
  return b.select(b.isNan(x), b.real(x, std::numeric_limits<double>::quiet_NaN()),
                  b.make<arith::BitcastOp>(x.getType(), rounded));
}

Value expandBuiltin(ScalarBuilder &b, BuiltinOp op) {
  Value x = op.getOperand();
  switch (op.getFunction()) {
  case Builtin::Gelu:
    return buildGelu(b, x);
  case Builtin::Silu:
    return buildOverOnePlusExp(b, b.finiteBelow(x), x);
  case Builtin::Sigmoid:
    return buildOverOnePlusExp(b, b.real(x, 1), x);
  case Builtin::Exp2Flushed:
    return b.make<math::Exp2Op>(x);
  case Builtin::Tf32:
    return buildTf32(b, x);
  case Builtin::ToSigned:
    return b.intrinsic("llvm.fptosi.sat", op.getType(), x);
  case Builtin::ToUnsigned:
    return b.intrinsic("llvm.fptoui.sat", op.getType(), x);
  case Builtin::ToFloat8:
    return buildNarrowing(b, x, cast<FloatType>(op.getType()));
  }
  llvm_unreachable("the verifier refuses other functions");
}

} // namespace

Value expandConversion(ScalarBuilder &b, Operation *op,
                       function_ref<bool(Type)> lacksInstructions) {
  if (!isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return {};
  Value value = op->getOperand(0);
  auto type = cast<FloatType>(op->getResult(0).getType());
  if (!lacksInstructions(value.getType()) && !lacksInstructions(type))
    return {};
  if (isa<arith::SIToFPOp>(op))
    value = b.make<arith::SIToFPOp>(b.getF64Type(), value);
  else if (isa<arith::UIToFPOp>(op))
    value = b.make<arith::UIToFPOp>(b.getF64Type(), value);
  else if (lacksInstructions(value.getType()))
    value = buildWidening(b, value);
  else if (isSmallFloat(value.getType()))
    value = b.resize(value, b.getF32Type());
  return lacksInstructions(type) ? buildNarrowing(b, value, type) : b.resize(value, type);
}

Value expandScalarOp(ScalarBuilder &b, Operation *op, IndexAnalysis &analysis) {
  if (auto builtin = dyn_cast<BuiltinOp>(op))
    return expandBuiltin(b, builtin);
  if (auto division = dyn_cast<FloorDivOp>(op))
    return buildFloorDiv(b, division.getLhs(), division.getRhs(), analysis);
  if (auto modulo = dyn_cast<FloorModOp>(op))
    return buildFloorMod(b, modulo.getLhs(), modulo.getRhs(), analysis);
  return expandConversion(b, op, isFloat8);
}

} // namespace mlir::isaac
