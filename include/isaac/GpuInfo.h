#ifndef ISAAC_GPUINFO_H
#define ISAAC_GPUINFO_H

#include <cstdint>
#include <string>

namespace isaac {

struct GpuInfo {
  std::string name;
  /// 90 for an H100.
  int computeCapability = 0;
  int multiprocessors = 0;
  int64_t l2Bytes = 0;
  double clockGHz = 0;
  double memoryGBPerSecond = 0;
};

} // namespace isaac

#endif // ISAAC_GPUINFO_H
