// `bf16((((w >> s) & 15) - 8) * scale)` takes four instructions for two values. One multiplication
// puts a byte's nibbles in the halves of a word, and one `lop3` makes them the fractions of 128.0.
// A packed subtraction of 136 then leaves the integers, and a packed multiplication rounds as the
// source does: an `f32` has the bits to spare for one operation on 16-bit floats to be rounded
// twice.

#include "Conversion/ToNVVM/Pairs.h"

#include "Conversion/Scalars/SmallFloats.h"
#include "Conversion/ToNVVM/BitFields.h"
#include "Transforms/Analysis/Magnitude.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac::nvvm {
namespace {

struct Pair {
  template <typename... Ops>
  bool are() const {
    return isa_and_nonnull<Ops...>(low.getDefiningOp()) && high.getDefiningOp() &&
           low.getDefiningOp()->getName() == high.getDefiningOp()->getName();
  }
  Pair operator[](unsigned number) const {
    return {low.getDefiningOp()->getOperand(number), high.getDefiningOp()->getOperand(number)};
  }

  Value low, high;
};

/// Two integers, as floats that are `bias` too large.
struct Biased {
  Value floats;
  int64_t bias = 0;
};

class PairDecoder {
public:
  PairDecoder(PtxBuilder &builder, FloatType type)
      : builder(builder), type(type), vector(VectorType::get(2, type)),
        fraction(Magnitude::of(type).bits - 1) {}

  /// Each of these gives null if it finds nothing to decode.
  Value decode(Pair pair);

private:
  /// `wide` rounded to the type.
  Value round(Pair wide, unsigned budget);
  Value decodeBits(Pair words);
  Value widenFloat8(Pair wide);
  Value decodeIntegers(Pair integers);
  std::optional<Biased> addIntegers(Pair integers, unsigned budget);
  std::optional<Biased> decodeField(Pair integers);

  bool fits(Pair pair) {
    return Magnitude::of(analysis, pair.low).fitsIn(type) &&
           Magnitude::of(analysis, pair.high).fitsIn(type);
  }
  Value convert(Pair wide);
  Value number(double value) {
    return convert(
        {arith::ConstantOp::create(builder, builder.getF32FloatAttr(float(value))), nullptr});
  }
  /// The only packed arithmetic that every GPU has for both types.
  Value multiplyAdd(Value a, Value b, Value c) { return LLVM::FMAOp::create(builder, a, b, c); }

