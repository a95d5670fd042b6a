#include "Simulator/Instructions/Mbarrier.h"

#include <cstring>

namespace isaac::sim {
namespace {

/// The bytes move at once: any access that could tell is reported as a race.
void decodeCopy(Decoder &decoder) {
  bool bypassesL1 = decoder.expectOneOf({"ca", "cg"});
  size_t operands = decoder.operandCount();
  if (decoder.take("L2::cache_hint"))
    decoder.source(--operands);
  decoder.takePrefixed("L2::");
  auto bytes = static_cast<uint32_t>(decoder.literal(2));
  if (decoder.takeSpace() != Space::Shared || decoder.takeSpace() != Space::Global ||
      (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8))))
    decoder.refuse();
  std::optional<Slot> sourceSize;
  if (operands > 3)
    sourceSize = decoder.source(3);
  bool ignoresSource = operands > 3 && decoder.isPredicate(3);

  decoder.emit([=, to = decoder.address(0), from = decoder.address(1)](Warp &warp, LaneMask lanes) {
    Access access = warp.issue(warp.asyncCopies, Agents::Kind::AsyncCopy, lanes, true);
    for (unsigned lane : EachLane{lanes}) {
      access.origin.lanes = laneBit(lane);
      uint32_t given = sourceSize ? warp[*sourceSize][lane] : bytes;
      given = ignoresSource ? (given & 1 ? 0 : bytes) : given;
      if (given > bytes)
        fail(access.origin, CUDA_ERROR_ILLEGAL_INSTRUCTION,
             concat("cp.async reads ", given, " bytes for a copy of ", bytes));
      SharedLocation location =
          locateShared(access.origin, Space::Shared, to.of(warp, lane), bytes, bytes);
      location.touch(access, bytes);
      std::memset(location.data(), 0, bytes);
      if (!given)
        continue;
      checkAlignment(access.origin, from.of(warp, lane), bytes);
      std::memcpy(location.data(), locateGlobal(access.origin, from.of(warp, lane), given, false),
                  given);
    }
  });
}

void decodeArrive(Decoder &decoder) {
  decoder.expect("arrive");
  decoder.expect("b64");
  bool isExpected = decoder.take("noinc");
  decoder.emit([=, barrier = MbarrierAddress{decoder.takeSpace(), decoder.address(0)}](
                   Warp &warp, LaneMask lanes) {
    for (LaneMask group; lanes; lanes &= ~group) {
      group = barrier.sharers(warp, lanes);
      Mbarrier &mbarrier = barrier.find(warp, firstLane(group));
      mbarrier.pending += isExpected ? 0 : std::popcount(group);
      warp.cluster.pending.emplace_back([&mbarrier, origin = warp.origin(group),
                                         agent = warp.asyncCopies.agent,
                                         copies = warp.asyncCopies.lastIssued()] {
        if (copies)
          mbarrier.arriving.raise(agent, {copies});
        for (unsigned lane : EachLane{origin.lanes})
          mbarrier.arrive({origin.warp, laneBit(lane), origin.line}, 1);
      });
    }
  });
}

bool decodeGroups(Decoder &decoder, CommitGroups WarpState::*groups) {
  bool waitsForAll = decoder.take("wait_all");
  bool commits = waitsForAll || decoder.take("commit_group");
  bool waits = waitsForAll || decoder.take("wait_group");
  if (!commits && !waits)
    return false;
  size_t keep = commits ? 0 : decoder.literal(0);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (commits)
      (warp.*groups).commit(lanes);
    if (waits)
      warp.retire(warp.*groups, lanes, keep);
  });
  return true;
}

} // namespace

void decodeAsyncStore(Decoder &decoder) {
  decoder.needCapability(90);
  decoder.take("weak");
  decoder.expect("mbarrier::complete_tx::bytes");
  std::optional<unsigned> vector = decoder.takeOneOf({"v2", "v4"});
  unsigned count = vector ? 2 << *vector : 1, wordBytes = decoder.takeType().bytes();
  uint32_t bytes = count * wordBytes;
  if (decoder.takeSpace() != Space::Cluster || wordBytes < 4 || bytes > 16)
    decoder.refuse();
  decoder.emit([=, to = decoder.address(0), values = decoder.sources(1, count),
                barrier = decoder.address(2)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane{lanes}) {
      std::array<std::byte, 16> data{};
      for (unsigned word = 0; word < count; ++word)
        std::memcpy(&data[size_t{word} * wordBytes], &warp[values[word]][lane], wordBytes);
      startDelivery(warp, lane,
                    {uint32_t(to.of(warp, lane)), uint32_t(barrier.of(warp, lane)), bytes, bytes},
                    [=](const Access &access, const SharedLocation &location) {
                      location.touch(access, bytes);
                      std::memcpy(location.data(), data.data(), bytes);
                    });
    }
    ++warp.epoch;
  });
}

bool decodeAsyncCopy(Decoder &decoder) {
  if (!decoder.is("cp") || decoder.take("reduce") || !decoder.take("async"))
    return false;
  if (decoder.take("bulk")) {
    decoder.needCapability(90);
    if (decoder.take("tensor")) {
      decodeTensorCopy(decoder);
      return true;
    }
    decoder.take("read");
    return decodeGroups(decoder, &WarpState::tmaStores);
  }
  if (decoder.take("mbarrier"))
    decodeArrive(decoder);
  else if (!decodeGroups(decoder, &WarpState::asyncCopies))
    decodeCopy(decoder);
  return true;
}

} // namespace isaac::sim
