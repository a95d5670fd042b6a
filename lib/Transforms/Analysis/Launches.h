// The launches of a module, and the axes that tiling gives each.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_LAUNCHES_H
#define ISAAC_TRANSFORMS_ANALYSIS_LAUNCHES_H

#include "Target/Gpu.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {

using ::isaac::Gpu;

/// A launch's indices come first, then those of the scopes directly inside it, and so on. Scopes at
/// one depth run one after another, so they share axes, lined up by their last indices.
struct LaunchAxes {
  struct Axis {
    /// 0 for the launch's own.
    unsigned depth = 0;
    /// The most values that one of its indices takes.
    int64_t extent = 1;
  };

  explicit LaunchAxes(LaunchOp launch);

  SmallVector<int64_t> getAxes(ValueRange indices) const;

  SmallVector<Axis> axes;
  llvm::MapVector<Value, int64_t> axisOf;
};

/// Calls `change` on the launch of that `number`, or on all if it is negative. Each must be an op
/// named `expected`; `hint` says which pass makes it so.
LogicalResult changeLaunches(ModuleOp module, int number, StringRef expected, StringRef hint,
                             function_ref<LogicalResult(Operation *, const Gpu &)> change);

/// The same for launches whose tiles have layouts.
LogicalResult changeGrids(ModuleOp module, int number,
                          function_ref<LogicalResult(GridOp, const Gpu &)> change);

/// `order` followed by the axes below `count` that it lacks, backwards.
FailureOr<SmallVector<int64_t>> completeOrder(Operation *op, ArrayRef<int64_t> order,
                                              int64_t count);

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

/// Of the elements that a thread holds of a tile, how many make one block's `isaac.share`.
int64_t getShareLength(int64_t elements, int64_t blocks);

/// The number of elements in a tile of this shape.
int64_t countElements(ArrayRef<int64_t> shape);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_LAUNCHES_H
