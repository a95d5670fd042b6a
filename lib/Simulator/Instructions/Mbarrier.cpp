#include "Simulator/Instructions/Mbarrier.h"

namespace isaac::sim {
namespace {

void decodeInit(Decoder &decoder, Space space) {
  decoder.emit([barrier = MbarrierAddress{space, decoder.address(0)},
                from = decoder.source(1)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane{lanes}) {
      auto count = static_cast<uint32_t>(warp[from][lane]);
      if (!count || count >= 1 << 20)
        fail(warp.origin(laneBit(lane)), CUDA_ERROR_ILLEGAL_INSTRUCTION,
             concat("an mbarrier's count of ", count, " is out of range"));
      initializeMbarrier(warp, lane, barrier.locate(warp, lane), count);
    }
  });
}

void decodeExpect(Decoder &decoder, Space space) {
  decoder.needCapability(90);
  decoder.emit([barrier = MbarrierAddress{space, decoder.address(0)},
                bytes = decoder.source(1)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane{lanes})
      barrier.find(warp, lane)
          .addTransfer(warp.origin(laneBit(lane)), static_cast<uint32_t>(warp[bytes][lane]));
  });
}

void decodeArrive(Decoder &decoder, Space space, bool isRelaxed) {
  bool expectsBytes = decoder.take("expect_tx");
  std::optional<Slot> amount;
  if (expectsBytes || decoder.operandCount() > 2) {
    decoder.needCapability(90);
    amount = decoder.source(2);
  }
  decoder.emit([=, state = decoder.result(0),
                barrier = MbarrierAddress{space, decoder.address(1)}](Warp &warp, LaneMask lanes) {
    while (lanes) {
      LaneMask group = barrier.sharers(warp, lanes);
      lanes &= ~group;
      Mbarrier &mbarrier = barrier.find(warp, firstLane(group));
      if (isRelaxed)
        mbarrier.arriving.join(warp.atLastFence);
      else
        warp.release(group, mbarrier.arriving);
      for (unsigned lane : EachLane{group}) {
        Origin origin = warp.origin(laneBit(lane));
        uint32_t value = amount ? warp[*amount][lane] : 1;
        warp[state][lane] = mbarrier.parity();
        if (expectsBytes)
          mbarrier.addTransfer(origin, value);
        mbarrier.arrive(origin, expectsBytes ? 1 : value);
      }
    }
  });
}

/// A wait here never times out, so that a loop around it cannot hide a deadlock.
void decodeWait(Decoder &decoder, Space space) {
  // The state that an arrival returns is the parity of its phase.
  decoder.take("parity");
  MbarrierAddress barrier{space == Space::Cluster ? Space::Shared : space, decoder.address(1)};
  Slot parity = decoder.source(2), to = decoder.result(0);
  if (decoder.operandCount() > 3)
    decoder.source(3);
  auto ready = [=](Warp &warp, LaneMask lanes) {
    LaneMask done = 0;
    for (LaneMask group; lanes; lanes &= ~group) {
      group = barrier.sharers(warp, lanes);
      LaneMask odd = trueLanes(warp[parity]);
      done |= group & (barrier.find(warp, firstLane(group)).parity() ? ~odd : odd);
    }
    return done;
  };
  auto explain = [=](Warp &warp, LaneMask lanes) {
    const Mbarrier &mbarrier = barrier.find(warp, firstLane(lanes));
    return concat("phase ", mbarrier.phase - 1, " of the mbarrier at ",
                  Hex{barrier.locate(warp, firstLane(lanes)).offset}, ", which lacks ",
                  mbarrier.pending, " of ", mbarrier.expected, " arrivals and ",
                  mbarrier.pendingBytes, " bytes");
  };
  decoder.emitWait(ready, explain, [=](Warp &warp, LaneMask lanes) {
    for (LaneMask rest = lanes; rest; rest &= ~barrier.sharers(warp, rest))
      warp.clock.join(barrier.find(warp, firstLane(rest)).completed);
    assignLanes(warp[to], lanes, [](unsigned) { return 1; });
  });
}

} // namespace

void startDelivery(Warp &warp, unsigned lane, const Delivery &delivery,
                   std::function<void(const Access &, const SharedLocation &)> write) {
  Access access = warp.access(laneBit(lane), /*isWrite=*/true);
  auto locate = [delivery, origin = access.origin] {
    return locateShared(origin, Space::Cluster, delivery.destination, delivery.bytes,
                        delivery.alignment);
  };
  locate();
  if (delivery.destination >> rankShift != delivery.barrier >> rankShift)
    fail(access.origin, CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "the mbarrier is in another block than the bytes that it counts");
  Mbarrier &mbarrier =
      findMbarrier(access, locateShared(access.origin, Space::Cluster, delivery.barrier, 8, 8));
  warp.cluster.pending.emplace_back(
      [=, &mbarrier, write = std::move(write), atIssue = warp.clock]() mutable {
        access.clock = &atIssue;
        access.agent = mbarrier.agent;
        access.epoch = mbarrier.phase;
        access.origin.warp->cluster.agents.attribute(mbarrier.agent, access.origin.warp);
        write(access, locate());
        mbarrier.addTransfer(access.origin, -int64_t{delivery.bytes});
      });
}

bool decodeMbarrier(Decoder &decoder) {
  if (!decoder.is("mbarrier"))
    return false;
  Space space = decoder.takeSpace();
  bool isRelaxed = decoder.takeOneOf({"relaxed", "release", "acquire"}) == 0;
  decoder.takeScope();
  decoder.expect("b64");
  if (decoder.take("init")) {
    decodeInit(decoder, space);
  } else if (decoder.take("arrive")) {
    decodeArrive(decoder, space, isRelaxed);
  } else if (decoder.take("expect_tx")) {
    decodeExpect(decoder, space);
  } else if (decoder.take("try_wait")) {
    decoder.needCapability(90);
    decodeWait(decoder, space);
  } else if (decoder.take("test_wait")) {
    decodeWait(decoder, space);
  } else {
    return false;
  }
  return true;
}

} // namespace isaac::sim
