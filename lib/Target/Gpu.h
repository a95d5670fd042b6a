// What the compiler knows of each GPU architecture.
#ifndef ISAAC_TARGET_GPU_H
#define ISAAC_TARGET_GPU_H

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace isaac {

/// Limits and features hold for every GPU of the architecture. Counts and speeds are those of its
/// best-known part, and only steer the choice of a schedule.
struct Gpu {
  std::string_view arch; ///< As PTX spells it: "sm_90a".
  int capability = 0;    ///< 10 * major + minor.
  int multiprocessors = 0;
  int threadsPerMultiprocessor = 0;
  int64_t sharedBytesPerBlock = 0;
  int64_t sharedBytesPerMultiprocessor = 0;
  int64_t l2Bytes = 0;
  double bytesPerSecond = 0; ///< Of device memory.
  bool hasWgmma = false;
  bool hasTma = false;
  /// The most blocks in a cluster: 1 without clusters. A part of a GPU may allow fewer than the
  /// whole.
  int maxClusterSize = 1;
  bool hasDependentLaunch = false;

  bool hasFp8() const { return capability >= 89; }

  /// The text that `findGpu` turns back into this description: "sm_90a", or "sm_90a:114" for a part
  /// with another number of multiprocessors than the table's, or "sm_90a:32:8" for one whose
  /// clusters are smaller too.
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
