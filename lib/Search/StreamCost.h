// The hardware model of a launch on the ordinary cores.

#ifndef ISAAC_SEARCH_STREAMCOST_H
#define ISAAC_SEARCH_STREAMCOST_H

#include "Search/Workload.h"

namespace mlir::isaac {

struct StreamEstimate {
  /// What one thread does in all the steps of its block.
  struct Tally {
    double instructions = 0;
    /// Those of one step of each loop, which is the size of the code.
    double code = 0;
    /// Those by which partial results meet.
    double mergeInstructions = 0;
    /// Its accesses to global memory, and its prefetches for them.
    double accesses = 0, prefetches = 0;
    /// For its whole warp: the cache lines that its accesses touch.
    double lines = 0;
    /// For its whole block: its traffic with the L2 cache, and its prefetches' microseconds there.
    double l2Bytes = 0, prefetching = 0;
    /// Of that traffic, the rest of the sectors that it writes in part.
    double unwrittenBytes = 0;
    /// For the whole launch, with what short rows waste.
    double memoryBytes = 0;
    /// In microseconds: the waits for loads, and for other threads' partial results.
    double loading = 0, merging = 0;
    /// Of the tiles that its block stages.
    double sharedBytes = 0;
    /// The most in any one loop.
    double liveWords = 0, steps = 1;
  };

  /// The microseconds that the launch would take if only one thing held it back.
  struct Limits {
    double issue = 0, l1 = 0, l2 = 0, starting = 0, waiting = 0, memory = 0;
    /// These two come on top of the others.
    double prefetching = 0, apart = 0;
  };

  double microseconds = 0;
  Limits limits;
  Tally tally;

  /// The tile of one thread.
  Sizes own;
  /// The part of the tiles' elements that are under a mask of their own, since a row may end there.
  double raggedShare = 0;
  /// Of a block.
  double threads = 0, warps = 0;
  /// Those that a thread needs, and those that it may have.
  double registers = 0, availableRegisters = 0;
  /// All the blocks, those of the busiest multiprocessor, and those that it runs at once.
  double blocks = 0, each = 0, resident = 0, waves = 0;
};

/// Nothing if the choice can't be worth trying.
std::optional<StreamEstimate> estimateStream(const Workload &workload, const Gpu &gpu,
                                             const Choice &choice);

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_STREAMCOST_H
