#include "Simulator/Instructions/FloatFormat.h"
#include "Simulator/Instructions/Mbarrier.h"
#include "Simulator/Machine/TensorMap.h"

#include <cstring>

namespace isaac::sim {
namespace {

constexpr uint32_t chunkBytes = 16, boxAlignment = 128;

void roundToTf32(std::byte *chunk) {
  static const FloatFormat tf32({Type::TF32, 32});
  std::array<float, chunkBytes / sizeof(float)> values;
  std::memcpy(values.data(), chunk, chunkBytes);
  for (float &value : values)
    value = std::bit_cast<float>(static_cast<uint32_t>(tf32.encode(value)));
  std::memcpy(chunk, values.data(), chunkBytes);
}

/// One box of a tensor, which lies densely in shared memory but for the swizzle.
struct Box {
  uint32_t rowBytes() const { return map.box[0] * map.strides[0]; }

  uint32_t bytes() const {
    uint64_t total = rowBytes();
    for (unsigned dim = 1; dim < map.rank; ++dim)
      total *= map.boxElements(dim);
    return std::min<uint64_t>(total, UINT32_MAX);
  }

  /// The address of element 0 of the tensor's row that a row of the box lies in, if there is one.
  std::optional<uint64_t> rowAddress(uint32_t row) const {
    uint64_t address = map.address;
    for (unsigned dim = 1; dim < map.rank; ++dim) {
      uint64_t index = start[dim] + int64_t{row % map.boxElements(dim)} * map.steps[dim];
      if (index >= map.extents[dim])
        return std::nullopt;
      address += index * map.strides[dim];
      row /= map.boxElements(dim);
    }
    return address;
  }

  /// Moves the box to shared memory if the access is a write, and from it otherwise.
  void copy(const Access &access, const SharedLocation &base) const {
    const bool isLoad = access.isWrite;
    const int64_t first = start[0] * static_cast<int64_t>(map.strides[0]);
    const auto extent = static_cast<int64_t>(map.extents[0] * map.strides[0]);
    for (uint32_t row = 0, rows = bytes() / rowBytes(); row < rows; ++row) {
      std::optional<uint64_t> address = rowAddress(row);
      for (uint32_t column = 0; column < rowBytes(); column += chunkBytes) {
        SharedLocation chunk{
            base.block, swizzleAddress(base.offset + row * rowBytes() + column, map.swizzleBytes)};
        chunk.touch(access, chunkBytes);
        int64_t at = first + column;
        int64_t inside = address && at >= 0 ? std::clamp<int64_t>(extent - at, 0, chunkBytes) : 0;
        if (isLoad) {
          std::memset(chunk.data(), 0, chunkBytes);
          if (inside)
            std::memcpy(chunk.data(), locateGlobal(access.origin, *address + at, inside, false),
                        inside);
          if (map.roundsToTf32)
            roundToTf32(chunk.data());
        } else if (inside) {
          // As on hardware, a chunk that overhangs the end of a row is written whole.
          std::byte *data = locateGlobal(access.origin, *address + at, chunkBytes, true);
          checkGlobalStore(access.origin, data, {chunk.data(), chunkBytes});
          std::memcpy(data, chunk.data(), chunkBytes);
        }
      }
    }
  }

