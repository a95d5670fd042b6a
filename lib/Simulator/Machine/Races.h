#ifndef ISAAC_SIMULATOR_MACHINE_RACES_H
#define ISAAC_SIMULATOR_MACHINE_RACES_H

#include "Simulator/Machine/Clock.h"
#include "Simulator/Machine/Origin.h"

#include <string>

namespace isaac::sim {

/// What an access leaves behind for later ones to be checked against.
struct Footprint {
  Epoch epoch;
  LaneMask lanes;
  uint32_t line;
  Agent agent;
  /// Which bytes of its 16-byte chunk it touched.
  uint16_t bytes = 0;
};

struct Access {
  Origin origin;
  Agent agent;
  Epoch epoch;
  /// What happened before it, and the last epoch of its own threads that did.
  const Clock *clock;
  Epoch issued;
  bool isWrite = false;
  /// A store that leaves memory as it was does not race with a store from the same line.
  bool changesNothing = false;
  /// Such a write does not race with another.
  bool isAtomic = false;

  Footprint footprint() const { return {epoch, origin.lanes, origin.line, agent}; }
};

/// The agents of a cluster, and the order between their accesses.
class Agents {
public:
  enum class Kind : uint8_t { Warp, Thread, AsyncCopy, Wgmma, TmaLoad, TmaStore };

  /// A warp also gives the agents of its threads, by lane, which may change later.
  Agent add(Kind kind, const Warp *warp, const Agent *threads = nullptr);
  void clear() { agents.clear(); }
  /// Names the warp that reports should blame for the agent's accesses.
  void attribute(Agent agent, const Warp *warp) { agents[agent].warp = warp; }

  bool isOrdered(const Footprint &earlier, const Access &later) const {
    Clock::Entry entry = (*later.clock)[earlier.agent];
    if (earlier.epoch <= entry.seen &&
        (earlier.epoch <= entry.fenced || !crossesProxy(earlier, later)))
      return true;
    return findGap(earlier, later) == Gap::None;
  }
  [[noreturn]] void reportRace(const Footprint &earlier, bool earlierIsWrite, const Access &later,
                               uint32_t address) const;

private:
  enum class Gap : uint8_t { None, Synchronization, ProxyFence };
  struct Description {
    Kind kind;
    const Warp *warp;
    const Agent *threads;
  };

  bool usesAsyncProxy(Agent agent) const { return agents[agent].kind >= Kind::Wgmma; }
  bool crossesProxy(const Footprint &earlier, const Access &later) const {
    return usesAsyncProxy(later.agent) && !usesAsyncProxy(earlier.agent);
  }
  Gap findGap(const Footprint &earlier, const Access &later) const;
  std::string describe(Agent agent, bool isWrite) const;

  std::vector<Description> agents;
};

/// The last accesses to each byte of a block's shared memory.
class AccessHistory {
public:
  static constexpr uint32_t chunkBytes = 16;

  void reset(uint32_t bytes);
  /// Checks and records an access that lies within one chunk.
  void touch(const Agents &agents, const Access &access, uint32_t address, uint32_t bytes);

private:
  struct Chunk {
    std::vector<Footprint> writes, reads, atomics;
  };

  std::vector<Chunk> chunks;
  std::vector<uint32_t> used;
};

} // namespace isaac::sim

#endif // ISAAC_SIMULATOR_MACHINE_RACES_H
