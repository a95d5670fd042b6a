#include "Driver/TensorMap.h"

using namespace isaac;

bool driver::needsMendedTensorMaps(const Driver &driver, int gpu) {
  int major = driver.attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  return major >= 10 && major <= 12;
}

void driver::mendTensorMap(CUtensorMap &map, unsigned elementBytes,
                           std::span<const cuuint64_t> dims,
                           std::span<const cuuint64_t> byteStrides) {
  // The allocation's size isn't known, but is at least what the tensor spans.
  constexpr double smallBytes = 128 << 10;
  auto spanned = static_cast<double>(dims[0] * elementBytes);
  for (size_t i = 1; i < dims.size(); ++i)
    spanned += static_cast<double>(dims[i] - 1) * static_cast<double>(byteStrides[i - 1]);
  constexpr unsigned faultyBit = 85;
  if (spanned < smallBytes)
    map.opaque[faultyBit / 64] &= ~(cuuint64_t{1} << (faultyBit % 64));
}
