#include "Simulator/Instructions/Decoder.h"

namespace isaac::sim {
namespace {

void decodeWarpBarrier(Decoder &decoder) {
  decoder.expect("sync");
  decoder.emitTogether([](Warp &warp, LaneMask lanes) { warp.release(lanes, warp.clock); },
                       decoder.source(0));
}

void arriveAtNamedBarrier(Warp &warp, LaneMask lanes, uint32_t index, uint32_t count, bool waits,
                          LaneMask ayes) {
  Origin origin = warp.origin(lanes);
  if (index >= warp.block.barriers.size())
    fail(origin, CUDA_ERROR_ILLEGAL_INSTRUCTION, concat("there is no barrier ", index));
  if (count % warpSize)
    fail(origin, CUDA_ERROR_ILLEGAL_INSTRUCTION,
         concat("a barrier's count of ", count, " threads is not a multiple of 32"));
  NamedBarrier &barrier = warp.block.barriers[index];
  auto threads = [&](uint32_t given) { return given ? given : warp.block.warps.size() * warpSize; };
  if (barrier.arrived && threads(barrier.expected) != threads(count))
    fail(origin, CUDA_ERROR_ILLEGAL_INSTRUCTION,
         concat("barrier ", index, " is in use with a count of ", threads(barrier.expected),
                " threads, not ", threads(count)));
  barrier.expected = count;
  barrier.arrived += warpSize;
  barrier.trueCount += std::popcount(lanes & ayes);
  barrier.falseCount += std::popcount(lanes & ~ayes);
  warp.release(lanes, barrier.clock);
  if (waits)
    warp.namedBarrier = index;
  warp.block.releaseIfComplete(index);
}

void decodeNamedBarrier(Decoder &decoder) {
  enum Mode : uint8_t { Arrive, Sync, Reduce };
  decoder.take("cta");
  unsigned mode = decoder.expectOneOf({"arrive", "sync", "red"}), reduction = 0;
  // bar.red has a result before the other operands, and a predicate after them.
  size_t first = mode == Reduce;
  Slot to = sinkSlot, predicate = sinkSlot, index = decoder.source(first);
  if (mode == Reduce) {
    reduction = decoder.expectOneOf({"popc", "and", "or"});
    decoder.takeType();
    to = decoder.result(0);
    predicate = decoder.source(decoder.operandCount() - 1);
  }
  std::optional<Slot> count;
  if (decoder.operandCount() > 1 + 2 * first || mode == Arrive)
    count = decoder.source(first + 1);

  decoder.emitTogether([=](Warp &warp, LaneMask lanes) {
    unsigned lane = firstLane(lanes);
    arriveAtNamedBarrier(warp, lanes, warp[index][lane], count ? warp[*count][lane] : 0,
                         mode != Arrive, trueLanes(warp[predicate]));
  });
  if (mode == Arrive)
    return;
  decoder.emitWait(
      [](Warp &warp, LaneMask lanes) { return warp.namedBarrier ? 0 : lanes; },
      [](Warp &warp, LaneMask) {
        unsigned index = warp.namedBarrier.value_or(0);
        const NamedBarrier &barrier = warp.block.barriers[index];
        return concat("barrier ", index, ", which has ", barrier.arrived, " of ",
                      barrier.expected ? barrier.expected : warp.block.liveWarps * warpSize,
                      " threads");
      },
      [=](Warp &warp, LaneMask lanes) {
        unsigned ayes = warp.barrierTrueCount;
        unsigned result =
            std::array<unsigned, 3>{ayes, !warp.barrierFalseCount, ayes != 0}[reduction];
        assignLanes(warp[to], lanes, [=](unsigned) { return result; });
      });
}

void decodeClusterBarrier(Decoder &decoder) {
  decoder.needCapability(90);
  if (decoder.take("arrive")) {
    bool isRelaxed = decoder.takeOneOf({"release", "relaxed"}) == 1;
    decoder.emitTogether([=](Warp &warp, LaneMask lanes) {
      if (warp.clusterPhase)
        fail(warp.origin(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "a second barrier.cluster.arrive comes before the wait for the first");
      Cluster &cluster = warp.cluster;
      if (isRelaxed)
        cluster.arriving.join(warp.atLastFence);
      else
        warp.release(lanes, cluster.arriving);
      warp.clusterPhase = cluster.phase;
      ++cluster.arrivedWarps;
      cluster.releaseIfComplete();
    });
    return;
  }
  decoder.expect("wait");
  decoder.take("acquire");
  decoder.emitTogether([](Warp &, LaneMask) {});
  decoder.emitWait(
      [](Warp &warp, LaneMask lanes) {
        return warp.clusterPhase && *warp.clusterPhase != warp.cluster.phase ? lanes : 0;
      },
      [](Warp &warp, LaneMask) {
        return concat("the cluster barrier, which has ", warp.cluster.arrivedWarps, " of ",
                      warp.cluster.liveWarps, " warps");
      },
      [](Warp &warp, LaneMask) {
        warp.clusterPhase.reset();
        warp.clock.join(warp.cluster.completed);
      });
}

void decodeFence(Decoder &decoder) {
  if (decoder.take("proxy")) {
    decoder.needCapability(90);
    decoder.expect("async");
    if (decoder.takeSpace() == Space::Global)
      return decoder.emitNothing();
    decoder.emit([](Warp &warp, LaneMask lanes) { warp.fenceProxy(lanes); });
    return;
  }
  decoder.take("mbarrier_init");
  decoder.takeOneOf({"sc", "acq_rel", "acquire", "release", "gl"});
  decoder.takeScope();
  decoder.emit([](Warp &warp, LaneMask lanes) { warp.release(lanes, warp.atLastFence); });
}

void decodeGridDependency(Decoder &decoder) {
  decoder.needCapability(90);
  if (decoder.expectOneOf({"wait", "launch_dependents"}))
    return decoder.emitNothing();
  decoder.emit([](Warp &warp, LaneMask lanes) { warp.passedGridWait |= lanes; });
}

void decodeSetMaxRegisters(Decoder &decoder) {
  decoder.needCapability(90);
  decoder.expectOneOf({"inc", "dec"});
  decoder.expect("sync");
  decoder.expect("aligned");
  decoder.expect("u32");
  auto count = static_cast<int>(decoder.literal(0));
  if (count < 24 || count > 256 || count % 8)
    decoder.refuse();
  auto needed = [count](Warp &warp) { return count - static_cast<int>(warp.registerCount); };
  decoder.emitTogether([](Warp &, LaneMask) {});
  decoder.emitWait(
      [=](Warp &warp, LaneMask lanes) {
        return needed(warp) <= warp.block.spareRegisters ? lanes : 0;
      },
      [=](Warp &warp, LaneMask) { return concat(needed(warp), " more registers a thread"); },
      [=](Warp &warp, LaneMask) {
        warp.block.spareRegisters -= needed(warp);
        warp.registerCount = count;
      });
}

} // namespace

bool decodeBarrier(Decoder &decoder) {
  if (decoder.is("bar") || decoder.is("barrier")) {
    decoder.take("aligned");
    if (decoder.take("warp"))
      decodeWarpBarrier(decoder);
    else if (decoder.take("cluster"))
      decodeClusterBarrier(decoder);
    else
      decodeNamedBarrier(decoder);
  } else if (decoder.is("fence") || decoder.is("membar")) {
    decodeFence(decoder);
  } else if (decoder.is("griddepcontrol")) {
    decodeGridDependency(decoder);
  } else if (decoder.is("setmaxnreg")) {
    decodeSetMaxRegisters(decoder);
  } else if (decoder.is("trap")) {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      fail(warp.origin(lanes), CUDA_ERROR_LAUNCH_FAILED,
           "the kernel traps, as it does where a 'checked' index is out of bounds");
    });
  } else {
    return false;
  }
  return true;
}

} // namespace isaac::sim
