// How TMA can fetch rows that don't start on multiples of 16 bytes, for threads to pick from.
//
// A box that starts up to 15 bytes early and is that much longer holds any row of an aligned
// matrix. In `x: bf16[K, 333]` the rows are not aligned to each other either, but every eighth is.
// TMA is told that the eight rows of such a group are 328 elements apart, so each lies 5 places
// further into its row of the box than the one before.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_LOOSEROWS_H
#define ISAAC_TRANSFORMS_ANALYSIS_LOOSEROWS_H

#include "Transforms/Analysis/Access.h"

namespace mlir::isaac {

struct LooseRows {
  static std::optional<LooseRows> match(IndexAnalysis &analysis, const Access &access);

  /// The elements of a box's row, for a tile that spans `length` of them from a multiple of
  /// `divisor`.
  static int64_t getPitch(int64_t length, int64_t divisor, int64_t elementBytes);

  /// What the skew adds to a row's length.
  int64_t getSlack() const { return (group - 1) * skew; }

  /// The buffer's dimensions along a row, fastest first. Short ones join the next.
  SmallVector<int64_t> along;
  /// The others that matter. If rows come in groups, those are along the first.
  SmallVector<int64_t> across;
  /// The rows of a group, and how many places each lies further in.
  int64_t group = 1, skew = 0;
  /// An element's place in its row.
  LinearForm place;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_LOOSEROWS_H
