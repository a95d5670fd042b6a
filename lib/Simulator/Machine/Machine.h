#ifndef ISAAC_SIMULATOR_MACHINE_MACHINE_H
#define ISAAC_SIMULATOR_MACHINE_MACHINE_H

#include "Driver/Api.h"
#include "Simulator/Fault.h"
#include "Simulator/Machine/Kernel.h"
#include "Simulator/Machine/Races.h"

#include <deque>
#include <random>
#include <unordered_map>

/// The state of a running launch: one cluster at a time, with its blocks and their warps.
namespace isaac::sim {

struct Block;
struct Cluster;

constexpr unsigned warpsPerGroup = 4;
/// Fills fresh memory and registers. It is a NaN in every floating-point type.
constexpr std::byte poison{0xff};

struct Launch {
  const Kernel &kernel;
  Dim3 grid, threads, cluster;
  uint32_t dynamicSharedBytes;
  bool isDependent;
  std::vector<std::byte> parameters;
  std::span<const driver::AccessibleRange> ranges;
  uint64_t seed;
};

/// Runs a launch to its end, or throws the first fault.
void run(const Launch &launch);

/// Numbers asynchronous operations, which each thread commits in groups and later waits for.
class CommitGroups {
public:
  Epoch issue(LaneMask lanes);
  void commit(LaneMask lanes);
  /// Retires all but each thread's `keep` newest groups, and returns the last operation retired.
  Epoch wait(LaneMask lanes, size_t keep);
  Epoch lastIssued() const { return issued; }
  bool isIdle() const { return retired == issued; }

  Agent agent = noAgent;

private:
  Epoch issued = 0, retired = 0;
  std::array<Epoch, warpSize> newest{};
  std::array<std::vector<Epoch>, warpSize> groups;
};

/// Registers that a wgmma is still using.
class InFlightRegisters {
public:
  void mark(Slot slot, Epoch wgmma, bool isAccumulator);
  void retire(Epoch wgmma) { retired = std::max(retired, wgmma); }
  bool any() const { return newest > retired; }
  void check(const Instruction &instruction, const Origin &origin);

private:
  struct Mark {
    Epoch wgmma = 0;
    bool isAccumulator = false;
  };
  std::vector<Mark> marks;
  Epoch newest = 0, retired = 0;
};

/// The threads of a warp that are at the same instruction.
struct Path {
  uint32_t pc;
  LaneMask lanes;
  bool isBlocked = false;
};

/// All of a warp's state that starts afresh with each block.
struct WarpState {
  std::vector<Path> paths;
  LaneMask live = 0, carry = 0, passedGridWait = 0;
  unsigned line = 0;

  Agent agent = noAgent;
  /// Made when a thread first synchronises without the rest of its warp.
  std::array<Agent, warpSize> threadAgents;
  Epoch epoch = 1;
  Clock clock;
  /// What a relaxed arrival publishes.
  Clock atLastFence;

  /// The named barrier that the warp waits at, and the result of its last one.
  std::optional<unsigned> namedBarrier;
  unsigned barrierTrueCount = 0, barrierFalseCount = 0;
  /// The cluster barrier's phase that it has arrived in and not yet waited for.
  std::optional<uint32_t> clusterPhase;
  unsigned registerCount = 0;

  CommitGroups asyncCopies, tmaStores, wgmmas;
  Origin lastTmaStore{};
  InFlightRegisters inFlight;
  bool hasFencedWgmma = false;
  /// The wgmma that it waits at for the rest of its warpgroup.
  const void *awaitedWgmma = nullptr;
};

class Warp : public WarpState {
public:
  Warp(Block &block, unsigned index);
  void start();
  /// Runs until every thread is blocked or `branches` have been taken. Says whether any ran.
  bool run(unsigned branches);

  Lanes &operator[](Slot slot) { return registers[slot]; }
  Origin origin(LaneMask lanes) const { return {this, lanes, line}; }
  Access access(LaneMask lanes, bool isWrite) const {
    return {origin(lanes), agent, epoch, &clock, epoch, isWrite};
  }

