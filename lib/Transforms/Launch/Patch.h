// Lets the threads stage a window once for all its taps, as a TMA box does.
//
// A tile that depends on a pixel `p < 8` and a tap `r < 3` only through `p + r` has 10 different
// values along the two. Computing it for `p < 10` and `r = 0` gives them all: that is its *patch*.

#ifndef ISAAC_TRANSFORMS_LAUNCH_PATCH_H
#define ISAAC_TRANSFORMS_LAUNCH_PATCH_H

#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

struct Patch {
  /// Of an operand of `gemm` that spans the axes `side`. It is the whole tile if that has no
  /// window.
  static Patch of(IndexAnalysis &analysis, GemmOp gemm, Value tile, ArrayRef<int64_t> side);

  /// Has `relayout` compute the patch in place of the tile.
  void restrict(Relayout &relayout) const;
  /// Where the whole `tile` is, once the patch is in `shared`.
  SharedType getView(Value tile, SharedType shared) const;
  /// Where its elements go, for an `isaac.put` in that view. Null if it is the whole tile.
  Value buildOffsets(TileBuilder &builder, SharedType view, Attribute layout) const;

  Position shape;
  /// The axes of each window's pixels and taps.
  SmallVector<std::pair<int64_t, int64_t>> windows;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_PATCH_H
