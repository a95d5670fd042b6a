// How a tile lies in shared memory, and how TMA or the threads move it.

#ifndef ISAAC_TRANSFORMS_LAUNCH_STAGING_H
#define ISAAC_TRANSFORMS_LAUNCH_STAGING_H

#include "Transforms/Analysis/TmaAccess.h"
#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

/// The value of a tiled subscript at its tile's first position.
LinearForm getCorner(const LinearForm &subscript);

/// A tiled access as TMA copies: one box for each panel of the shared tile, and each page.
struct TmaCopy {
  /// `order` lists the tile's axes as they should lie in shared memory, after the contiguous one.
  /// `used` is as for `isaac.gemm`, or empty.
  static std::optional<TmaCopy> plan(IndexAnalysis &analysis, const Access &access,
                                     ArrayRef<int64_t> order, ArrayRef<int64_t> used,
                                     StringRef &reason);

  /// Makes the panels one more dimension if it can, so that one box has them all. Gives the view of
  /// `buffer` that is then copied.
  Value joinPanels(TileBuilder &builder, BufferOp buffer);

  /// The coordinates of a box, and its bytes from the start of the shared tile.
  SmallVector<Value> getOrigin(TileBuilder &builder, int64_t panel, int64_t page = 0) const;
  int64_t getOffset(int64_t panel, int64_t page = 0) const {
    return (panel * shared.getPanelStride() + page * pageElements) * shared.getElementBytes();
  }

  SharedType shared;
  /// The axis that is contiguous.
  int64_t innerAxis = 0;
  int64_t panels = 1, pages = 1;
  SmallVector<int64_t> dims, box, steps;
  /// The last rows of the box that only unused results need. TMA is slow to fill them with zeros.
  int64_t unusedRows = 0;

  SmallVector<LinearForm> subscripts;
  /// As in `TmaAccess`.
  SmallVector<Value> cuts;

  /// With pages: the subscripts as they were written, and the rows and elements of one box.
  SmallVector<Value> pagedSubscripts;
  int64_t pageAxis = 0, pageRows = 0, pageElements = 0;
};

/// The axes of a tiled access by their stride in memory, and the aligned run along the first.
struct Grain {
  static Grain of(IndexAnalysis &analysis, const Access &access);
  /// That of the largest read behind `value`.
  static Grain ofSource(IndexAnalysis &analysis, Value value);

  /// A layout in which `threads` threads, or a few fewer, copy a tile of `shape` to or from
  /// `shared` by wide and coalesced accesses.
  ThreadLayoutAttr getLayout(SharedType shared, ArrayRef<int64_t> shape, int64_t threads) const;

  /// Whether `shared` is a swizzled tile whose rows run along another axis.
  bool isTransposedIn(SharedType shared) const {
    return shared.getSwizzle() && (!isContiguous || shared.getStrides()[order.front()] != 1);
  }

  SmallVector<int64_t> order;
  int64_t run = 1;
  bool isContiguous = false;
  /// Whether its elements are narrowed on their way, which takes them in pairs however they lie.
  bool isNarrowed = false;
};

/// The places that a window's `pixels` span, of which `used` matter, when its taps reach so much
/// further. What only unused pixels need may be the start of the next row, so a row that fits in
/// its tile gets no gap, and one wgmma can take many such rows.
inline int64_t getWindowSpan(int64_t pixels, int64_t used, int64_t reach) {
  return used + reach <= pixels ? pixels : pixels + reach;
}

/// A dense layout with the axes in `order`, swizzled if its rows allow. Where `accessBytes` is
/// below 16, the rows are padded instead, so that accesses of that size down a column don't
/// collide.
SharedType getStagingType(RankedTensorType tile, ArrayRef<int64_t> order, int64_t accessBytes = 16);

/// Whether `teams` take turns at one stage for an epilogue's reads of so many bytes, since one for
/// each would leave their loop too little shared memory.
inline bool sharesEpilogueStage(double bytes, int64_t teams) {
  return teams > 1 && bytes * double(teams) > 64 << 10;
}

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_STAGING_H
