#include "Simulator/Machine/Races.h"

#include <ranges>

namespace isaac::sim {

Agent Agents::add(Kind kind, const Warp *warp, const Agent *threads) {
  if (agents.size() == noAgent)
    throw Fault(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "a cluster initialises too many mbarriers");
  agents.push_back({kind, warp, threads});
  return agents.size() - 1;
}

Agents::Gap Agents::findGap(const Footprint &earlier, const Access &later) const {
  const Clock &clock = *later.clock;
  const Description &source = agents[earlier.agent];
  Gap gap = Gap::None;
  for (unsigned lane : EachLane{earlier.lanes}) {
    Clock::Entry whole = clock[earlier.agent], thread;
    if (source.kind == Kind::Warp) {
      thread = clock[source.threads[lane]];
      if (source.warp == later.origin.warp && later.origin.lanes == laneBit(lane))
        thread.seen = later.issued;
    }
    if (earlier.epoch > std::max(whole.seen, thread.seen))
      return Gap::Synchronization;
    if (crossesProxy(earlier, later) && earlier.epoch > std::max(whole.fenced, thread.fenced))
      gap = Gap::ProxyFence;
  }
  return gap;
}

std::string Agents::describe(Agent agent, bool isWrite) const {
  static constexpr std::array names = {"", "", "cp.async's ", "wgmma's ", "TMA's ", "TMA's "};
  Kind kind = agents[agent].kind;
  return concat(kind == Kind::Warp ? "the " : names[static_cast<size_t>(kind)],
                isWrite ? "write" : "read");
}

void Agents::reportRace(const Footprint &earlier, bool earlierIsWrite, const Access &later,
                        uint32_t address) const {
  Origin origin{agents[earlier.agent].warp, earlier.lanes, earlier.line};
  if (origin.warp == later.origin.warp && (origin.lanes & ~later.origin.lanes))
    origin.lanes &= ~later.origin.lanes;
  bool lacksFence = findGap(earlier, later) == Gap::ProxyFence;
  fail(later.origin, CUDA_ERROR_LAUNCH_FAILED,
       concat("shared-memory race at ", Hex{address}, ": no ",
              lacksFence ? "fence.proxy.async" : "barrier or wait", " orders ",
              describe(later.agent, later.isWrite), " here after ",
              describe(earlier.agent, earlierIsWrite), " by ", sim::describe(origin)));
}

void AccessHistory::reset(uint32_t bytes) {
  for (uint32_t index : used) {
    chunks[index].writes.clear();
    chunks[index].reads.clear();
    chunks[index].atomics.clear();
  }
  used.clear();
  chunks.resize((bytes + chunkBytes - 1) / chunkBytes);
}

void AccessHistory::touch(const Agents &agents, const Access &access, uint32_t address,
                          uint32_t bytes) {
  Chunk &chunk = chunks[address / chunkBytes];
  if (chunk.writes.empty() && chunk.reads.empty() && chunk.atomics.empty())
    used.push_back(address / chunkBytes);
  Footprint footprint = access.footprint();
  footprint.bytes = ((1U << bytes) - 1) << address % chunkBytes;

  for (const Footprint &write : chunk.writes)
    if ((write.bytes & footprint.bytes) && !agents.isOrdered(write, access) &&
        !(access.changesNothing && write.line == footprint.line))
      agents.reportRace(write, true, access, address);

  auto check = [&](const std::vector<Footprint> &earlier, bool areWrites) {
    for (const Footprint &other : earlier)
      if ((other.bytes & footprint.bytes) && !agents.isOrdered(other, access))
        agents.reportRace(other, areWrites, access, address);
  };
  if (!access.isAtomic)
    check(chunk.atomics, /*areWrites=*/true);
  if (access.isWrite)
    check(chunk.reads, /*areWrites=*/false);

  if (!access.isWrite || access.isAtomic) {
    // One footprint stands for all of an agent's reads of the same bytes, and one for its atomics.
    std::vector<Footprint> &alike = access.isAtomic ? chunk.atomics : chunk.reads;
    for (Footprint &other : std::views::reverse(alike)) {
      if (other.agent != footprint.agent || other.bytes != footprint.bytes)
        continue;
      if (other.epoch > (*access.clock)[other.agent].seen)
        footprint.lanes |= other.lanes;
      other = footprint;
      return;
    }
    alike.push_back(footprint);
    return;
  }

  // Whatever is ordered after this write is ordered after the accesses that it covers.
  for (std::vector<Footprint> *footprints : {&chunk.writes, &chunk.reads, &chunk.atomics}) {
    for (Footprint &covered : *footprints)
      covered.bytes &= ~footprint.bytes;
    std::erase_if(*footprints, [](const Footprint &covered) { return !covered.bytes; });
  }
  chunk.writes.push_back(footprint);
}

} // namespace isaac::sim
