// What the search needs to know of a launch: its axes, its traffic and its arithmetic.

#ifndef ISAAC_SEARCH_WORKLOAD_H
#define ISAAC_SEARCH_WORKLOAD_H

#include "Search/Choice.h"
#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/PartialResults.h"

#include <vector>

namespace mlir::isaac {

/// Sets of axes are bit masks.
inline bool contains(SourceSet set, int64_t axis) { return set >> axis & 1; }

/// The product of `shape` along `axes`.
double countAlong(SourceSet axes, ArrayRef<int64_t> shape);
SourceSet toSet(ArrayRef<int64_t> axes);

struct Workload {
  /// A read or a write.
  struct Stream {
    /// The distinct elements in a tile of this shape.
    double getFootprint(ArrayRef<int64_t> shape) const;
    /// The same along one axis.
    int64_t getLength(ArrayRef<int64_t> shape, int64_t axis) const {
      return shares.empty() ? shape[axis] : llvm::divideCeilSigned(shape[axis], shares[axis]);
    }
    /// The consecutive elements that such a tile has, when its whole rows join up.
    int64_t getSpanLength(ArrayRef<int64_t> shape) const;
    /// The axis along which a warp reads a row of such a tile, or -1. That of a strided window
    /// leaves gaps.
    int64_t getRowAxis(ArrayRef<int64_t> shape) const;
    /// The elements of a loose row's box, or 0 if TMA can't fetch such a tile so.
    int64_t getLoosePitch(ArrayRef<int64_t> shape) const;
    /// The bytes that the option `spans` stages for such a tile.
    double getSpanBytes(ArrayRef<int64_t> shape) const;
    /// The boxes in which TMA fetches such a tile.
    double countBoxes(ArrayRef<int64_t> shape) const;
    /// TMA moves each of so many chunks of such a tile row by row, and a row is a power of two.
    double getBoxRowBytes(ArrayRef<int64_t> shape, int64_t chunks) const;
    /// The part of its rows that start inside a cache line, and so touch one more.
    double getMisalignment() const;
    /// Whether other data picks its rows.
    bool isGathered() const;
    bool isNarrow() const { return width * elementBytes < 16; }
    /// Whether the option `spans` can move it.
    bool hasSpans(ArrayRef<int64_t> shape) const {
      return getSpanLength(shape) * elementBytes >= 64;
    }
    /// Whether it is the first read of an argument, which is what a prefetch takes.
    bool isFetched() const { return isArgument && !isWrite && !isRepeat; }
    bool operator==(const Stream &) const = default;

    bool isWrite = false;
    int64_t elementBytes = 0;
    SourceSet axes = 0;
    /// In elements; 0 along the axes that it doesn't walk evenly.
    Sizes strides;
    /// Of a `Gather`: how many neighbours along each axis share an element. Else empty.
    Sizes shares;
    /// Those that walk backwards, along which TMA can copy no more than one place.
    SourceSet backwardAxes = 0;
    /// The axis of stride 1, or -1, and the aligned run along it.
    int64_t contiguous = -1, width = 1;
    /// For each dimension, the axes that walk it. Several make a window.
    SmallVector<SourceSet> dimensions;
    bool isArgument = false, suitsTma = false, isMasked = false;
    /// If TMA fetches it by pages, their rows.
    int64_t pageRows = 0;
    /// If TMA can fetch it only as loose rows: the axes along a row, and its slack.
    SourceSet looseAxes = 0;
    int64_t looseSlack = 0;
    /// Whether an index skips elements, as that of a strided convolution does.
    bool isStrided = false;
    /// If `width` takes the aligned vectors around a run and shifts them: the width without that.
    int64_t unshiftedWidth = 0;
    /// Whether an earlier loop makes the same access.
    bool isRepeat = false;
    /// Whether an earlier access reads the same memory along other axes.
    bool isTwin = false;
    /// Which of `loops` it is in.
    size_t loop = 0;
    /// In all.
    double bytes = 0;
  };

  /// The launch's own body, a reduction or an `isaac.each`.
  struct Loop {
    bool operator==(const Loop &) const = default;

    /// With those of the loops around it, and without.
    SourceSet axes = 0, ownAxes = 0;
    /// Instructions for each element, by the axes that they depend on.
    SmallVector<std::pair<SourceSet, double>> work;
    /// The 32-bit words of a reduction's results.
    int64_t resultWords = 0;
    /// The instructions that join a term to them.
    double combining = 0;

    /// The part of its steps that a filter is expected to leave.
    double keptShare = 1;
    /// Of a product: the axes along which that part moves, and whether its length then changes too.
    SourceSet movingAxes = 0;
    bool isUneven = false, isFromMemory = false;
    /// Or the filter leaves a range, as long as the axis counts here, which moves `slide` places
    /// with each step along these axes.
    SourceSet slidingAxes = 0;
    int64_t slide = 0;
  };

  /// An `isaac.partial`.
  struct Partial {
    bool operator==(const Partial &) const = default;

    /// The axes that its results have, and those that its terms have besides.
    SourceSet kept = 0, combined = 0;
    /// The 32-bit words of a result.
    int64_t words = 0;
    CarryingTiles carrying;
  };