  /// Orders all of the warp's accesses so far before all its later ones.
  void synchronize() { clock.raise(agent, {epoch++}); }
  /// Adds to `to` everything that happens before these threads' next instruction.
  void release(LaneMask lanes, Clock &to);
  void fenceProxy(LaneMask lanes);
  /// Starts an asynchronous access, which nothing is ordered after until its group is retired.
  Access issue(CommitGroups &groups, Agents::Kind kind, LaneMask lanes, bool isWrite);
  Epoch retire(CommitGroups &groups, LaneMask lanes, size_t keep);

  Block &block;
  Cluster &cluster;
  const Launch &launch;
  const unsigned index;
  std::vector<std::byte> local;

private:
  void publish(LaneMask lanes, Clock &to, Clock::Entry entry);
  Path *choosePath();
  bool advance(Path &path, unsigned &branches);
  void exit(LaneMask lanes);

  std::vector<Lanes> registers;
};

struct NamedBarrier {
  /// In threads. Expecting 0 means all those that have not exited.
  unsigned arrived = 0, expected = 0;
  unsigned trueCount = 0, falseCount = 0;
  Clock clock;
};

struct Mbarrier {
  void arrive(const Origin &origin, uint32_t count);
  void addTransfer(const Origin &origin, int64_t bytes);
  unsigned parity() const { return (phase - 1) % 2; }

  Footprint initialization;
  /// Its TMA loads' epoch is the number of the phase that they complete in, counting from 1.
  Agent agent;
  uint32_t expected, pending, phase = 1;
  int64_t pendingBytes = 0;
  Clock arriving, completed;

private:
  void completeIfDone();
};

struct Block {
  Block(Cluster &cluster, unsigned rank);
  void start(const Dim3 &blockId);
  void releaseIfComplete(unsigned barrier);
  void noteExit(Warp &warp);

  Cluster &cluster;
  const unsigned rank;
  Dim3 id{};
  std::deque<Warp> warps;
  unsigned liveWarps = 0;
  std::vector<std::byte> shared;
  AccessHistory history;
  std::array<NamedBarrier, 16> barriers;
  std::deque<Mbarrier> mbarriers;
  /// Registers a thread, summed over warps, that setmaxnreg has given up and not yet claimed.
  int spareRegisters = 0;
};

struct Cluster {
  explicit Cluster(const Launch &launch);
  void run(const Dim3 &clusterId);
  void releaseIfComplete();

  const Launch &launch;
  Dim3 id{};
  /// How many clusters have started, with this one.
  uint32_t ordinal = 0;
  /// For each page of global memory, the ordinal of the last to store to each byte, or 0.
  std::unordered_map<uint64_t, std::array<uint32_t, 1024>> writers;
  std::deque<Block> blocks;
  Agents agents;
  std::mt19937_64 random;
  /// Asynchronous work, which completes when the seed says.
  std::vector<std::function<void()>> pending;

  /// barrier.cluster, counted in warps.
  unsigned liveWarps = 0, arrivedWarps = 0;
  uint32_t phase = 0;
  Clock arriving, completed;

private:
  void completeOne();
  [[noreturn]] void reportDeadlock();
};

/// The position of the `index`th element of a box, x varying fastest.
inline Dim3 coordinates(uint64_t index, const Dim3 &dims) {
  return {static_cast<uint32_t>(index % dims[0]), static_cast<uint32_t>(index / dims[0] % dims[1]),
          static_cast<uint32_t>(index / dims[0] / dims[1])};
}

Lanes readSpecialRegister(const SpecialRegister &special, const Warp &warp);
/// Refuses a special register that is not simulated.
void checkSpecialRegister(const SpecialRegister &special);

} // namespace isaac::sim

#endif // ISAAC_SIMULATOR_MACHINE_MACHINE_H
