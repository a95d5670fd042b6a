// The hardware model of a launch on the tensor cores.

#ifndef ISAAC_SEARCH_PRODUCTCOST_H
#define ISAAC_SEARCH_PRODUCTCOST_H

#include "Search/Workload.h"

namespace mlir::isaac {

/// Times are in cycles of the busiest multiprocessor.
struct ProductEstimate {
  /// What one step of a tile would take if only one thing held it back.
  struct Step {
    double tensor = 0, sharedMemory = 0, issue = 0;
    /// What the warps that multiply can't overlap with those three.
    double serial = 0;
    double l2 = 0, threadCopies = 0, copyLatency = 0;
    /// What it takes from the L2 cache.
    double fetchedBytes = 0;
    /// With all of them.
    double total = 0;
  };

  /// The same for what follows a tile's loop. The waiting comes on top of the others.
  struct Epilogue {
    double issue = 0, l1 = 0, l2 = 0, waiting = 0;
  };

  /// What the launch pays once.
  struct Overheads {
    double setUp = 0, filling = 0, prefetching = 0, merging = 0;
  };

  /// Where threads copy one step's operands: the loads of each, and the words that they fill in a
  /// copier.
  struct Copies {
    double loadsInFlight = 0, copierWords = 0, copierRegisters = 0;
  };

  /// Of a thread that multiplies.
  struct Registers {
    double sums = 0, needed = 0, available = 0;
  };

  double microseconds = 0;
  Step step;
  Epilogue epilogue;
  Overheads overheads;
  /// What the launch would take if only device memory held it back.
  double memory = 0;
  /// What the L2 cache takes for all the stores that leave a sector unfinished.
  double partialStores = 0;
  Copies copies;
  Registers registers;

  /// A step multiplies `rows` by `depth` with `depth` by `columns`, on one team's warps.
  double rows = 0, columns = 0, depth = 0, operandBytes = 0, warps = 0;
  /// All the tiles, and the part of the multiprocessors that have any.
  double tiles = 0, busy = 0;
  /// The tiles of the busiest one: all, those whose blocks are resident at once, and those whose
  /// loops and epilogues can overlap.
  double each = 0, together = 0, overlapping = 0;
  /// Those whose loops run at once.
  double looping = 0;
  /// How often it runs the product's loop, and that loop's length.
  double tilesInTurn = 0, steps = 0;
};

/// Nothing if the choice can't be worth trying.
std::optional<ProductEstimate> estimateProduct(const Workload &workload, const Gpu &gpu,
                                               const Choice &choice);

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_PRODUCTCOST_H
