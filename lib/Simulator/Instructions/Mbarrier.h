#ifndef ISAAC_SIMULATOR_INSTRUCTIONS_MBARRIER_H
#define ISAAC_SIMULATOR_INSTRUCTIONS_MBARRIER_H

#include "Simulator/Instructions/Decoder.h"
#include "Simulator/Machine/Memory.h"

namespace isaac::sim {

/// The operand that names an mbarrier.
struct MbarrierAddress {
  SharedLocation locate(Warp &warp, unsigned lane) const {
    return locateShared(warp.origin(laneBit(lane)), space, address.of(warp, lane), 8, 8);
  }
  Mbarrier &find(Warp &warp, unsigned lane) const {
    return findMbarrier(warp.access(laneBit(lane), false), locate(warp, lane));
  }
  /// Those of `lanes` that name the same mbarrier as the first of them.
  LaneMask sharers(Warp &warp, LaneMask lanes) const {
    uint64_t first = address.of(warp, firstLane(lanes));
    LaneMask same = 0;
    for (unsigned lane : EachLane{lanes})
      same |= address.of(warp, lane) == first ? laneBit(lane) : 0;
    return same;
  }

  Space space;
  Address address;
};

/// Bytes on their way to shared memory, which an mbarrier of the same block counts as they land.
struct Delivery {
  uint32_t destination, barrier, bytes, alignment;
};

/// Has `write` called when the seed says. It comes after what the thread has done in this epoch.
void startDelivery(Warp &warp, unsigned lane, const Delivery &delivery,
                   std::function<void(const Access &, const SharedLocation &)> write);

} // namespace isaac::sim

#endif // ISAAC_SIMULATOR_INSTRUCTIONS_MBARRIER_H
