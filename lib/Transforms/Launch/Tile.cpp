#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/PartialResults.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Launch/TileOrder.h"
#include "Transforms/Launch/Tiler.h"
#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/Contains.h"
#include "dialect/IndexedOps.h"

#include <numeric>

namespace mlir::isaac {
#define GEN_PASS_DEF_TILE
#include "Transforms/Passes.h.inc"

namespace {

constexpr int64_t maxTileElements = 1 << 24, maxGridBlocks = INT32_MAX;
/// A sum's rounding error grows with the tiles that a block adds to it one after another.
constexpr int64_t maxCarriedTiles = 256;

/// Moves what doesn't need the first reduction of `block` before it, so that its reads overlap.
void hoistReads(Block &block) {
  auto anchor = llvm::find_if(block, llvm::IsaPred<scf::ForOp, MergeOp, GemmOp>);
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(anchor, block.end()))) {
    auto isReady = [&](Value operand) {
      Operation *definition = operand.getDefiningOp();
      return !definition || definition->getBlock() != &block ||
             definition->isBeforeInBlock(&*anchor);
    };
    if (op.getNumResults() && !op.getNumRegions() && isPure(&op) &&
        llvm::all_of(op.getOperands(), isReady))
      op.moveBefore(&*anchor);
  }
}

/// TMA takes several times as long over a row that is out of bounds as over one that it fetches. So
/// a product's last tile is better moved back, if its results may be written twice and its vectors
/// stay aligned.
bool mayOverlapTiles(LaunchOp launch, Value index, int64_t size, IndexAnalysis &analysis) {
  Value extent = getIndexExtent(index);
  int64_t divisor = std::gcd(analysis.getDivisor(extent), size);
  if (divisor == size || analysis.getRange(extent).min < size)
    return false;
  bool hasProduct = false, stepsDiffer = false;
  SmallVector<Access> accesses;
  Dependences onIndex(index);
  launch.walk([&](Operation *op) {
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      if (std::optional<Contraction> product = Contraction::match(reduce))
        hasProduct |= product->isRaised();
      // Two tiles that skip different steps may round an element differently.
      for (const IndexBound &bound : getFilterBounds(analysis, reduce))
        for (Value term : llvm::make_first_range(bound.form.terms))
          stepsDiffer |= bool(onIndex.get(term));
    }
    if (std::optional<Access> access = Access::of(op))
      accesses.push_back(*access);
  });
  auto allows = [&](const Access &access) {
    auto isRewritten = [&](const Access &other) {
      return other.isWrite() && other.buffer.getMemory() == access.buffer.getMemory();
    };
    auto isPlain = [&](Value subscript) { return subscript == index || !onIndex.get(subscript); };
    return (access.isWrite() || llvm::none_of(accesses, isRewritten)) &&
           llvm::all_of(access.subscripts, isPlain) &&
           divisor % std::gcd(access.estimateVectorWidth(analysis, index), size) == 0;
  };
  return hasProduct && !stepsDiffer && llvm::all_of(accesses, allows);
}

/// Shortens the launch's extents `ends` to what it needs, and says whether it has any limit.
bool applyLimits(FoldingBuilder &builder, LaunchOp launch, MutableArrayRef<Value> ends) {
  for (LimitOp limit : launch.getOps<LimitOp>())
    for (auto [index, end] : llvm::zip(launch.getIndices(), ends))
      if (index == limit.getIndex() && !Dependences(launch.getIndices()).get(limit.getBound()))
        end = builder.max(builder.min(Cloner(builder).clone(limit.getBound()), end),
                          builder.index(0));
  return !launch.getOps<LimitOp>().empty();
}

/// No value has both the depth of a product and the columns of one that it feeds.
int64_t countLargestTile(LaunchOp launch, ArrayRef<int64_t> shape) {
  bool isChained = containsOp<ReduceOp>(launch, [](ReduceOp reduce) {
    return Contraction::match(reduce) && !getUnguardedReductions(reduce).empty();
  });
  return countElements(shape.drop_back(isChained && shape.back() <= 1024));
}

