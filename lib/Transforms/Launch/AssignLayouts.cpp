#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Launches.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/Signedness.h"
#include "Transforms/Launch/TileBuilder.h"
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

/// `tile` in the layout of `relayout`. What comes from reads is computed again, and what comes from
/// a product's results changes in place.
Value carryLayout(Value tile, Relayout &relayout, ThreadLayoutAttr layout) {
  if (getShape(tile).empty() || getLayout(tile) == layout)
    return tile;
  if (Relayout::isRecomputable(tile))
    return relayout.clone(tile);
  auto carry = [&](OpOperand &operand) {
    operand.set(carryLayout(operand.get(), relayout, layout));
  };
  tile.setType(cast<RankedTensorType>(tile.getType()).cloneWithEncoding(layout));
  // A running maximum has one value for each row, which the same threads hold in either layout.
  auto broadcast = tile.getDefiningOp<BroadcastOp>();
  if (auto gemm = tile.getDefiningOp<GemmOp>())
    carry(gemm.getAccumulatorMutable());
  else if (!broadcast || !holdsAlike(broadcast.getSource(), layout))
    llvm::for_each(tile.getDefiningOp()->getOpOperands(), carry);
  return tile;
}

void setOperandLayouts(TileBuilder &builder, ArrayRef<GemmOp> gemms, const MatrixLayouts &layouts) {
  Relayout left(builder, layouts.lhs), right(builder, layouts.rhs);
  for (GemmOp gemm : gemms) {
    gemm.getLhsMutable().set(carryLayout(gemm.getLhs(), left, layouts.lhs));
    gemm.getRhsMutable().set(right.clone(gemm.getRhs()));
  }
}

/// Beside a fed product, the terms of a row's statistics lie along its depth.
void setTermLayouts(TileBuilder &builder, GemmOp fed, ThreadLayoutAttr layout) {
  Relayout relayout(builder, layout);
  for (AccumulateOp accumulate : fed->getBlock()->getOps<AccumulateOp>())
    for (OpOperand &term : accumulate.getTermsMutable())
      if (getShape(term.get()) == getShape(fed.getLhs()))
        term.set(carryLayout(term.get(), relayout, layout));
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
  /// 2. mma.sync takes no fp8.
  /// 3. Each warp has a multiple of 16 rows and of 8 columns, and the depth is whole instructions.
  /// 4. These products have the same layouts, and their operands come only from reads, unless they
  ///    are `fed`.
  FailureOr<MatrixLayouts> getProductLayouts(GridOp grid, ArrayRef<GemmOp> gemms, const Gpu &gpu,
                                             bool fed = false) {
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
      if (!wgmma && isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8)
        return grid.emitError("fp8 operands need wgmma");
      FailureOr<MatrixLayouts> layouts = getMatrixLayouts(gemm, warps[0], warps[1]);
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

  LogicalResult setLayouts(GridOp grid, ArrayRef<Value> tiles, ThreadLayoutAttr layout) {
    for (Value tile : tiles) {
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
      return llvm::any_of(layout.getModes(), [&](Mode mode) {
        return mode.extent > 1 && llvm::is_contained(merge.getAxes(), mode.axis) && isCopied(mode);
      });
    };
    if (containsOp<MergeOp>(grid, mergesCopies))
      return grid.emitError("several threads can't share a reduction whose tile has the size 1");
    grid.setThreadCount(layout.getThreadCount());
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
      if (failed(layout) || failed(setLayouts(grid, tiles, *layout)))
        return failure();
      for (Value tile : tiles)
        if (countRegisters(*layout, getShape(tile)) > maxElementsPerThread)
          return grid.emitError("a thread holds at most ")
                 << maxElementsPerThread << " elements of a tile";
      return success();
    }

    // A product in one step may feed the last, whose depth is then its columns.
    GemmOp last = gemms.back(), feeder = getFeeder(gemms);
    ArrayRef<GemmOp> own = ArrayRef(gemms).drop_front(bool(feeder));
    if (swap)
      llvm::for_each(own, swapOperands);
    for (GemmOp gemm : own)
      gemm.setShuffled(shuffle);
    FailureOr<MatrixLayouts> layouts = getProductLayouts(grid, own, gpu, bool(feeder));
    if (failed(layouts) || failed(setLayouts(grid, tiles, layouts->accumulator)))
      return failure();
    TileBuilder builder(grid);
    if (feeder) {
      if (feeder.getColumns() != last.getDepth())
        swapOperands(feeder);
      FailureOr<MatrixLayouts> feeding = getProductLayouts(grid, feeder, gpu);
      if (failed(feeding))
        return failure();
      if (feeding->accumulator != layouts->lhs)
        return grid.emitError("a product feeds another only as its left operand, and with one warp "
                              "along the columns");
      setOperandLayouts(builder, feeder, *feeding);
      setTermLayouts(builder, last, layouts->lhs);
    }
    setOperandLayouts(builder, own, *layouts);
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
