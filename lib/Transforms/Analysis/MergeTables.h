// How the threads of a merge meet, and the tables in shared memory that this takes.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_MERGETABLES_H
#define ISAAC_TRANSFORMS_ANALYSIS_MERGETABLES_H

#include "dialect/TileOps.h"

namespace mlir::isaac {

/// Each of the merge's values has a table, with a row for each copy of the partial results. A row
/// has a slot for each group of threads that merge, even where groups hold copies.
class MergeTables {
public:
  explicit MergeTables(MergeOp merge);

  /// The table in which a block's warps meet, if `parts` is more than 1.
  SharedType getBlockTable(Type element) const { return getTable(element, parts, registers); }
  /// The table in which a cluster's blocks meet.
  SharedType getClusterTable(Type element) const { return getTable(element, blocks, received); }
  /// Of them all.
  int64_t countBytes() const;

  /// Anything narrower than a word is stored as one.
  static Type getStoredType(Type element);

  /// For each mode of the layout: how many of its threads meet by shuffles, or 0 if they don't
  /// merge.
  SmallVector<int64_t> inWarp;
  /// The copies that are left after the shuffles, the slots, and the cluster's blocks that merge.
  int64_t parts = 1, slots = 1, blocks = 1;
  /// A thread's partial results, and those of them that its block receives in a cluster.
  int64_t registers = 0, received = 0;

private:
  SharedType getTable(Type element, int64_t rows, int64_t length) const;

  mutable MergeOp merge;
};

/// Of the elements that a thread holds of a tile, how many make one block's `isaac.share`.
int64_t getShareLength(int64_t elements, int64_t blocks);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_MERGETABLES_H