struct TilePass : impl::TileBase<TilePass> {
  using TileBase::TileBase;

  /// 1. There is a size for each axis, and a tile has at most 2^24 elements.
  /// 2. A cluster has at most 16 blocks, or fewer on some GPUs, and is either of neighbouring
  ///    tiles or a split.
  /// 3. A split has one cluster for each tile.
  /// 4. A product takes no more depth than it may sum at once.
  /// 5. A repeated product takes all its depth at once, if its steps would show in its sums.
  /// 6. Partial results need every tile, each at its plain place.
  LogicalResult checkOptions(LaunchOp op, const LaunchAxes &axes, ArrayRef<int64_t> shape,
                             const Gpu &gpu) {
    if (shape.size() != axes.axes.size() ||
        llvm::any_of(shape, [](int64_t size) { return size < 1; }))
      return op.emitError("'sizes' needs a positive size for each of ")
             << axes.axes.size() << " axes";
    if (countLargestTile(op, shape) > maxTileElements || shape.size() >= Dependences::maxSources)
      return op.emitError("a tile has at most ") << maxTileElements << " elements, and 63 axes";
    if (std::min<int64_t>(cluster, split) != 1 || cluster * split > 16 || resident < 0 ||
        resident > 64 || band < 0 || interleave < 0)
      return op.emitError(
          "one of 'cluster' and 'split' must be 1 and the other 1 to 16, 'resident' "
          "0 to 64, and 'band' and 'interleave' 0 or more");
    if (prefetch < 0 || prefetch > 1024 || lookahead < 0 || lookahead > 65536)
      return op.emitError("'prefetch' must be 0 to 1024, and 'lookahead' 0 to 65536");
    if (cluster * split > gpu.maxClusterSize)
      return op.emitError() << gpu.name() << " has no clusters of " << cluster * split << " blocks";
    if ((split > 1 && resident) || (cluster > 1 && op.getIndices().empty()))
      return op.emitError("a split can't be resident, and a cluster needs an axis");
    if (containsOp<PartialOp>(op) && (realign || interleave || containsOp<LimitOp>(op)))
      return op.emitError("partial results rule out 'realign', 'interleave' and limits");
    WalkResult walk = op.walk([&](ReduceOp reduce) -> WalkResult {
      if (interleave && hasProduct(reduce))
        return op.emitError("a product can't be interleaved");

      std::optional<Contraction> product = Contraction::match(reduce);
      if (!product || !product->isRaised())
        return success();
      int64_t depth = 1;
      for (auto [number, axis] : llvm::enumerate(axes.getAxes(product->indices))) {
        depth *= product->depth >> number & 1 ? shape[axis] : 1;
        if (product->scale && (product->depth >> number & 1) && shape[axis] != 1 &&
            Dependences(product->indices[number]).get(product->scale))
          return op.emitError("a product needs the size 1 along its scales' axis ") << axis;
      }
      if (int64_t limit = product->getDepthLimit(); limit && depth > limit)
        return op.emitError("this product keeps its accuracy only for a depth of up to ") << limit;
      if (needsWholeDepth(*product) &&
          depth <= IndexAnalysis().getRange(reduce.getIndices()[0]).max)
        return op.emitError("a product that is repeated in pieces needs all its depth in one step");
      return success();
    });
    return failure(walk.wasInterrupted());
  }

