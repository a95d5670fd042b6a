#ifndef ISAAC_SIMULATOR_MACHINE_MEMORY_H
#define ISAAC_SIMULATOR_MACHINE_MEMORY_H

#include "Simulator/Machine/Machine.h"

/// Turns the addresses of each state space into host memory, checking every access.
namespace isaac::sim {

/// As on hardware, a shared address holds its block's rank in the cluster above its offset.
constexpr unsigned rankShift = 24;
inline uint32_t clusterAddress(unsigned rank, uint32_t offset) {
  return rank << rankShift | (offset & ((1U << rankShift) - 1));
}

/// Generic addresses of global memory are the host's. Other spaces lie in windows above them.
uint64_t toGeneric(Space space, uint64_t address);
Space spaceOfGeneric(uint64_t address);

struct SharedLocation {
  std::byte *data() const { return block->shared.data() + offset; }
  /// Checks the access for races. It must lie within one 16-byte chunk.
  void touch(const Access &access, uint32_t bytes) const {
    block->history.touch(block->cluster.agents, access, offset, bytes);
  }

  Block *block;
  uint32_t offset;
};

[[noreturn]] void failAlignment(const Origin &origin, uint64_t address, uint32_t alignment);
inline void checkAlignment(const Origin &origin, uint64_t address, uint32_t alignment) {
  if (address & (alignment - 1))
    failAlignment(origin, address, alignment);
}

/// `space` is Shared for the thread's own block, Cluster for any of its cluster, or Generic.
SharedLocation locateShared(const Origin &origin, Space space, uint64_t address, uint32_t bytes,
                            uint32_t alignment);
std::byte *locateGlobal(const Origin &origin, uint64_t address, uint64_t bytes, bool isWrite);
/// Precedes a store of `given` to global memory. Clusters have no order, so theirs must agree.
void checkGlobalStore(const Origin &origin, const std::byte *data,
                      std::span<const std::byte> given);
/// Locates an access in any space that is not shared memory.
std::byte *locatePrivateOrGlobal(Warp &warp, LaneMask lanes, Space space, uint64_t address,
                                 uint32_t bytes, bool isWrite);
/// Refuses global memory to threads of a dependent launch before their griddepcontrol.wait.
void checkGridDependency(const Origin &origin);

/// The mbarrier that mbarrier.init has made at a location.
Mbarrier &findMbarrier(const Access &access, const SharedLocation &location);
void initializeMbarrier(Warp &warp, unsigned lane, const SharedLocation &location, uint32_t count);

} // namespace isaac::sim

#endif // ISAAC_SIMULATOR_MACHINE_MEMORY_H
