// How TMA can fetch rows that don't start on multiples of 16 bytes, for threads to pick from.
//
// A box that starts up to 15 bytes early and is that much longer holds any row of an aligned
// matrix. In `x: bf16[K, 333]` the rows are not aligned to each other either, but every eighth is.
// So it is eight aligned matrices, its *classes*, and a tile is one box of each.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_LOOSEROWS_H
#define ISAAC_TRANSFORMS_ANALYSIS_LOOSEROWS_H

#include "Transforms/Analysis/Access.h"

namespace mlir::isaac {

struct LooseRows {
  static std::optional<LooseRows> match(IndexAnalysis &analysis, const Access &access);

  /// The elements of a box's row, for a tile that spans `length` of them from a multiple of
  /// `divisor`.
  static int64_t getPitch(int64_t length, int64_t divisor, int64_t elementBytes);

  /// The buffer's dimensions along a row, fastest first. Short ones join the next.
  SmallVector<int64_t> along;
  /// The others that matter. If there are several classes, the first has them.
  SmallVector<int64_t> across;
  int64_t classes = 1;
  /// An element's place in its row.
  LinearForm place;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_LOOSEROWS_H
