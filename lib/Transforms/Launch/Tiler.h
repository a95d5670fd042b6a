// Turns the scalar body of a launch into code on tiles.

#ifndef ISAAC_TRANSFORMS_LAUNCH_TILER_H
#define ISAAC_TRANSFORMS_LAUNCH_TILER_H

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/LaunchAxes.h"
#include "Transforms/Launch/Realigner.h"
#include "dialect/PartialOps.h"

namespace mlir::isaac {

/// Where a tile overhangs an extent, the values of the spare elements don't matter: reads are kept
/// inside their buffers, terms become the identity, and writes are masked.
class Tiler {
public:
  /// The blocks that share the loops directly inside the launch, of which this is number `rank`.
  struct Split {
    int64_t blocks;
    Value rank;
    /// The option of that name.
    int64_t interleave;
  };

  Tiler(TileBuilder &builder, const LaunchAxes &axes, ArrayRef<int64_t> sizes, Split split,
        Realigner *realigner)
      : builder(builder), axes(axes), sizes(sizes), split(split), realigner(realigner) {}

  /// Makes `index` the tile of that `number`, which with `mayOvershoot` can lie past the extent.
  void bind(Value index, Value number, bool mayOvershoot);
  /// Moves the tile of a realigned index of `scope` back, once all its indices are bound.
  void realign(IndexScope scope);
  /// As `bind`, but a tile that would overhang moves back, to overlap the one before it.
  void bindInside(Value index, Value number);
  /// Builds the writes of a launch or an `isaac.each`, and all that they need.
  void tileBody(IndexScope scope);
  /// Builds a block's loop over the tiles below `total`, which carries these `partials`.
  void buildTileLoop(GridOp grid, Value total, ArrayRef<PartialOp> partials,
                     function_ref<void(Value number)> buildTile);
  /// Replaces each `isaac.parts` of the launch by its number. Nothing may be built afterwards.
  void settleParts();

private:
  /// The tiles of a scope, numbered with its last index fastest.
  struct Steps {
    Value first, end;
    /// For each index.
    SmallVector<Value> counts;
    /// The most that one block takes.
    int64_t most = 0;
    bool mayOvershoot = false;
  };
  /// What the loop of a reduction carries.
  class Fold;

  int64_t getMostSkew(Value index) const {
    return realigner ? realigner->getMostSkew(axes.axisOf.lookup(index)) : 0;
  }
  /// Those that cover the values of `index` below `end`.
  Value countTiles(Value index, Value end);
  Value getTileFrom(Value start, int64_t axis);
  Value get(Value value);
  SmallVector<Value> get(ValueRange values);
  Position getShapeOver(ValueRange indices) const;
  Value getInside(ValueRange indices);
  Value getShare(Operation *op);

  Value tileElementwise(Operation *op);
  std::optional<Realigner::Flat> flatten(Operation *access, ValueRange subscripts);
  Value tileRead(ReadOp read);
  void tileWrite(WriteOp write);
  void tileEach(EachOp each);

  Steps planSteps(IndexScope scope);
  /// Leaves this block's share of them.
  void shareSteps(IndexScope scope, Steps &steps);
  /// Whether the split takes all of `index` at once, in pieces.
  bool isInterleaved(Value index, const Steps &steps) const;
  void bindInterleaved(Value index);
  void bindStep(IndexScope scope, const Steps &steps, Value step);

  // TileFilters.cpp
  Value buildHull(const IndexBound &bound, bool isUniform);
  Value scanHull(const IndexBound &bound);
  void shortenByFilter(ReduceOp reduce, Steps &steps);
  Value holdsThroughout(Value condition);
  /// As `TileBuilder::choose`, but only the steps of a product's loop that `mask` cuts pay for it.
  Value chooseWhereCut(Value mask, Value kept, Value otherwise);

  // TilePartials.cpp
  struct Part {
    Value number, count;
    /// Null, or false in a block that overshoots.
    Value exists;
  };
  Value getOwned(ValueRange indices);
  SmallVector<Value> startPartial(PartialOp op);
  void weighTerms(PartialOp op, MutableArrayRef<Value> terms, Value lowest);
  void tilePartial(PartialOp op);
  void writePartial(PartialOp op, ValueRange partials, const Part &part);

  // TileWeights.cpp
  Value weigh(FloatAttr rate, Value exponent, Value top);
  /// The next `level` that weights are relative to. It moves only once `top` is well above it.
  Value followLoosely(FloatAttr rate, Value level, Value top);
  /// With `isSeldom`, the scale is mostly 1.
  Value rescale(Value sum, Value scale, bool isSeldom);

  // TileReductions.cpp
  SmallVector<Value> tileReduce(ReduceOp reduce);

  // TileRepairs.cpp
  Value tileGuarded(Value value, ReduceOp reduce, Value otherwise);

  TileBuilder &builder;
  const LaunchAxes &axes;
  Position sizes;
  Split split;
  /// Null without the option `realign`.
  Realigner *realigner;

  DenseMap<Value, Value> tiles;
  /// For an index: the number of its tile.
  DenseMap<Value, Value> numbers;
  /// The indices whose last tile moves back.
  DenseSet<Value> overlapping;
  /// For an index whose tile may overhang: where it doesn't.
  DenseMap<Value, Value> insides;
  /// The values that may be out of range in spare elements, or in threads that hold no result.
  Dependences onOverhang;
  /// For a weighed reduction: its maximum.
  llvm::MapVector<Operation *, Value> tops;
  /// For an `isaac.partial` that the loop over tiles carries: its results so far.
  llvm::MapVector<Operation *, SmallVector<Value>> carried;
  /// For an `isaac.parts`: its number.
  llvm::MapVector<Operation *, Value> partCounts;
  bool holdsProduct = false;
};

/// Whether a result of `reduce` is needed in a later loop, and not only in writes.
bool feedsLoop(ReduceOp reduce);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_TILER_H
