#include "Simulator/Instructions/Decoder.h"

namespace isaac::sim {
namespace {

uint64_t lowBits(unsigned count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

void decodeShift(Decoder &decoder) {
  Type type = decoder.takeType();
  if (decoder.is("shl"))
    decoder.emitLanewise<2>([](uint64_t a, uint32_t by) { return by < 64 ? a << by : 0; });
  else if (type.isSigned())
    decoder.emitLanewise<2>([extend = Extender(type)](uint64_t a, uint32_t by) {
      return static_cast<int64_t>(extend(a)) >> std::min(by, 63U);
    });
  else
    decoder.emitLanewise<2>(
        [mask = type.mask()](uint64_t a, uint32_t by) { return by < 64 ? (a & mask) >> by : 0; });
}

void decodeFunnelShift(Decoder &decoder) {
  bool isLeft = decoder.expectOneOf({"r", "l"}), clamps = decoder.expectOneOf({"wrap", "clamp"});
  decoder.expect("b32");
  decoder.emitLanewise<3>([=](uint32_t low, uint64_t high, uint32_t by) {
    by = clamps ? std::min(by, 32U) : by % 32;
    return (high << 32 | low) >> (isLeft ? 32 - by : by);
  });
}

void decodeExtract(Decoder &decoder) {
  Type type = decoder.takeType();
  decoder.emitLanewise<3>([type](uint64_t a, uint8_t position, uint8_t length) -> uint64_t {
    if (!length)
      return 0;
    unsigned end = std::min<unsigned>(position + length, type.bits);
    uint64_t mask = lowBits(position < end ? end - position : 0);
    bool isNegative = type.isSigned() && a >> (end - 1) & 1;
    return (a >> position % 64 & mask) | (isNegative ? ~mask : 0);
  });
}

void decodeInsert(Decoder &decoder) {
  decoder.takeType();
  decoder.emitLanewise<4>([](uint64_t field, uint64_t into, uint8_t position, uint8_t length) {
    uint64_t mask = position < 64 ? lowBits(length) << position : 0;
    return (into & ~mask) | (field << position % 64 & mask);
  });
}

void decodePermute(Decoder &decoder) {
  decoder.expect("b32");
  bool extractsForward = decoder.take("f4e");
  decoder.emitLanewise<3>([extractsForward](uint32_t low, uint64_t high, uint64_t selectors) {
    if (extractsForward)
      selectors = 0x3210 + 0x1111 * (selectors & 3);
    uint64_t bytes = high << 32 | low, result = 0;
    for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
      uint64_t byte = bytes >> (selectors & 7) * 8 & 0xff;
      result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << i * 8;
    }
    return result;
  });
}

void decodeTruthTable(Decoder &decoder) {
  decoder.expect("b32");
  decoder.emitLanewise<3>([table = decoder.literal(4)](uint64_t a, uint64_t b, uint64_t c) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

/// popc, clz, bfind and brev.
void decodeScan(Decoder &decoder) {
  Type type = decoder.takeType();
  if (decoder.is("popc")) {
    decoder.emitLanewise<1>([type](uint64_t a) { return std::popcount(a & type.mask()); });
  } else if (decoder.is("clz")) {
    decoder.emitLanewise<1>(
        [type](uint64_t a) { return type.bits - std::bit_width(a & type.mask()); });
  } else if (decoder.is("brev")) {
    decoder.emitLanewise<1>(
        [type](uint64_t a) { return __builtin_bitreverse64(a) >> (64 - type.bits); });
  } else {
    decoder.emitLanewise<1>([type, fromTop = decoder.take("shiftamt")](uint64_t a) {
      int width = std::bit_width((type.isSigned() && a & type.signBit() ? ~a : a) & type.mask());
      return fromTop && width ? type.bits - width : width - 1;
    });
  }
}

void decodeExtendField(Decoder &decoder) {
  bool clamps = decoder.expectOneOf({"wrap", "clamp"}), isSigned = decoder.takeType().isSigned();
  decoder.emitLanewise<2>([=](uint64_t a, uint32_t width) {
    uint64_t mask = lowBits(clamps ? std::min(width, 32U) : width % 32);
    return isSigned && a & mask & ~(mask >> 1) ? a | ~mask : a & mask;
  });
}

/// dp4a and dp2a.
void decodeDotProduct(Decoder &decoder) {
  unsigned count = decoder.is("dp4a") ? 4 : 2;
  unsigned skipped = count == 2 ? 16 * decoder.expectOneOf({"lo", "hi"}) : 0;
  Type left = decoder.takeType(), right = decoder.takeType();
  left.bits = 32 / count;
  right.bits = 8;
  decoder.emitLanewise<3>([=](uint64_t a, uint64_t b, uint64_t sum) {
    for (unsigned i = 0; i < count; ++i)
      sum += Extender(left)(a >> i * left.bits) * Extender(right)(b >> (skipped + i * 8));
    return sum;
  });
}

template <size_t arity, typename Compute>
void decodeLogic(Decoder &decoder, Compute compute) {
  decoder.takeType();
  decoder.emitLanewise<arity>(compute);
}

} // namespace

bool decodeBitwise(Decoder &decoder) {
  if (decoder.is("and"))
    decodeLogic<2>(decoder, std::bit_and<uint64_t>());
  else if (decoder.is("or"))
    decodeLogic<2>(decoder, std::bit_or<uint64_t>());
  else if (decoder.is("xor"))
    decodeLogic<2>(decoder, std::bit_xor<uint64_t>());
  else if (decoder.is("not"))
    decodeLogic<1>(decoder, std::bit_not<uint64_t>());
  else if (decoder.is("shl") || decoder.is("shr"))
    decodeShift(decoder);
  else if (decoder.is("shf"))
    decodeFunnelShift(decoder);
  else if (decoder.is("bfe"))
    decodeExtract(decoder);
  else if (decoder.is("bfi"))
    decodeInsert(decoder);
  else if (decoder.is("prmt"))
    decodePermute(decoder);
  else if (decoder.is("lop3"))
    decodeTruthTable(decoder);
  else if (decoder.is("popc") || decoder.is("clz") || decoder.is("bfind") || decoder.is("brev"))
    decodeScan(decoder);
  else if (decoder.is("szext"))
    decodeExtendField(decoder);
  else if (decoder.is("dp4a") || decoder.is("dp2a"))
    decodeDotProduct(decoder);
  else
    return false;
  return true;
}

} // namespace isaac::sim