  /// The left or right operands of the products.
  struct Side {
    bool operator==(const Side &) const = default;

    /// Fastest first.
    Sizes axes;
    int64_t operands = 0;
    /// The axes of each window's pixels and taps.
    SmallVector<std::pair<int64_t, int64_t>> windows;
    /// The reads behind them.
    SmallVector<size_t> streams;
    /// Whether the operands are those reads as they stand.
    bool isPlain = false;
    /// Whether they are decoded from integers, two at a time.
    bool isDecoded = false;
    /// Whether they must be computed in the registers of the warps that multiply: from the results
    /// of another product, under a running maximum, or beside other states.
    bool isFed = false;
    /// The instructions that compute them, for each element.
    double work = 0;
  };

  struct Product {
    bool operator==(const Product &) const = default;

    /// Whether it is for the tensor cores.
    bool isRaised = false;
    bool isWeighed = false, needsWholeDepth = false;
    /// For each element of a fed operand: its instructions, and those for special functions.
    double fedWork = 0, fedFunctions = 0;
    Side lhs, rhs;
    /// Fastest first.
    Sizes depth;
    Type operandType;
    int64_t products = 0, sums = 0, flush = 0, depthLimit = 0;
    size_t loop = 0;
  };

  static Workload of(LaunchOp launch);
  /// Sets `joinsPrevious` and `joinsNext`.
  void findNeighbours(LaunchOp launch);
  bool operator==(const Workload &) const = default;

  /// This, or what the choice's `realign` makes of it.
  const Workload &getUnder(const Choice &choice) const {
    return choice.realign && !realigned.empty() ? realigned.front() : *this;
  }
  size_t getRank() const { return extents.size(); }
  bool isParallel(int64_t axis) const { return contains(loops.front().axes, axis); }
  /// The tiles of this shape along `axes`.
  double countTiles(SourceSet axes, ArrayRef<int64_t> shape) const;
  double getBytes() const;
  /// Those of the reads behind `side`.
  double getBytes(const Side &side) const;
  /// Whether all tiles of this shape have the same partial results, which a block can then carry.
  bool canCarry(ArrayRef<int64_t> shape) const;
  /// What the partial results take to write and to read again.
  double countPartialBytes(const Gpu &gpu, const Choice &choice) const;
  /// The words for each result of the product, while its loop runs.
  double countAccumulators() const;
  /// The tile of a side's operand as it is staged, with each window as one patch.
  Sizes getPatch(const Side &side, const Choice &choice) const;
  double countPatch(const Side &side, const Choice &choice) const;
  /// Whether every step of the loop around a product would copy the same tile of `stream`.
  bool isResident(const Stream &stream, const Choice &choice) const {
    SourceSet varying = product->loop > 1 ? ~loops.front().axes : ~SourceSet(0);
    return choice.split == 1 && countTiles(stream.axes & varying, choice.sizes) == 1;
  }
  /// Whether all clusters read the same elements of `stream`, so that only one prefetches them.
  bool isCommon(const Stream &stream, const Choice &choice) const {
    return countTiles(stream.axes & loops.front().axes, choice.sizes) == 1;
  }
  SourceSet getBatchAxes() const {
    return loops.front().axes & ~toSet(product->lhs.axes) & ~toSet(product->rhs.axes);
  }
  bool isChained() const { return product && (product->lhs.isFed || product->rhs.isFed); }
  /// Whether wgmma can read a side of `owner` as TMA copies it.
  bool isReady(const Product &owner, const Side &side) const;
  /// The same for either instruction. For mma.sync, the threads take any box to their registers.
  bool isCopiedByTma(const Product &owner, const Side &side, bool wgmma) const;
  /// Whether wgmma can read the patches of a side's windows where they lie.
  bool suitsDescriptor(const Side &side, const Choice &choice) const;
  /// No summed index of a first layer is as deep as an instruction.
  bool isShallow() const;
  /// Whether the rows that TMA would copy of `stream` could be those of an operand.
  bool givesOperand(const Stream &stream, const Side &side) const;
  /// Whether the option `epilogue` stages `stream`.
  bool isEpilogueTile(const Stream &stream) const {
    return stream.loop == 0 && !stream.isWrite && stream.suitsTma && product->loop == 1 &&
           stream.axes == loops.front().axes;
  }

  /// A run-time extent counts as a typical value of its range.
  Sizes extents;
  /// The axes whose extent is known only at launch.
  SourceSet dynamicAxes = 0;
  /// Whether it runs in one grid with the launch before it, and with the one after it.
  bool joinsPrevious = false, joinsNext = false;
  std::vector<Stream> streams;
  std::vector<Loop> loops;
  std::vector<Partial> partials;
  /// Whether it only combines a few partial results of many words, such as moments. Its long code
  /// has then left the caches, and runs once.
  bool isCold = false;
  /// Of a sum of products, or of any reduction with the same reuse.
  std::optional<Product> product;
  /// The product that each step of that one makes first. Its left side is that of the fed operand.
  std::optional<Product> feeder;
  /// The same under the option `realign`, if that widens a large access.
  std::vector<Workload> realigned;
  /// In that one: the axis whose tiles move.
  int64_t realignedAxis = -1;
};

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_WORKLOAD_H
