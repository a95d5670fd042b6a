#include "Transforms/Analysis/Magnitude.h"

#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

Magnitude Magnitude::of(Type type) {
  const llvm::fltSemantics &format = cast<FloatType>(type).getFloatSemantics();
  auto bits = int(APFloat::semanticsPrecision(format));
  return {APFloat::semanticsMinExponent(format) - bits + 1, APFloat::semanticsMaxExponent(format),
          bits, /*isFinite=*/false};
}

static Magnitude ofConstant(const APFloat &constant) {
  if (!constant.isFiniteNonZero())
    return {0, 0, 1, constant.isFinite()};
  int exponent = 0;
  auto digits =
      uint64_t(std::ldexp(std::frexp(std::abs(constant.convertToDouble()), &exponent), 53));
  int bits = 53 - llvm::countr_zero(digits);
  return {exponent - bits, exponent - 1, bits};
}

static Magnitude ofIntegers(Interval range) {
  uint64_t largest =
      std::max({llvm::AbsoluteValue(range.min), llvm::AbsoluteValue(range.max), 1UL});
  // A power of two needs only one bit.
  return {0, llvm::bit_width(largest) - 1, std::max(llvm::bit_width(largest - 1), 1)};
}

/// Of the values rounded to `type`, which may carry into the next power of two.
static Magnitude roundTo(Type type, const Magnitude &exact) {
  Magnitude limits = Magnitude::of(type);
  int most = exact.most + (exact.bits > limits.bits || exact.least < limits.least);
  return {std::max(exact.least, limits.least), std::min(most, limits.most),
          std::min(exact.bits, limits.bits), exact.isFinite && most <= limits.most};
}

Magnitude Magnitude::of(IndexAnalysis &analysis, Value value, unsigned budget) {
  Type type = value.getType();
  if (type.isInteger())
    return ofIntegers(analysis.getRange(value));
  if (APFloat constant(0.0); matchPattern(value, m_ConstantFloat(&constant)))
    return ofConstant(constant);
  Operation *op = budget > 0 ? value.getDefiningOp() : nullptr;
  if (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::NegFOp, math::AbsFOp>(op))
    return roundTo(type, of(analysis, op->getOperand(0), budget - 1));
  if (isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    Interval range = analysis.getRange(op->getOperand(0));
    return roundTo(type,
                   ofIntegers(range.min < 0 && isa<arith::UIToFPOp>(op) ? Interval() : range));
  }
  if (!isa_and_nonnull<arith::MulFOp, arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp>(op))
    return of(type);
  OperandRange operands = op->getOperands().take_back(2);
  Magnitude a = of(analysis, operands[0], budget / 2), b = of(analysis, operands[1], budget / 2);
  if (isa<arith::MulFOp>(op))
    return roundTo(type, a * b);
  return {std::min(a.least, b.least), std::max(a.most, b.most), std::max(a.bits, b.bits),
          a.isFinite && b.isFinite};
}

Magnitude Magnitude::operator*(const Magnitude &other) const {
  bool shifts = bits == 1 || other.bits == 1;
  return {least + other.least, most + other.most + !shifts, bits + other.bits - shifts,
          isFinite && other.isFinite};
}

} // namespace mlir::isaac
