#include "isaac/Tensor.h"

#include "Launch/Layout.h"
#include "isaac/DLPack.h"
#include "isaac/Error.h"

#include <algorithm>

using namespace isaac;

TensorView::TensorView(void *data, ElementType type, const Extents &shape, const Extents &strides,
                       Location location)
    : data(data), type(type), rank(shape.count), location(location) {
  if (size_t count = std::max(shape.count, strides.count); count > maxRank)
    throw ArgumentError("a tensor has " + std::to_string(count) + " dimensions; the most is " +
                        std::to_string(maxRank));
  std::copy_n(shape.values.begin(), shape.count, this->shape.begin());
  std::copy_n(strides.values.begin(), strides.count, this->strides.begin());
  if (strides.count == 0)
    setDenseStrides(*this);
  else if (strides.count != rank)
    throw ArgumentError("a tensor of shape " + formatShape(extents()) + " can't have the strides " +
                        formatShape({strides.values.data(), strides.count}));
}

int64_t TensorView::size() const {
  uint64_t count = 1;
  for (int64_t extent : extents())
    count *= extent;
  return static_cast<int64_t>(count);
}

void TensorView::checkInside(const void *begin, size_t bytes) const {
  std::optional<Footprint> footprint = footprintOf(*this);
  int64_t offset = static_cast<const char *>(data) - static_cast<const char *>(begin);
  if (!footprint || offset + footprint->begin < 0 ||
      offset + footprint->end > static_cast<int64_t>(bytes))
    throw ArgumentError("a view of shape " + formatShape(extents()) + " and strides " +
                        formatShape({strides.data(), rank}) + " reaches outside its buffer of " +
                        std::to_string(bytes / bytesOf(type)) + " elements");
}

// The numbers below are DLPack's ABI. Its header isn't needed to build against this library.

std::optional<ElementType> isaac::fromDLPackType(unsigned code, unsigned bits, unsigned lanes) {
  // In the order of ElementType: kDLBool, kDLInt, kDLUInt, kDLInt twice, kDLFloat8_e4m3fn,
  // kDLFloat8_e5m2, kDLFloat, kDLBfloat, kDLFloat twice, kDLComplex twice, kDLInt and kDLUInt three
  // times.
  constexpr std::array<unsigned, numElementTypes> codes = {6, 0, 1, 0, 0, 10, 12, 2, 4,
                                                           2, 2, 5, 5, 0, 1,  1,  1};
  for (size_t i = 0; i < codes.size() && lanes == 1; ++i)
    if (auto type = static_cast<ElementType>(i); codes[i] == code && 8 * bytesOf(type) == bits)
      return type;
  return std::nullopt;
}

Location isaac::fromDLPackDevice(int type, int id) {
  enum : uint8_t { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };
  switch (type) {
  case Cpu:
    return {MemoryKind::Host};
  case Cuda:
    return {MemoryKind::Device, id};
  case CudaHost:
    return {MemoryKind::Pinned};
  case CudaManaged:
    return {MemoryKind::Managed, id};
  default:
    throw ArgumentError("DLPack's device type " + std::to_string(type) +
                        " is neither the host nor a CUDA GPU");
  }
}
