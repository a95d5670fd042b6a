#include "isaac/Scalar.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

using namespace isaac;

namespace {
/// A float narrower than f32. LLVM's APFloat knows these, but the runtime library has no LLVM.
struct FloatFormat {
  int exponentBits;
  int mantissaBits;
  /// The bits of the largest finite value. Those just above are infinity, if there is one.
  unsigned largest;
  bool hasInfinity;
  bool saturates;

  unsigned signBit() const { return 1U << (exponentBits + mantissaBits); }
  int minExponent() const { return 2 - (1 << (exponentBits - 1)); }

  unsigned encode(double value) const {
    unsigned sign = std::signbit(value) ? signBit() : 0;
    if (std::isnan(value))
      return sign | (signBit() - 1);
    unsigned limit = saturates ? largest : largest + 1;
    if (std::isinf(value))
      return sign | limit;
    int exponent = std::max(std::ilogb(value), minExponent());
    // The mantissa's leading one, and any carry from rounding, add to the exponent's field.
    auto mantissa =
        static_cast<unsigned>(std::nearbyint(std::ldexp(std::abs(value), mantissaBits - exponent)));
    return sign |
           std::min(limit,
                    (static_cast<unsigned>(exponent - minExponent()) << mantissaBits) + mantissa);
  }

  double decode(unsigned bits) const {
    unsigned magnitude = bits & (signBit() - 1);
    double value = std::numeric_limits<double>::quiet_NaN();
    if (magnitude <= largest) {
      unsigned steps = std::max(magnitude >> mantissaBits, 1U) - 1;
      value = std::ldexp(magnitude - (steps << mantissaBits),
                         static_cast<int>(steps) + minExponent() - mantissaBits);
    } else if (hasInfinity && magnitude == largest + 1) {
      value = std::numeric_limits<double>::infinity();
    }
    return bits & signBit() ? -value : value;
  }
};
} // namespace

constexpr FloatFormat f8e4m3 = {4, 3, 0x7e, false, true};
constexpr FloatFormat f8e5m2 = {5, 2, 0x7b, true, true};
constexpr FloatFormat f16 = {5, 10, 0x7bff, true, false};
constexpr FloatFormat bf16 = {8, 7, 0x7f7f, true, false};

template <typename T>
static bool store(T value, void *element) {
  std::memcpy(element, &value, sizeof(T));
  return true;
}

template <typename T>
static T load(const void *element) {
  T value;
  std::memcpy(&value, element, sizeof(T));
  return value;
}

template <typename T>
static bool storeInteger(int64_t value, void *element) {
  return std::in_range<T>(value) && store(static_cast<T>(value), element);
}

static bool storeInteger(int64_t value, ElementType type, void *element) {
  switch (type) {
  case ElementType::Bool:
    return (value == 0 || value == 1) && store(value == 1, element);
  case ElementType::I8:
    return storeInteger<int8_t>(value, element);
  case ElementType::U8:
    return storeInteger<uint8_t>(value, element);
  case ElementType::I16:
    return storeInteger<int16_t>(value, element);
  case ElementType::U16:
    return storeInteger<uint16_t>(value, element);
  case ElementType::U32:
    return storeInteger<uint32_t>(value, element);
  case ElementType::I32:
    return storeInteger<int32_t>(value, element);
  default:
    return store(value, element);
  }
}

static bool storeFloat(std::complex<double> value, ElementType type, void *element) {
  switch (type) {
  case ElementType::F8E4M3:
    return store<uint8_t>(f8e4m3.encode(value.real()), element);
  case ElementType::F8E5M2:
    return store<uint8_t>(f8e5m2.encode(value.real()), element);
  case ElementType::F16:
    return store<uint16_t>(f16.encode(value.real()), element);
  case ElementType::BF16:
    return store<uint16_t>(bf16.encode(value.real()), element);
  case ElementType::F32:
    return store(static_cast<float>(value.real()), element);
  case ElementType::F64:
    return store(value.real(), element);
  case ElementType::C64:
    return store(std::complex<float>(value), element);
  case ElementType::C128:
    return store(value, element);
  default:
    return false;
  }
}

bool isaac::storeElement(const Scalar &value, ElementType type, void *element) {
  if (const auto *complex = std::get_if<std::complex<double>>(&value))
    return isComplex(type) && storeFloat(*complex, type, element);
  if (const auto *real = std::get_if<double>(&value))
    return storeFloat(*real, type, element);
  const bool *flag = std::get_if<bool>(&value);
  int64_t integer = flag ? *flag : std::get<int64_t>(value);
  if (isFloat(type) || isComplex(type))
    return storeFloat(static_cast<double>(integer), type, element);
  return storeInteger(integer, type, element);
}

Scalar isaac::loadElement(ElementType type, const void *element) {
  switch (type) {
  case ElementType::Bool:
    return load<uint8_t>(element) != 0;
  case ElementType::I8:
    return int64_t{load<int8_t>(element)};
  case ElementType::U8:
    return int64_t{load<uint8_t>(element)};
  case ElementType::I32:
    return int64_t{load<int32_t>(element)};
  case ElementType::I16:
    return int64_t{load<int16_t>(element)};
  case ElementType::U16:
    return int64_t{load<uint16_t>(element)};
  case ElementType::U32:
    return int64_t{load<uint32_t>(element)};
  case ElementType::I64:
  case ElementType::U64:
    return load<int64_t>(element);
  case ElementType::F8E4M3:
    return f8e4m3.decode(load<uint8_t>(element));
  case ElementType::F8E5M2:
    return f8e5m2.decode(load<uint8_t>(element));
  case ElementType::F16:
    return f16.decode(load<uint16_t>(element));
  case ElementType::BF16:
    return bf16.decode(load<uint16_t>(element));
  case ElementType::F32:
    return double{load<float>(element)};
  case ElementType::F64:
    return load<double>(element);
  case ElementType::C64:
    return std::complex<double>(load<std::complex<float>>(element));
  case ElementType::C128:
    break;
  }
  return load<std::complex<double>>(element);
}
