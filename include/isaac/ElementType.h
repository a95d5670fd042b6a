#ifndef ISAAC_ELEMENTTYPE_H
#define ISAAC_ELEMENTTYPE_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace isaac {

/// Stored files hold these numbers, so new types go at the end.
enum class ElementType : uint8_t {
  Bool,
  I8,
  U8,
  I32,
  I64,
  F8E4M3,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
  I16,
  U16,
  U32,
  U64
};

namespace detail {
struct ElementTypeInfo {
  std::string_view name;
  size_t bytes;
};

inline constexpr std::array<ElementTypeInfo, 17> elementTypes = {{{"bool", 1},
                                                                  {"i8", 1},
                                                                  {"u8", 1},
                                                                  {"i32", 4},
                                                                  {"i64", 8},
                                                                  {"f8e4m3", 1},
                                                                  {"f8e5m2", 1},
                                                                  {"f16", 2},
                                                                  {"bf16", 2},
                                                                  {"f32", 4},
                                                                  {"f64", 8},
                                                                  {"c64", 8},
                                                                  {"c128", 16},
                                                                  {"i16", 2},
                                                                  {"u16", 2},
                                                                  {"u32", 4},
                                                                  {"u64", 8}}};
} // namespace detail

inline constexpr size_t numElementTypes = detail::elementTypes.size();

/// The type as the language spells it.
constexpr std::string_view nameOf(ElementType type) {
  return detail::elementTypes[static_cast<size_t>(type)].name;
}

constexpr size_t bytesOf(ElementType type) {
  return detail::elementTypes[static_cast<size_t>(type)].bytes;
}

constexpr bool isInteger(ElementType type) {
  return (type >= ElementType::I8 && type <= ElementType::I64) ||
         (type >= ElementType::I16 && type <= ElementType::U64);
}

constexpr bool isUnsigned(ElementType type) {
  return type == ElementType::U8 || (type >= ElementType::U16 && type <= ElementType::U64);
}

constexpr bool isFloat(ElementType type) {
  return type >= ElementType::F8E4M3 && type <= ElementType::F64;
}

constexpr bool isComplex(ElementType type) {
  return type == ElementType::C64 || type == ElementType::C128;
}

constexpr std::optional<ElementType> parseElementType(std::string_view name) {
  for (size_t i = 0; i < numElementTypes; ++i)
    if (detail::elementTypes[i].name == name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}

} // namespace isaac

#endif // ISAAC_ELEMENTTYPE_H
