#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/Signedness.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Launch/TileBuilder.h"
#include "Transforms/LaunchOptions.h"
#include "Transforms/Passes.h"
#include "dialect/Contains.h"
#include "dialect/SharedOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "Transforms/Passes.h.inc"

namespace {

/// Everything that a thread holds is unrolled.
constexpr int64_t maxElementsPerThread = 4096, maxAccumulators = 256;

SmallVector<Value> getTiles(GridOp grid) {
  SmallVector<Value> tiles;
  auto collect = [&](ValueRange values) {
    llvm::copy_if(values, std::back_inserter(tiles),
                  [](Value value) { return isa<RankedTensorType>(value.getType()); });
  };
  grid.walk([&](Operation *op) { collect(op->getResults()); });
  grid.walk([&](Block *block) { collect(block->getArguments()); });
  return tiles;
}

int64_t countRegisters(ThreadLayoutAttr layout, ArrayRef<int64_t> shape) {
  int64_t count = countElements(shape);
  for (Mode mode : layout.getModes())
    count /= shape[mode.axis] > 1 ? mode.extent : 1;
  return count;
}

void swapOperands(GemmOp gemm) {
  Value lhs = gemm.getLhs();
  DenseI64ArrayAttr rows = gemm.getRowsAttr();
  gemm.getLhsMutable().set(gemm.getRhs());
  gemm.getRhsMutable().set(lhs);
  gemm.setRowsAttr(gemm.getColumnsAttr());
  gemm.setColumnsAttr(rows);
  Signedness::of(gemm).swap().giveTo(gemm);
}

/// An operand that isn't in its layout yet comes from reads, and is computed again.
void setOperandLayouts(TileBuilder &builder, ArrayRef<GemmOp> gemms, const MatrixLayouts &layouts) {
  Relayout left(builder, layouts.lhs), right(builder, layouts.rhs);
  for (GemmOp gemm : gemms) {
    if (getLayout(gemm.getLhs()) != layouts.lhs)
      gemm.getLhsMutable().set(left.clone(gemm.getLhs()));
    gemm.getRhsMutable().set(right.clone(gemm.getRhs()));
  }
}

bool spansAny(Value tile, ArrayRef<int64_t> axes) {
  return llvm::any_of(axes, [&](int64_t axis) { return getShape(tile)[axis] > 1; });
}

/// Whether the loop of `gemm` has tiles along its depth that can't be computed again, or that other
/// states are folded from.
bool isFed(GemmOp gemm) {
  return !Relayout::isRecomputable(gemm.getLhs()) || !Relayout::isRecomputable(gemm.getRhs()) ||
         llvm::any_of(gemm->getBlock()->getOps<AccumulateOp>(), [&](AccumulateOp state) {
           return spansAny(state.getTerms().back(), gemm.getDepth());
         });
}

/// Makes each run of products asynchronous, with one wait after it.
void startAsynchronously(ArrayRef<GemmOp> gemms) {
  SmallVector<Value> finished;
  for (GemmOp gemm : gemms) {
    gemm.setAsync(true);
    if (!llvm::all_of(gemm->getUsers(), llvm::IsaPred<GemmOp>))
      finished.push_back(gemm);
    if (isa<GemmOp>(gemm->getNextNode()))
      continue;
    OpBuilder builder(gemm->getNextNode());
    auto wait =
        GemmWaitOp::create(builder, gemm.getLoc(), ValueRange(finished).getTypes(), finished, 0);
    for (auto [started, result] : llvm::zip(finished, wait.getResults()))
      started.replaceAllUsesExcept(result, wait);
    finished.clear();
  }
}

struct AssignLayoutsPass : impl::AssignLayoutsBase<AssignLayoutsPass> {
  using AssignLayoutsBase::AssignLayoutsBase;

  FailureOr<ThreadLayoutAttr> getPlainLayout(GridOp grid, int64_t rank) {
    FailureOr<SmallVector<int64_t>> walk = completeOrder(grid, order, rank);
    if (failed(walk))
      return failure();
    for (ArrayRef<int64_t> list : {ArrayRef<int64_t>(threads), ArrayRef<int64_t>(runs)})
      if (!list.empty() && int64_t(list.size()) != rank)
        return grid.emitError("'threads' and 'runs' need a number for each of ") << rank << " axes";
    SmallVector<Mode> modes;
    for (int64_t axis : *walk)
      if (!threads.empty() && threads[axis] != 1)
        modes.push_back({axis, threads[axis], runs.empty() ? 1 : runs[axis]});
    auto layout = ThreadLayoutAttr::getChecked([&] { return grid.emitError(); }, &getContext(),
                                               ArrayRef(modes));
    if (!layout)
      return failure();
    return layout;
  }

