#include "Transforms/Specialize/Bits.h"

#include "Transforms/Specialize/Numbers.h"

#include <cmath>

namespace mlir::isaac {

/// `Op` of an integer and a constant.
template <typename Op>
static Value apply(KernelBuilder &builder, Value value, int64_t constant) {
  return builder.make<Op>(value, builder.integer(value.getType(), constant));
}

static Value buildBits(KernelBuilder &builder, Value value) {
  return builder.make<arith::BitcastOp>(
      builder.getIntegerType(value.getType().getIntOrFloatBitWidth()), value);
}

Value buildEncoding(KernelBuilder &builder, Value element) {
  Value bits = buildBits(builder, element);
  if (bits.getType().isInteger(64))
    return bits;
  return buildConversion(builder, bits, builder.getI32Type(), /*fromUnsigned=*/true);
}

Value buildUnpacking(KernelBuilder &builder, StringRef format, Value code) {
  Type word = code.getType();
  if (format == "f8e8m0") {
    // The code 0 is 2^-127, a subnormal.
    constexpr int64_t least = 0x00400000, nan = 0x7fc00000;
    code = apply<arith::AndIOp>(builder, code, 0xff);
    Value bits = apply<arith::MaxSIOp>(builder, apply<arith::ShLIOp>(builder, code, 23), least);
    Value isNan = builder.compare(arith::CmpIPredicate::eq, code, builder.integer(word, 0xff));
    return builder.make<arith::BitcastOp>(builder.getF32Type(),
                                          builder.select(isNan, builder.integer(word, nan), bits));
  }
  // With its sign and its fraction in place, the code is an `f32` that is 2^126 times too small.
  Value spread = apply<arith::ShRSIOp>(builder, apply<arith::ShLIOp>(builder, code, 28), 6);
  Value tiny = builder.make<arith::BitcastOp>(builder.getF32Type(),
                                              apply<arith::AndIOp>(builder, spread, 0x81c00000));
  // Unlike a multiplication's, these factors are never regrouped with others.
  return builder.make<math::FmaOp>(tiny, builder.number(tiny, 0x1p126), builder.number(tiny, -0.0));
}

/// Ties go to the even code. A NaN becomes the largest number, as in the GPU's own conversion.
static Value buildNibble(KernelBuilder &builder, Value number) {
  using enum arith::CmpFPredicate;
  constexpr std::array midpoints = {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0};
  Type word = builder.getI32Type();
  Value size = builder.make<math::AbsFOp>(number), bits = buildBits(builder, number);
  Value isNegative =
      builder.both(builder.compare(arith::CmpIPredicate::slt, bits, builder.number(bits, 0)),
                   builder.make<arith::CmpFOp>(ORD, number, number));
  Value code = apply<arith::ShLIOp>(builder, buildConversion(builder, isNegative, word), 3);
  for (auto [below, midpoint] : llvm::enumerate(midpoints)) {
    Value isPast = builder.make<arith::CmpFOp>(below % 2 == 0 ? UGT : UGE, size,
                                               builder.number(size, midpoint));
    code = builder.make<arith::AddIOp>(code, buildConversion(builder, isPast, word));
  }
  return code;
}

/// Of the least power of two that is at least the magnitude, or else of the largest.
static Value buildExponent(KernelBuilder &builder, Value number) {
  constexpr int bias = 127, largest = 254;
  const llvm::fltSemantics &semantics = cast<FloatType>(number.getType()).getFloatSemantics();
  int64_t fraction = APFloat::semanticsPrecision(semantics) - 1;
  Type word = builder.getI32Type();
  Value size = builder.make<math::AbsFOp>(number);
  Value raised =
      apply<arith::AddIOp>(builder, buildBits(builder, size), (int64_t{1} << fraction) - 1);
  Value code = buildConversion(builder, apply<arith::ShRUIOp>(builder, raised, fraction), word);
  code = apply<arith::AddIOp>(builder, code, bias - APFloat::semanticsMaxExponent(semantics));
  code = builder.select(
      buildReal(builder, Function::Le, {size, builder.number(size, std::ldexp(1.0, -bias))}),
      builder.integer(word, 0), apply<arith::MinSIOp>(builder, code, largest));
  return builder.select(buildReal(builder, Function::IsNan, number),
                        builder.integer(word, largest + 1), code);
}

Value buildPacking(KernelBuilder &builder, StringRef format, Value number) {
  return format == "f8e8m0" ? buildExponent(builder, number) : buildNibble(builder, number);
}

/// Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
Value buildRandom(KernelBuilder &builder, Value seed, Value position, bool isUnsigned) {
  constexpr int rounds = 10;
  constexpr std::array<int64_t, 2> multipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<int64_t, 2> keySteps = {0x9E3779B9, 0xBB67AE85};
  Type word = builder.getI32Type();
  auto split = [&](Value wide) {
    return std::array{buildConversion(builder, wide, word),
                      buildConversion(builder, apply<arith::ShRUIOp>(builder, wide, 32), word)};
  };
  auto multiply = [&](Value value, int64_t factor) {
    Value wide = builder.make<arith::ExtUIOp>(builder.getI64Type(), value);
    return split(apply<arith::MulIOp>(builder, wide, factor));
  };
  auto mix = [&](Value a, Value b, Value c) {
    return builder.make<arith::XOrIOp>(builder.make<arith::XOrIOp>(a, b), c);
  };

  std::array key = split(seed);
  std::array counter = split(isUnsigned ? apply<arith::ShRUIOp>(builder, position, 2)
                                        : apply<FloorDivOp>(builder, position, 4));
  std::array state{counter[0], counter[1], builder.integer(word, 0), builder.integer(word, 0)};
  for (int round = 0; round < rounds; ++round) {
    std::array first = multiply(state[0], multipliers[0]);
    std::array second = multiply(state[2], multipliers[1]);
    state = {mix(second[1], state[1], key[0]), second[0], mix(first[1], state[3], key[1]),
             first[0]};
    for (auto [half, step] : llvm::zip(key, keySteps))
      half = apply<arith::AddIOp>(builder, half, step);
  }

  Value lane = apply<FloorModOp>(builder, position, 4), chosen = state[0];
  for (int64_t i = 1; i < std::ssize(state); ++i)
    chosen = builder.select(builder.compare(arith::CmpIPredicate::eq, lane, builder.index(i)),
                            state[i], chosen);
  Value whole =
      buildConversion(builder, apply<arith::ShRUIOp>(builder, chosen, 8), builder.getF32Type());
  return builder.make<arith::MulFOp>(whole, builder.number(whole, 0x1p-24));
}

} // namespace mlir::isaac