  PtxBuilder &builder;
  FloatType type;
  VectorType vector;
  int fraction;
  IndexAnalysis analysis;
};

/// One at a time. Without a `high`, both are the `low`.
Value PairDecoder::convert(Pair wide) {
  Value both = LLVM::PoisonOp::create(builder, vector);
  for (auto [place, value] :
       llvm::enumerate(std::array{wide.low, wide.high ? wide.high : wide.low})) {
    auto widened = value.getDefiningOp<arith::ExtFOp>();
    Value narrow = widened && widened.getIn().getType() == type
                       ? widened.getIn()
                       : arith::TruncFOp::create(builder, type, value).getResult();
    both = LLVM::InsertElementOp::create(builder, both, narrow, builder.i32(int64_t(place)));
  }
  return both;
}

Value PairDecoder::decode(Pair pair) {
  if (pair.are<arith::SelectOp>() && pair[0].low == pair[0].high && pair[2].low == pair[2].high &&
      matchPattern(pair[2].low, m_PosZeroFloat())) {
    // One instruction rounds two floats, unless a choice for each parts them.
    Value kept = decode(pair[1]);
    if (!kept && pair[1].are<arith::TruncFOp>())
      kept = builder.packWord({pair[1].low, pair[1].high});
    return kept ? arith::SelectOp::create(builder, pair[0].low, kept, builder.i32(0)) : Value();
  }
  if (Value floats = widenFloat8(pair))
    return builder.bitcast(floats, builder.getI32Type());
  if (!pair.are<arith::TruncFOp>() || !pair[0].low.getType().isF32() ||
      !pair[0].high.getType().isF32())
    return nullptr;
  Value floats = round(pair[0], /*budget=*/4);
  return floats ? builder.bitcast(floats, builder.getI32Type()) : nullptr;
}

Value PairDecoder::round(Pair wide, unsigned budget) {
  if (budget == 0 || wide.low == wide.high)
    return nullptr;
  if (Value floats = widenFloat8(wide))
    return floats;
  if (wide.are<arith::SIToFPOp>())
    return fits(wide) ? decodeIntegers(wide[0]) : nullptr;
  if (wide.are<arith::BitcastOp>())
    return type.isBF16() && fits(wide) ? decodeBits(wide[0]) : nullptr;
  if (wide.are<arith::ExtFOp>() && wide[0].low.getType() == type &&
      wide[0].high.getType() == type && wide[0].are<arith::TruncFOp>() &&
      wide[0][0].low.getType().isF32() && wide[0][0].high.getType().isF32())
    return round(wide[0][0], budget - 1);
  bool multiplies =
      wide.are<arith::MulFOp>() || (wide.are<math::FmaOp>() && wide[2].low == wide[2].high &&
                                    matchPattern(wide[2].low, m_NegZeroFloat()));
  if (!(multiplies || wide.are<arith::AddFOp, arith::SubFOp>()) || !fits(wide[0]) || !fits(wide[1]))
    return nullptr;
  Value lhs = round(wide[0], budget - 1), rhs = round(wide[1], budget - 1);
  if (!lhs && !rhs)
    return nullptr;
  lhs = lhs ? lhs : convert(wide[0]), rhs = rhs ? rhs : convert(wide[1]);
  return multiplies ? multiplyAdd(lhs, rhs, number(-0.0))
                    : multiplyAdd(rhs, number(wide.are<arith::SubFOp>() ? -1 : 1), lhs);
}

/// One instruction makes two `f16`s, from which `bf16`s are a rounding that changes nothing.
Value PairDecoder::widenFloat8(Pair wide) {
  if (!wide.are<arith::ExtFOp>() || builder.capability < 89)
    return nullptr;
  Type small = wide[0].low.getType();
  if (!isFloat8(small) || wide[0].high.getType() != small)
    return nullptr;
  Type half = builder.getF16Type();
  Value halves = LLVM::CallIntrinsicOp::create(builder, VectorType::get(2, half),
                                               builder.getStringAttr(getFloat8PairWidening(small)),
                                               builder.packWord({wide[0].low, wide[0].high}))
                     .getResult(0);
  auto widen = [&](int64_t place) -> Value {
    return arith::ExtFOp::create(
        builder, builder.getF32Type(),
        LLVM::ExtractElementOp::create(builder, halves, builder.i32(place)).getResult());
  };
  return type == half ? halves : convert({widen(0), widen(1)});
}

/// A `bf16` is the upper half of an `f32`.
Value PairDecoder::decodeBits(Pair words) {
  Bits bits;
  for (Value word : {words.low, words.high})
    llvm::append_range(bits, llvm::drop_begin(traceBits(word), 16));
  Value word = gatherBits(builder, bits);
  return word ? builder.bitcast(maskAndFlip(builder, word, getMask(bits), 0), vector) : nullptr;
}

Value PairDecoder::decodeIntegers(Pair integers) {
  std::optional<Biased> found = addIntegers(integers, /*budget=*/8);
  if (!found || std::abs(found->bias) > (2 << fraction))
    return nullptr;
  return found->bias ? multiplyAdd(found->floats, number(1), number(double(-found->bias)))
                     : found->floats;
}

std::optional<Biased> PairDecoder::addIntegers(Pair integers, unsigned budget) {
  int64_t limit = 2 << fraction;
  auto areExact = [&](int64_t bias) {
    return analysis.getRange(integers.low).isWithin(-limit - bias, limit - bias) &&
           analysis.getRange(integers.high).isWithin(-limit - bias, limit - bias);
  };
  if (budget == 0 || !areExact(0))
    return std::nullopt;
  auto keeps = [&](Value cast) {
    Interval range = analysis.getRange(cast);
    return analysis.getRange(cast.getDefiningOp()->getOperand(0)).isWithin(range.min, range.max);
  };
  if (integers.are<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>() && keeps(integers.low) &&
      keeps(integers.high))
    if (std::optional<Biased> inner = addIntegers(integers[0], budget - 1))
      return inner;
  if (!integers.are<arith::AddIOp, arith::SubIOp>())
    return decodeField(integers);
  int64_t sign = integers.are<arith::AddIOp>() ? 1 : -1;
  std::optional<Biased> lhs = addIntegers(integers[0], budget - 1);
  std::optional<int64_t> constant = matchInteger(integers[1].low);
  if (lhs && constant && constant == matchInteger(integers[1].high))
    return Biased{lhs->floats, lhs->bias - sign * *constant};
  // A zero point is usually the same for many pairs, so the biases join it once.
  std::optional<Biased> rhs = lhs && sign < 0 ? addIntegers(integers[1], budget - 1) : std::nullopt;
  if (!rhs || !areExact(lhs->bias - rhs->bias))
    return std::nullopt;
  return Biased{multiplyAdd(rhs->floats, number(-1), lhs->floats), lhs->bias - rhs->bias};
}

std::optional<Biased> PairDecoder::decodeField(Pair integers) {
  Interval low = analysis.getRange(integers.low), high = analysis.getRange(integers.high);
  int64_t least = std::min(low.min, high.min), most = std::max(low.max, high.max);
  bool isSigned = least < 0;
  int width = llvm::bit_width(uint64_t(std::max(most, -least - 1))) + isSigned;
  if (width == 0 || width > fraction + 1)
    return std::nullopt;
  Bits bits(32);
  for (auto [half, integer] : llvm::enumerate(std::array{integers.low, integers.high}))
    llvm::copy(ArrayRef<Bit>(traceBits(integer)).take_front(width), bits.begin() + 16 * half);
  Value word = gatherBits(builder, bits);
  if (!word)
    return std::nullopt;

  constexpr uint32_t twice = 0x10001;
  int64_t unit = 1 << fraction, top = 1 << (width - 1);
  auto magic =
      uint32_t(FloatAttr::get(type, double(unit)).getValue().bitcastToAPInt().getZExtValue()) *
      twice;
  uint32_t mask = getMask(bits), tops = uint32_t(top) * twice;
  auto take = [&](uint32_t part, uint32_t flipped) {
    return builder.bitcast(maskAndFlip(builder, word, mask & part, magic ^ flipped), vector);
  };
  if (width <= fraction)
    return Biased{take(~0U, isSigned ? tops : 0), unit + (isSigned ? top : 0)};
  // The top bit has no room in the fraction. In the exponent it doubles a bias that is taken off.
  if (magic & tops)
    return std::nullopt;
  return Biased{multiplyAdd(take(tops, isSigned ? 0 : tops), number(-1), take(~tops, 0)),
                isSigned ? 0 : -top};
}

} // namespace

Value decodePair(PtxBuilder &builder, Value low, Value high) {
  auto type = dyn_cast<FloatType>(low.getType());
  return type && type.getWidth() == 16 ? PairDecoder(builder, type).decode({low, high}) : nullptr;
}

} // namespace mlir::isaac::nvvm
