#include "Simulator/Machine/Memory.h"

#include <cstring>

namespace isaac::sim {
namespace {

constexpr unsigned windowShift = 56;

/// What an initialised mbarrier's eight bytes hold.
struct MbarrierWord {
  static constexpr uint32_t validTag = 0xba221e25;
  uint32_t index, tag;
};

bool contains(uint64_t begin, uint64_t size, uint64_t address, uint64_t bytes) {
  return bytes <= size && address - begin <= size - bytes;
}

[[noreturn]] void failBounds(const Origin &origin, const char *space, uint64_t address,
                             uint64_t bytes, const std::string &where) {
  fail(origin, CUDA_ERROR_ILLEGAL_ADDRESS,
       concat("out-of-bounds access of ", bytes, " bytes of ", space, " memory at ", Hex{address},
              ", ", where));
}

std::string describeNearestRange(const Launch &launch, uint64_t address) {
  auto distance = [&](const driver::AccessibleRange &range) {
    return address < range.begin ? range.begin - address
                                 : address - std::min(address, range.begin + range.bytes);
  };
  auto nearest = std::ranges::min_element(launch.ranges, {}, distance);
  if (nearest == launch.ranges.end())
    return "and the launch has no arguments in memory";
  return concat("which is byte ", static_cast<int64_t>(address - nearest->begin), " of the ",
                nearest->bytes, " in the nearest argument or workspace");
}

} // namespace

uint64_t toGeneric(Space space, uint64_t address) {
  if (space == Space::Global || space == Space::Generic)
    return address;
  space = space == Space::Shared ? Space::Cluster : space;
  return static_cast<uint64_t>(space) << windowShift | static_cast<uint32_t>(address);
}

Space spaceOfGeneric(uint64_t address) {
  for (Space space : {Space::Parameter, Space::Local, Space::Cluster})
    if (address == toGeneric(space, address))
      return space;
  return Space::Global;
}

void failAlignment(const Origin &origin, uint64_t address, uint32_t alignment) {
  fail(origin, CUDA_ERROR_MISALIGNED_ADDRESS,
       concat("misaligned address ", Hex{address}, ", which must be a multiple of ", alignment));
}

SharedLocation locateShared(const Origin &origin, Space space, uint64_t address, uint32_t bytes,
                            uint32_t alignment) {
  if (space == Space::Generic && spaceOfGeneric(address) != Space::Cluster)
    fail(origin, CUDA_ERROR_INVALID_ADDRESS_SPACE,
         concat(Hex{address}, " is not in shared memory"));
  uint32_t rank = static_cast<uint32_t>(address) >> rankShift, offset = clusterAddress(0, address);
  Block *block = &origin.warp->block;
  if (rank != block->rank) {
    if (space == Space::Shared || rank >= block->cluster.blocks.size())
      failBounds(origin, "shared", static_cast<uint32_t>(address), bytes,
                 space == Space::Shared ? "outside the block" : "outside the cluster");
    block = &block->cluster.blocks[rank];
  }
  if (!block->liveWarps)
    fail(origin, CUDA_ERROR_ILLEGAL_ADDRESS,
         concat("access to the shared memory of block ", block->id[0], ", which has exited"));
  size_t size = block->shared.size() - firstSharedAddress;
  if (!contains(firstSharedAddress, size, offset, bytes))
    failBounds(origin, "shared", offset, bytes,
               concat("which is byte ", int64_t{offset} - firstSharedAddress, " of ", size));
  checkAlignment(origin, offset, alignment);
  return {block, offset};
}

void checkGridDependency(const Origin &origin) {
  if (LaneMask early = origin.lanes & ~origin.warp->passedGridWait)
    fail({origin.warp, early, origin.line}, CUDA_ERROR_LAUNCH_FAILED,
         "a dependent launch touches global memory before griddepcontrol.wait");
}

std::byte *locateGlobal(const Origin &origin, uint64_t address, uint64_t bytes, bool isWrite) {
  const Launch &launch = origin.warp->launch;
  auto *data = std::bit_cast<std::byte *>(address);
  bool isReadOnly = false;
  for (const driver::AccessibleRange &range : launch.ranges) {
    if (!contains(range.begin, range.bytes, address, bytes))
      continue;
    if (!isWrite || range.writable) {
      checkGridDependency(origin);
      return data;
    }
    isReadOnly = true;
  }
  for (std::span<const std::byte> table : launch.kernel.program.tables) {
    if (!contains(reinterpret_cast<uintptr_t>(table.data()), table.size(), address, bytes))
      continue;
    if (!isWrite)
      return data;
    isReadOnly = true;
  }
  if (isReadOnly)
    fail(origin, CUDA_ERROR_ILLEGAL_ADDRESS, concat("write to read-only memory at ", Hex{address}));
  failBounds(origin, "global", address, bytes, describeNearestRange(launch, address));
}

void checkGlobalStore(const Origin &origin, const std::byte *data,
                      std::span<const std::byte> given) {
  Cluster &cluster = origin.warp->cluster;
  const auto address = std::bit_cast<uint64_t>(data);
  constexpr size_t pageBytes = decltype(cluster.writers)::mapped_type().size();
  // A store is aligned to its size, so it lies within a page.
  uint32_t *writers = &cluster.writers[address / pageBytes][address % pageBytes];
  for (size_t i = 0; i < given.size(); ++i) {
    uint32_t before = std::exchange(writers[i], cluster.ordinal);
    if (before && before != cluster.ordinal && data[i] != given[i])
      fail(origin, CUDA_ERROR_LAUNCH_FAILED,
           concat("global-memory race at ", Hex{address + i},
                  ": a block of another cluster has stored a different value there"));
  }
}

std::byte *locatePrivateOrGlobal(Warp &warp, LaneMask lanes, Space space, uint64_t address,
                                 uint32_t bytes, bool isWrite) {
  Origin origin = warp.origin(lanes);
  if (space == Space::Global)
    return locateGlobal(origin, address, bytes, isWrite);
  bool isLocal = space == Space::Local;
  uint32_t offset = address;
  size_t size = isLocal ? warp.local.size() / warpSize : warp.launch.parameters.size();
  if (!contains(0, size, offset, bytes))
    failBounds(origin, isLocal ? "local" : "parameter", offset, bytes, concat("which has ", size));
  if (isLocal)
    return &warp.local[firstLane(lanes) * size + offset];
  if (isWrite)
    fail(origin, CUDA_ERROR_ILLEGAL_ADDRESS, "write to a kernel parameter");
  return const_cast<std::byte *>(&warp.launch.parameters[offset]);
}

void initializeMbarrier(Warp &warp, unsigned lane, const SharedLocation &location, uint32_t count) {
  Access access = warp.access(laneBit(lane), /*isWrite=*/true);
  location.touch(access, sizeof(MbarrierWord));
  std::deque<Mbarrier> &mbarriers = location.block->mbarriers;
  MbarrierWord word{static_cast<uint32_t>(mbarriers.size()), MbarrierWord::validTag};
  std::memcpy(location.data(), &word, sizeof word);
  Agent agent = warp.cluster.agents.add(Agents::Kind::TmaLoad, &warp);
  mbarriers.push_back({access.footprint(), agent, count, count});
}

Mbarrier &findMbarrier(const Access &access, const SharedLocation &location) {
  MbarrierWord word;
  std::memcpy(&word, location.data(), sizeof word);
  if (word.tag != MbarrierWord::validTag || word.index >= location.block->mbarriers.size())
    fail(access.origin, CUDA_ERROR_LAUNCH_FAILED,
         concat("the mbarrier at ", Hex{location.offset}, " of block ", location.block->id[0],
                " is not initialised yet, or has been overwritten"));
  Mbarrier &mbarrier = location.block->mbarriers[word.index];
  const Agents &agents = location.block->cluster.agents;
  if (!agents.isOrdered(mbarrier.initialization, access))
    agents.reportRace(mbarrier.initialization, true, access, location.offset);
  return mbarrier;
}

} // namespace isaac::sim
