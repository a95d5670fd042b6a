#ifndef ISAAC_TENSOR_H
#define ISAAC_TENSOR_H

#include "isaac/Borrowed.h"
#include "isaac/ElementType.h"
#include "isaac/Export.h"

#include <complex>
#include <initializer_list>
#include <ranges>
#include <span>

// CUDA's element types, declared so that their pointers convert without CUDA's headers.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct float2;
struct double2;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace isaac {

/// Storage for a float type that C++ lacks. `storeElement` and `loadElement` convert it.
template <ElementType Type, typename Bits>
struct SmallFloat {
  Bits bits;
};
using Half = SmallFloat<ElementType::F16, uint16_t>;
using BFloat16 = SmallFloat<ElementType::BF16, uint16_t>;
using Float8E4M3 = SmallFloat<ElementType::F8E4M3, uint8_t>;
using Float8E5M2 = SmallFloat<ElementType::F8E5M2, uint8_t>;

/// Maps a C++ type to its element type. Specialise it for types of your own.
template <typename T>
struct ElementTraits;

template <ElementType Type, typename Bits>
struct ElementTraits<SmallFloat<Type, Bits>> {
  static constexpr ElementType type = Type;
};

#define ISAAC_ELEMENT(Cpp, Element)                                                                \
  template <>                                                                                      \
  struct ElementTraits<Cpp> {                                                                      \
    static constexpr ElementType type = ElementType::Element;                                      \
  }
ISAAC_ELEMENT(bool, Bool);
ISAAC_ELEMENT(int8_t, I8);
ISAAC_ELEMENT(uint8_t, U8);
ISAAC_ELEMENT(int16_t, I16);
ISAAC_ELEMENT(uint16_t, U16);
ISAAC_ELEMENT(int32_t, I32);
ISAAC_ELEMENT(uint32_t, U32);
ISAAC_ELEMENT(long, I64);
ISAAC_ELEMENT(long long, I64);
ISAAC_ELEMENT(unsigned long, U64);
ISAAC_ELEMENT(unsigned long long, U64);
ISAAC_ELEMENT(float, F32);
ISAAC_ELEMENT(double, F64);
ISAAC_ELEMENT(std::complex<float>, C64);
ISAAC_ELEMENT(std::complex<double>, C128);
ISAAC_ELEMENT(__half, F16);
ISAAC_ELEMENT(__nv_bfloat16, BF16);
ISAAC_ELEMENT(__nv_fp8_e4m3, F8E4M3);
ISAAC_ELEMENT(__nv_fp8_e5m2, F8E5M2);
ISAAC_ELEMENT(float2, C64);
ISAAC_ELEMENT(double2, C128);
#undef ISAAC_ELEMENT

template <typename T>
concept Element = requires { ElementTraits<std::remove_cv_t<T>>::type; };

template <Element T>
inline constexpr ElementType elementTypeOf = ElementTraits<std::remove_cv_t<T>>::type;

enum class MemoryKind : uint8_t {
  Unknown, ///< Each call asks the driver.
  Host,    ///< Ordinary memory, which a GPU can't reach.
  Pinned,
  Device,
  Managed,
};

/// Where a pointer leads.
struct Location {
  MemoryKind kind = MemoryKind::Unknown;
  /// For `Device` and `Managed`: the GPU's ordinal.
  int gpu = 0;

  bool operator==(const Location &) const = default;
};

/// Asks the driver about any pointer. Without a driver, all memory is `Host`.
ISAAC_API Location locate(const void *pointer);

/// A typed, strided window on memory that someone else owns.
struct ISAAC_API TensorView {
  static constexpr unsigned maxRank = 16;

  /// A shape or strides: a braced list or a range, of any integer types.
  class Extents {
  public:
    struct Integer {
      template <std::convertible_to<int64_t> T>
        requires(!std::floating_point<T>)
      Integer(T number) : value(static_cast<int64_t>(number)) {}
      int64_t value;
    };

    Extents() {} // NOLINT(modernize-use-equals-default): leaves the values uninitialised.
    Extents(std::initializer_list<Integer> list) { append(list); }
    Extents(const int64_t *first, size_t size) { append(std::span(first, size)); }
    template <std::ranges::input_range Range>
      requires std::integral<std::ranges::range_value_t<Range>>
    Extents(const Range &range) {
      append(range);
    }

  private:
    friend TensorView;

    template <typename Range>
    void append(const Range &range) {
      for (Integer item : range)
        if (count++ < maxRank)
          values[count - 1] = item.value;
    }

    std::array<int64_t, maxRank> values;
    /// May be more than `values` holds, which the view then refuses.
    size_t count = 0;
  };

  /// The element [0, ..., 0]. May be null where the tensor is empty or is only being described.
  void *data = nullptr;
  ElementType type = ElementType::F32;
  bool readOnly = false;
  unsigned rank = 0;
  Location location;
  std::array<int64_t, maxRank> shape = {};
  /// In elements. They may be zero or negative.
  std::array<int64_t, maxRank> strides = {};

  TensorView() = default;

  /// Without strides the view is dense and row-major.
  TensorView(void *data, ElementType type, const Extents &shape, const Extents &strides = {},
             Location location = {});

  template <Element T>
  TensorView(T *data, const Extents &shape, const Extents &strides = {}, Location location = {})
      : TensorView(const_cast<std::remove_cv_t<T> *>(data), elementTypeOf<T>, shape, strides,
                   location) {
    readOnly = std::is_const_v<T>;
  }

  std::span<const int64_t> extents() const { return {shape.data(), rank}; }
  /// The number of elements.
  int64_t size() const;
  /// Throws ArgumentError if an element lies outside the given bytes.
  void checkInside(const void *begin, size_t bytes) const;
};

/// Views ordinary host memory, which a kernel on `Device::Cuda` copies over and back.
template <Element T>
TensorView hostView(T *data, const TensorView::Extents &shape,
                    const TensorView::Extents &strides = {}) {
  return {data, shape, strides, {MemoryKind::Host}};
}

} // namespace isaac

#endif // ISAAC_TENSOR_H
