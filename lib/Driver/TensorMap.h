// Encodes the descriptors of TMA's copies.
#ifndef ISAAC_DRIVER_TENSORMAP_H
#define ISAAC_DRIVER_TENSORMAP_H

#include "Driver/Driver.h"

#include <array>
#include <atomic>
#include <span>

namespace isaac::driver {

/// All that a tiled tensor map is made from. Entries past the rank are zero.
struct TensorMapRecipe {
  static constexpr unsigned maxRank = 5;

  CUdeviceptr address = 0;
  std::array<cuuint64_t, maxRank> dims = {};
  std::array<cuuint64_t, maxRank - 1> byteStrides = {};
  std::array<cuuint32_t, maxRank> box = {}, elementStrides = {};
  uint16_t rank = 0, elementBytes = 0, swizzleBytes = 0, roundsToTf32 = 0;
};

/// One context's maps. It remembers the recent ones, since the same tensors come again and the
/// driver takes long over each. Any thread may use it.
class TensorMaps {
public:
  TensorMaps(const Driver &driver, int gpu);

  /// The context must be current.
  CUresult encode(const TensorMapRecipe &recipe, CUtensorMap &map);

private:
  static constexpr unsigned hashBits = 8;
  struct Entry {
    CUtensorMap map = {};
    TensorMapRecipe recipe;
    /// A thread that finds it set does without the entry.
    std::atomic_flag isInUse;
  };

  CUresult askDriver(const TensorMapRecipe &recipe, CUtensorMap &map) const;

  const Driver &driver;
  bool needsMending;
  std::array<Entry, 1U << hashBits> entries;
};

/// NVIDIA's remedy for a fault in cuTensorMapEncodeTiled, from the release notes of driver 595. On
/// Blackwell, a copy may fault if its tensor isn't dense and lies in under 128 KiB of memory.
void mendTensorMap(CUtensorMap &map, unsigned elementBytes, std::span<const cuuint64_t> dims,
                   std::span<const cuuint64_t> byteStrides);

} // namespace isaac::driver

#endif // ISAAC_DRIVER_TENSORMAP_H
