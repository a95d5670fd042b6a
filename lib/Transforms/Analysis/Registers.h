// How many registers the threads of a block get.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_REGISTERS_H
#define ISAAC_TRANSFORMS_ANALYSIS_REGISTERS_H

#include "Target/ModuleGpu.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {

/// The registers that each thread of such a block starts with.
int64_t getLaunchRegisters(int64_t threads, int64_t occupancy);
inline int64_t getLaunchRegisters(GridOp grid) {
  return getLaunchRegisters(grid.getThreadCount(), int64_t(grid.getOccupancy()));
}

/// What each consumer and producer gets when `setmaxnreg` moves to the former what the latter don't
/// need. That takes whole warpgroups and one block to a multiprocessor; else both keep what they
/// have.
struct RegisterShares {
  /// A producer that copies has `heldWords` between its loads and its stores. Consumers whose
  /// products `overlap` need every register that can be spared.
  RegisterShares(int64_t consumers, int64_t copiers, int64_t heldWords, int64_t occupancy,
                 const Gpu &gpu, bool overlap = false);
  bool isMoved() const { return consumer != producer; }

  int64_t producerThreads, consumer, producer;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_REGISTERS_H