  /// 1. wgmma needs a GPU that has it, no f64, and warps in fours along the rows.
  /// 2. mma.sync takes no fp8, and only it takes several matrices of a batch.
  /// 3. Each warp has a multiple of 16 rows and of 8 columns, and the depth is whole instructions.
  /// 4. These products have the same layouts, and their operands come only from reads, unless they
  ///    are `fed`.
  FailureOr<MatrixLayouts> getProductLayouts(GridOp grid, ArrayRef<GemmOp> gemms, const Gpu &gpu,
                                             bool fed, bool areFeeders) {
    if (warps.size() != 2 || llvm::any_of(warps, [](int64_t n) { return n < 1 || n > 32; }) ||
        warps[0] * warps[1] > 32)
      return grid.emitError(
          "a product needs 'warps' along its rows and its columns, at most 32 in all");
    std::optional<MatrixLayouts> common;
    for (GemmOp gemm : gemms) {
      Type type = gemm.getOperandElementType();
      if (wgmma && (!gpu.hasWgmma || type.isF64() || warps[0] % 4 != 0))
        return grid.emitError("wgmma needs sm_90a, operands narrower than f64, and a multiple of 4 "
                              "warps along the rows");
      int64_t matrices = 1;
      for (int64_t axis : gemm.getBatch())
        matrices *= getShape(gemm)[axis];
      if (matrices > (wgmma ? 1 : 32 / (warps[0] * warps[1])))
        return grid.emitError(
            "each matrix of a batch needs its own 'warps', at most 32 in all, and mma.sync");
      if (!wgmma && isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8)
        return grid.emitError("fp8 operands need wgmma");
      FailureOr<MatrixLayouts> layouts =
          getMatrixLayouts(gemm, warps[0], areFeeders ? 1 : warps[1]);
      if (failed(layouts))
        return grid.emitError(
                   "each warp needs a multiple of 16 rows and 8 columns, and a depth that "
                   "is a multiple of ")
               << getInstructionDepth(type);
      if ((common && (common->lhs != layouts->lhs || common->rhs != layouts->rhs)) ||
          !(fed || Relayout::isRecomputable(gemm.getLhs())) ||
          !Relayout::isRecomputable(gemm.getRhs()))
        return grid.emitError(
            "the products of a launch need one shape, and operands that come from reads");
      if (countRegisters(layouts->accumulator, getShape(gemm)) > maxAccumulators)
        return grid.emitError("a thread has room for at most ")
               << maxAccumulators << " accumulators";
      common = *layouts;
    }
    return *common;
  }

  LogicalResult setLayouts(GridOp grid, ArrayRef<Value> tiles,
                           function_ref<ThreadLayoutAttr(Value)> choose) {
    for (Value tile : tiles) {
      ThreadLayoutAttr layout = choose(tile);
      if (getLayout(tile))
        return grid.emitError("the launch already has its layouts");
      if (!layout.fits(getShape(tile)))
        return grid.emitError("the threads and their runs don't divide a tile of type ")
               << tile.getType();
      tile.setType(cast<RankedTensorType>(tile.getType()).cloneWithEncoding(layout));
    }
    // Along an axis of size 1 the threads hold copies, which a merge would count once for each.
    auto isCopied = [&](Mode mode) {
      return llvm::all_of(tiles, [&](Value tile) { return getShape(tile)[mode.axis] == 1; });
    };
    auto mergesCopies = [&](MergeOp merge) {
      return llvm::any_of(getLayout(merge.getResult(0)).getModes(), [&](Mode mode) {
        return mode.extent > 1 && llvm::is_contained(merge.getAxes(), mode.axis) && isCopied(mode);
      });
    };
    if (containsOp<MergeOp>(grid, mergesCopies))
      return grid.emitError("several threads can't share a reduction whose tile has the size 1");

    return success();
  }