  LogicalResult tile(LaunchOp op, const Gpu &gpu) {
    LaunchAxes axes(op);
    SmallVector<int64_t> shape(sizes.begin(), sizes.end());
    if (shape.empty())
      shape.assign(axes.axes.size(), 1);
    FailureOr<SmallVector<int64_t>> walk =
        completeOrder(op, order, int64_t(op.getIndices().size()));
    if (failed(walk) || failed(checkOptions(op, axes, shape, gpu)))
      return failure();

    TileBuilder builder(op);
    std::optional<Realigner> realigner =
        realign ? Realigner::plan(builder, op, axes) : std::nullopt;
    if (realign && !realigner)
      return op.emitError(
          "'realign' needs contiguous rows that no inner loop picks, and no product");
    SmallVector<Value> ends = op.getExtents(), counts;
    auto getCovered = [&](int64_t axis) {
      return builder.add(op.getExtents()[axis], realigner ? realigner->getMostSkew(axis) : 0);
    };
    auto countTiles = [&] {
      Value product = builder.index(1);
      counts.clear();
      for (int64_t axis : *walk) {
        Value end = builder.add(ends[axis], realigner ? realigner->getMostSkew(axis) : 0);
        counts.push_back(
            builder.ceilDiv(end, shape[axis] * (counts.empty() ? int64_t(cluster) : 1)));
        product = builder.mul(product, counts.back());
      }
      return product;
    };
    Value total = countTiles();
    int64_t blocks = cluster * split;
    int64_t most = resident ? std::max<int64_t>(gpu.multiprocessors * resident / blocks, 1)
                            : maxGridBlocks / blocks;
    Value clusters = builder.min(total, builder.index(most));
    SmallVector<PartialOp> carried;
    op.walk([&](PartialOp partial) {
      if (resident && cluster == 1 && CarryingTiles(partial, axes).contains(shape))
        carried.push_back(partial);
    });
    if (!carried.empty())
      clusters = builder.max(clusters, builder.ceilDiv(total, maxCarriedTiles));
    // The blocks of a split can meet only once, so they never go on to a second tile.
    if (split > 1 && clusters != total)
      RequireOp::create(builder, builder.less(total, builder.index(most + 1)),
                        "there are too many tiles for a schedule that splits them");
    TileOrder tileOrder(builder, op, *walk, band, gpu);
    auto grid = GridOp::create(builder, op.getEntry(),
                               ValueRange{clusters, builder.index(blocks), builder.index(1)});
    grid.setPrefetch(prefetch);
    grid.setLookahead(lookahead);
    builder.setInsertionPointToEnd(&grid.getBlock());

    if (split == 1 && applyLimits(builder, op, ends))
      total = countTiles();

    Tiler tiler(builder, axes, shape, {split, grid.getRank(), interleave},
                realigner ? &*realigner : nullptr);
    auto buildTile = [&](Value number) {
      SmallVector<Value> places = tileOrder.locate(
          number, total, counts, resident && clusters != total ? clusters : Value());
      for (auto [axis, along] : llvm::zip(*walk, places)) {
        bool isShared = cluster > 1 && axis == walk->front();
        Value tiles = builder.ceilDiv(getCovered(axis), shape[axis]);
        Value index = op.getIndices()[axis],
              own = isShared ? builder.add(builder.mul(along, cluster), grid.getRank()) : along;
        if (gpu.hasTma && mayOverlapTiles(op, index, shape[axis], builder.analysis))
          tiler.bindInside(index, own);
        else
          tiler.bind(index, own, isShared && builder.analysis.getDivisor(tiles) % cluster != 0);
      }
      tiler.realign(op);
      tiler.tileBody(op);
      if (earlyReads)
        hoistReads(*builder.getInsertionBlock());
    };
    if (clusters == total || split > 1)
      buildTile(grid.getCluster());
    else
      tiler.buildTileLoop(grid, total, carried, buildTile);
    op.erase();
    tiler.settleParts();
    eraseDeadOps(grid);
    return success();
  }

  void runOnOperation() override {
    if (failed(changeLaunches(
            getOperation(), launch, LaunchOp::getOperationName(), "the launch is already tiled",
            [&](Operation *op, const Gpu &gpu) { return tile(cast<LaunchOp>(op), gpu); })))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
