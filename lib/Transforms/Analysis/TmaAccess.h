// Whether TMA can do a read or a write. The search asks before tiling, and the passes after.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_TMAACCESS_H
#define ISAAC_TRANSFORMS_ANALYSIS_TMAACCESS_H

#include "Transforms/Analysis/Access.h"

namespace mlir::isaac {

/// Whether each subscript is a sum of walkers, none in two of them, and of what a tile has in
/// common.
bool isBox(ArrayRef<LinearForm> subscripts, bool isTiled);

/// An access that stays a box however it is tiled, or a stack of boxes.
struct TmaAccess {
  /// The buffer's dimensions that matter, the contiguous one first.
  SmallVector<int64_t> dims;
  /// For each of those. The row of a page counts as its walker.
  SmallVector<LinearForm> subscripts;
  /// A read such as `k[page[j // 16], j % 16, d]` is a box for each `pageRows` steps of this.
  Value pageWalker;
  int64_t pageRows = 0;
  /// The conditions of a read's mask that TMA ignores. Each bounds an index that a product sums
  /// over, and so cuts few of its steps.
  SmallVector<Value> cuts;
};

/// On failure, `reason` completes "TMA can't copy it because".
std::optional<TmaAccess> matchTma(IndexAnalysis &analysis, const Access &access, StringRef &reason);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_TMAACCESS_H
