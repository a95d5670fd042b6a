// What the compiler knows of each GPU architecture.
#ifndef ISAAC_TARGET_GPU_H
#define ISAAC_TARGET_GPU_H

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace isaac {

/// Limits and features hold for every GPU of the architecture. Counts and speeds differ by part,
/// and only steer the choice of a schedule. The table has those of the best-known part.
struct Gpu {
  std::string_view arch; ///< As PTX spells it: "sm_90a".
  int capability = 0;    ///< 10 * major + minor.
  int multiprocessors = 0;
  int threadsPerMultiprocessor = 0;
  int64_t sharedBytesPerBlock = 0;
  int64_t sharedBytesPerMultiprocessor = 0;
  int l2MiB = 0;
  int memoryGBPerSecond = 0; ///< The rate of its bus.
  bool hasWgmma = false;
  bool hasTma = false;
  /// The most blocks in a cluster: 1 without clusters. A part of a GPU may allow fewer than the
  /// whole.
  int maxClusterSize = 1;
  bool hasDependentLaunch = false;

  bool hasFp8() const { return capability >= 89; }
  double getL2Bytes() const { return 0x1p20 * l2MiB; }
  /// What device memory sustains.
  double getBytesPerSecond() const { return 0.895e9 * memoryGBPerSecond; }

  /// The text that `findGpu` turns back into this description. After the architecture come the
  /// multiprocessors, the largest cluster, the memory's rate and the L2 cache's size, up to the
  /// last that differs from the table's: an H200 is "sm_90a:132:16:4814:60".
  std::string name() const;
};

/// The string attribute in which a module names its GPU.
inline constexpr std::string_view gpuAttributeName = "isaac.gpu";

std::span<const Gpu> knownGpus();

/// The H100.
const Gpu &defaultGpu();

std::optional<Gpu> findGpu(std::string_view name);

/// The architecture whose code runs on a device of this compute capability.
std::optional<Gpu> findGpu(int major, int minor);

/// The message for a name that `findGpu` doesn't know; it lists the known ones.
std::string describeUnknownGpu(std::string_view name);

} // namespace isaac

#endif // ISAAC_TARGET_GPU_H