  /// Layouts spread from the outermost products. A tile that has their columns lies as their sums
  /// do. If they are fed, any other lies as their left operands do, and so must the sums of the
  /// feeders. What has only rows lies alike in both.
  LogicalResult assignProducts(GridOp grid, ArrayRef<Value> tiles, ArrayRef<GemmOp> gemms,
                               const Gpu &gpu) {
    SmallVector<GemmOp> own, feeders;
    for (GemmOp gemm : gemms)
      (isFeeder(gemm, gemms) ? feeders : own).push_back(gemm);
    for (GemmOp gemm : own) {
      if (swap)
        swapOperands(gemm);
      gemm.setShuffled(shuffle);
    }
    GemmOp last = own.back();
    bool fed = llvm::any_of(own, isFed);
    FailureOr<MatrixLayouts> layouts = getProductLayouts(grid, own, gpu, fed, /*areFeeders=*/false);
    if (failed(layouts))
      return failure();
    auto mixesSides = [&](AccumulateOp state) {
      return llvm::any_of(state.getTerms(), [&](Value term) {
        return spansAny(term, last.getDepth()) && spansAny(term, last.getColumns());
      });
    };
    auto isMixed = [&](Value tile) {
      return spansAny(tile, last.getDepth()) && spansAny(tile, last.getColumns()) &&
             !Relayout::isRecomputable(tile);
    };
    if (fed && (containsOp<AccumulateOp>(grid, mixesSides) || llvm::any_of(tiles, isMixed)))
      return grid.emitError("only the left operand of a product may be fed");
    auto mergesColumns = [&](MergeOp merge) {
      return llvm::any_of(merge.getAxes(), [&](int64_t axis) {
        return llvm::is_contained(last.getColumns(), axis);
      });
    };
    if (fed && containsOp<MergeOp>(grid, mergesColumns))
      return grid.emitError("a fed product gives no partial results along its columns");
    if (failed(setLayouts(grid, tiles, [&](Value tile) {
          return fed && !spansAny(tile, last.getColumns()) ? layouts->lhs : layouts->accumulator;
        })))
      return failure();
    grid.setThreadCount(layouts->accumulator.getThreadCount());

    TileBuilder builder(grid);
    if (!feeders.empty()) {
      for (GemmOp feeder : feeders)
        if (llvm::is_contained(feeder.getRows(), last.getDepth().front()))
          swapOperands(feeder);
      FailureOr<MatrixLayouts> feeding =
          getProductLayouts(grid, feeders, gpu, /*fed=*/false, /*areFeeders=*/true);
      if (failed(feeding))
        return failure();
      // Each warp along the columns computes the whole operand for itself.
      if (warps[1] > 1)
        for (ThreadLayoutAttr *layout : {&feeding->lhs, &feeding->rhs, &feeding->accumulator}) {
          SmallVector<Mode> modes(layout->getModes());
          modes.push_back(layouts->lhs.getModes().back());
          *layout = ThreadLayoutAttr::get(&getContext(), modes);
        }
      if (!fed || feeding->accumulator != layouts->lhs)
        return grid.emitError("a product feeds another only as its left operand");
      setOperandLayouts(builder, feeders, *feeding);
    }
    setOperandLayouts(builder, own, *layouts);
    return success();
  }

  LogicalResult assign(GridOp grid, const Gpu &gpu) {
    SmallVector<Value> tiles = getTiles(grid);
    SmallVector<GemmOp> gemms;
    grid.walk([&](GemmOp gemm) { gemms.push_back(gemm); });
    if (occupancy < 1 || occupancy > 32)
      return grid.emitError("'occupancy' must be 1 to 32");
    grid.setOccupancy(occupancy);
    if (gemms.empty()) {
      FailureOr<ThreadLayoutAttr> layout =
          getPlainLayout(grid, tiles.empty() ? 0 : int64_t(getShape(tiles[0]).size()));
      if (failed(layout) || failed(setLayouts(grid, tiles, [&](Value) { return *layout; })))
        return failure();
      grid.setThreadCount(layout->getThreadCount());
      for (Value tile : tiles)
        if (countRegisters(*layout, getShape(tile)) > maxElementsPerThread)
          return grid.emitError("a thread holds at most ")
                 << maxElementsPerThread << " elements of a tile";
      return success();
    }

    if (failed(assignProducts(grid, tiles, gemms, gpu)))
      return failure();
    if (wgmma)
      startAsynchronously(gemms);
    eraseDeadOps(grid);
    emitRemark(grid.getLoc()) << grid.getEntry() << " multiplies "
                              << gemms[0].getOperandElementType() << " on the tensor cores, by "
                              << (wgmma ? "wgmma" : "mma.sync");
    return success();
  }

  void runOnOperation() override {
    if (failed(changeLaunches(
            getOperation(), launch, GridOp::getOperationName(),
            "the launch has no tiles yet: run isaac-tile first",
            [&](Operation *op, const Gpu &gpu) { return assign(cast<GridOp>(op), gpu); })))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
