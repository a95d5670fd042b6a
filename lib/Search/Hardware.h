// What the two hardware models share.

#ifndef ISAAC_SEARCH_HARDWARE_H
#define ISAAC_SEARCH_HARDWARE_H

#include "Search/Workload.h"

#include <cmath>

namespace mlir::isaac {

/// The least that the caches and device memory move.
inline constexpr double sectorBytes = 32;

inline constexpr double cyclesPerMicrosecond = 1700;

/// What a block should leave of shared memory for the L1 cache, whose size limits the loads that
/// its copiers can have in flight. The second is enough for pieces of 16 bytes.
inline constexpr int64_t copiersCacheBytes = 64 << 10, leastCopiersCacheBytes = 32 << 10;

/// What a thread of a product needs for its addresses and counters.
inline constexpr int addressingRegisters = 30;

/// Limits that overlap, but not perfectly: the largest decides, and the others still show.
inline double combineLimits(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// The same where the others show more or less than that, by `share`.
inline double combineLimits(std::initializer_list<double> times, double share) {
  double largest = std::max(times);
  return largest + share * (combineLimits(times) - largest);
}

inline double getMemoryMicroseconds(const Gpu &gpu, double bytes) {
  return bytes / (0.93e-6 * gpu.getBytesPerSecond());
}

/// The products that a multiprocessor's tensor cores make in a cycle.
inline double getTensorRate(const Gpu &gpu, Type operand, bool byWgmma) {
  if (operand.isF64())
    return 128;
  return (byWgmma ? 4096 : gpu.hasWgmma ? 2560 : 2048) * 8.0 / operand.getIntOrFloatBitWidth();
}

/// Each half of the L2 cache keeps its own copy of what its multiprocessors read.
inline bool overflowsCache(double bytes, const Gpu &gpu) { return 2 * bytes > gpu.getL2Bytes(); }

/// The part of a stream's bytes that go to or come from device memory. What one launch leaves for
/// the next stays in the L2 cache if it is small.
inline double getMemoryShare(const Workload::Stream &stream, const Gpu &gpu) {
  constexpr double smallShare = 0.97, shareByCache = 3.8;
  return stream.isArgument
             ? 1
             : std::min(smallShare + shareByCache * stream.bytes / gpu.getL2Bytes(), 1.0);
}

/// What it takes the L2 cache to answer prefetches of so many lines of `stream`. They pass the L1
/// cache by, so those of a small tensor that every block reads queue up at a few slices.
inline double getPrefetchMicroseconds(const Workload::Stream &stream, double lines) {
  constexpr double lineTime = 0.00051, slices = 100;
  return lineTime * lines / std::clamp(stream.bytes / 256, 1.0, slices);
}

/// The blocks that can run at once, with room for `resident` on a multiprocessor. A cluster lives
/// in one group of about 16 of those, which leaves some room over.
inline double countSlots(const Gpu &gpu, int64_t cluster, double resident) {
  double slots = gpu.multiprocessors * resident, size = double(cluster);
  if (cluster <= 2)
    return slots;
  double inGroups = std::floor(16 * resident / size) * std::floor(gpu.multiprocessors / 16.0);
  return size * std::max(std::min(inGroups, std::floor(0.9 * slots / size)), 1.0);
}

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_HARDWARE_H
