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

/// The bits of an integer that may be set.
static uint64_t getPossibleBits(Value value, unsigned budget) {
  if (std::optional<int64_t> constant = matchInteger(value))
    return *constant;
  Operation *op = budget > 0 ? value.getDefiningOp() : nullptr;
  if (isa_and_nonnull<arith::ShLIOp>(op) && matchInteger(op->getOperand(1)))
    return getPossibleBits(op->getOperand(0), budget - 1)
           << (*matchInteger(op->getOperand(1)) & 63);
  if (!isa_and_nonnull<arith::AndIOp, arith::OrIOp, arith::MaxSIOp, arith::SelectOp>(op))
    return UINT64_MAX;
  OperandRange operands = op->getOperands().take_back(2);
  uint64_t a = getPossibleBits(operands[0], budget / 2),
           b = getPossibleBits(operands[1], budget / 2);
  return isa<arith::AndIOp>(op) ? a & b : a | b;
}

static Magnitude ofF32Bits(uint64_t possible) {
  int zeros = std::min(llvm::countr_zero(possible), 23), exponent = int(possible >> 23 & 255);
  return {zeros - 149, std::min(exponent, 254) - 127, 24 - zeros, exponent < 255};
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
  if (isa_and_nonnull<arith::BitcastOp>(op) && type.isF32())
    return ofF32Bits(getPossibleBits(op->getOperand(0), budget - 1));
  if (isa_and_nonnull<math::FmaOp>(op) && matchPattern(op->getOperand(2), m_AnyZeroFloat()))
    return roundTo(type, of(analysis, op->getOperand(0), budget / 2) *
                             of(analysis, op->getOperand(1), budget / 2));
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
