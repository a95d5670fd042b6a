// NVIDIA's remedy for a fault in cuTensorMapEncodeTiled, from the release notes of driver 595. On
// Blackwell, a copy may fault if its tensor isn't dense and lies in under 128 KiB of memory.
#ifndef ISAAC_DRIVER_TENSORMAP_H
#define ISAAC_DRIVER_TENSORMAP_H

#include "Driver/Driver.h"

#include <span>

namespace isaac::driver {

bool needsMendedTensorMaps(const Driver &driver, int gpu);

/// Takes what the map was encoded from.
void mendTensorMap(CUtensorMap &map, unsigned elementBytes, std::span<const cuuint64_t> dims,
                   std::span<const cuuint64_t> byteStrides);

} // namespace isaac::driver

#endif // ISAAC_DRIVER_TENSORMAP_H
