#include "Conversion/Scalars/SmallFloats.h"

#include <cmath>

namespace mlir::isaac {
namespace {

struct Format {
  explicit Format(Type type) : Format(cast<FloatType>(type).getFloatSemantics()) {}
  explicit Format(const llvm::fltSemantics &semantics)
      : width(int(APFloat::getSizeInBits(semantics))),
        fractionBits(int(APFloat::semanticsPrecision(semantics)) - 1),
        bias(1 - APFloat::semanticsMinExponent(semantics)),
        largest(APFloat::getLargest(semantics).bitcastToAPInt().getSExtValue()) {}

  /// Every bit but the sign. As a number it is a NaN in all the formats.
  int64_t magnitudeMask() const { return int64_t(llvm::maxIntN(width)); }

  int width;
  int fractionBits;
  int bias;
  /// The bits of the largest finite number. Those above are infinity, if there is one, and NaNs.
  int64_t largest;
};

} // namespace

bool isFloat8(Type type) { return isa<Float8E4M3FNType, Float8E5M2Type>(type); }

std::string nameOfPair(Type float8) { return isa<Float8E5M2Type>(float8) ? "e5m2x2" : "e4m3x2"; }

std::string getFloat8PairWidening(Type type) {
  return "llvm.nvvm." + nameOfPair(type) + ".to.f16x2.rn";
}

bool isSmallFloat(Type type) { return isFloat8(type) || type.isF16() || type.isBF16(); }

Value buildRoundedShift(ScalarBuilder &b, Value bits, int dropped) {
  // Just under half a unit, and one more where the kept part is odd.
  Value odd = b.mask(b.shiftRight(bits, dropped), 1);
  Value nudge = b.add(odd, b.integer(bits, (int64_t(1) << (dropped - 1)) - 1));
  return b.shiftRight(b.add(bits, nudge), dropped);
}

Value buildWidening(ScalarBuilder &b, Value small) {
  Format from(small.getType());
  Format to(b.getF32Type());
  Value bits = b.resize(b.bitsOf(small), b.getI32Type());
  if (from.bias == to.bias)
    return b.make<arith::BitcastOp>(b.getF32Type(), b.shiftLeft(bits, to.width - from.width));

  // With the fractions aligned, a multiplication corrects the bias and normalises subnormals.
  Value magnitude = b.mask(bits, from.magnitudeMask());
  Value aligned = b.shiftLeft(magnitude, to.fractionBits - from.fractionBits);
  Value tiny = b.make<arith::BitcastOp>(b.getF32Type(), aligned);
  Value finite = b.bitsOf(b.mul(tiny, b.real(tiny, std::ldexp(1.0, to.bias - from.bias))));
  Value special = b.make<arith::OrIOp>(aligned, b.integer(bits, to.largest + 1));
  Value result = b.select(b.less(b.integer(bits, from.largest), magnitude), special, finite);
  Value sign = b.shiftLeft(b.shiftRight(bits, from.width - 1), to.width - 1);
  return b.make<arith::BitcastOp>(b.getF32Type(), b.make<arith::OrIOp>(result, sign));
}

Value buildNarrowing(ScalarBuilder &b, Value wide, FloatType type) {
  Format from(wide.getType());
  Format to(type);
  int dropped = from.fractionBits - to.fractionBits;
  Value bits = b.bitsOf(wide);
  Value magnitude = b.mask(bits, from.magnitudeMask());
  Value absolute = b.make<arith::BitcastOp>(wide.getType(), magnitude);

  Value normal = b.sub(buildRoundedShift(b, magnitude, dropped),
                       b.integer(bits, int64_t(from.bias - to.bias) << to.fractionBits));

  // Added to a number whose unit is the least subnormal, a value is rounded to a count of those.
  Value counter = b.real(wide, std::ldexp(1.0, 1 - to.bias + dropped));
  Value subnormal = b.sub(b.bitsOf(b.add(absolute, counter)), b.bitsOf(counter));

  Value isSubnormal = b.less(absolute, b.real(wide, std::ldexp(1.0, 1 - to.bias)));
  Value limit = b.integer(bits, isFloat8(type) ? to.largest : to.largest + 1);
  Value result = b.make<arith::MinUIOp>(b.select(isSubnormal, subnormal, normal), limit);
  result = b.select(b.isNan(wide), b.integer(bits, to.magnitudeMask()), result);
  result =
      b.make<arith::OrIOp>(result, b.shiftLeft(b.shiftRight(bits, from.width - 1), to.width - 1));
  return b.make<arith::BitcastOp>(type, b.resize(result, b.getIntegerType(to.width)));
}

} // namespace mlir::isaac