  TensorMap map;
  std::array<int64_t, TensorMap::maxRank> start;
};

/// The operand `[map, {x, y}]`.
struct BoxOperand {
  Box read(Warp &warp, unsigned lane) const {
    Origin origin = warp.origin(laneBit(lane));
    auto illegal = [&](const std::string &what) {
      fail(origin, CUDA_ERROR_ILLEGAL_INSTRUCTION, what);
    };
    checkGridDependency(origin);
    uint64_t address = map.of(warp, lane);
    Space space = spaceOfGeneric(address);
    if (space != Space::Parameter && space != Space::Global)
      illegal("a tensor map must be a grid-constant parameter or in global memory");
    checkAlignment(origin, address, 64);
    Box box{};
    std::memcpy(
        &box.map,
        locatePrivateOrGlobal(warp, origin.lanes, space, address, sizeof(CUtensorMap), false),
        sizeof box.map);
    if (box.map.tag != TensorMap::validTag)
      illegal("the operand is not a tensor map");
    if (box.map.rank != coordinates.size())
      illegal(concat("the tensor map has rank ", unsigned{box.map.rank}));
    for (size_t dim = 0; dim < coordinates.size(); ++dim)
      box.start[dim] = static_cast<int32_t>(warp[coordinates[dim]][lane]);
    if (box.start[0] * box.map.strides[0] % chunkBytes)
      illegal(concat("misaligned TMA box: inner coordinate ", box.start[0],
                     " is not at a multiple of 16 bytes"));
    return box;
  }

  Address map;
  std::vector<Slot> coordinates;
};

void decodeLoad(Decoder &decoder, Space space, unsigned rank) {
  decoder.expect("mbarrier::complete_tx::bytes");
  std::optional<Slot> multicast;
  if (decoder.take("multicast::cluster"))
    multicast = decoder.source(3);
  decoder.emit([=, to = decoder.address(0),
                from = BoxOperand{decoder.address(1), decoder.coordinates(1, rank)},
                barrier = decoder.address(2)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane{lanes}) {
      Origin origin = warp.origin(laneBit(lane));
      Box box = from.read(warp, lane);
      uint32_t destination = to.of(warp, lane), signal = barrier.of(warp, lane);
      locateShared(origin, space, destination, box.bytes(), boxAlignment);

      LaneMask ranks = multicast ? static_cast<uint16_t>(warp[*multicast][lane])
                                 : 1U << (destination >> rankShift);
      for (unsigned target : EachLane{ranks})
        startDelivery(warp, lane,
                      {clusterAddress(target, destination),
                       multicast ? clusterAddress(target, signal) : signal, box.bytes(),
                       boxAlignment},
                      std::bind_front(&Box::copy, box));
    }
    // What the threads do from here on does not come before the load.
    ++warp.epoch;
  });
}

/// The bytes move at once: any write to shared memory that could tell is reported as a race.
void decodeStore(Decoder &decoder, unsigned rank) {
  decoder.expect("bulk_group");
  decoder.emit([to = BoxOperand{decoder.address(0), decoder.coordinates(0, rank)},
                from = decoder.address(1)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane{lanes}) {
      Box box = to.read(warp, lane);
      Access access = warp.issue(warp.tmaStores, Agents::Kind::TmaStore, laneBit(lane), false);
      warp.lastTmaStore = access.origin;
      if (box.map.roundsToTf32)
        fail(access.origin, CUDA_ERROR_NOT_SUPPORTED,
             "the simulator does not store through a tf32 tensor map");
      if (std::ranges::min(box.start) < 0)
        fail(access.origin, CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "a TMA store starts at a negative coordinate");
      box.copy(access, locateShared(access.origin, Space::Shared, from.of(warp, lane), box.bytes(),
                                    boxAlignment));
    }
  });
}

} // namespace

void decodeTensorCopy(Decoder &decoder) {
  unsigned rank = 1 + decoder.expectOneOf({"1d", "2d", "3d", "4d", "5d"});
  decoder.take("tile");
  if (decoder.take("L2::cache_hint"))
    decoder.source(decoder.operandCount() - 1);
  if (decoder.take("prefetch")) {
    decoder.expect("L2");
    decoder.expect("global");
    decoder.coordinates(0, rank);
    return decoder.emitNothing();
  }
  Space to = decoder.takeSpace(), from = decoder.takeSpace();
  if (from == Space::Global && (to == Space::Shared || to == Space::Cluster))
    decodeLoad(decoder, to, rank);
  else if (from == Space::Shared && to == Space::Global)
    decodeStore(decoder, rank);
  else
    decoder.refuse();
}

} // namespace isaac::sim
