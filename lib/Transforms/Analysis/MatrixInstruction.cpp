#include "Transforms/Analysis/MatrixInstruction.h"

#include "Transforms/Analysis/Registers.h"

namespace mlir::isaac {

int64_t getPacking(Type operandType) {
  return std::max<int64_t>(32 / operandType.getIntOrFloatBitWidth(), 1);
}

/// What a step of `stride` within the instruction's eight is in the tile.
///
/// Half a warp loads 8 bytes a lane at once, from 4 rows of 4 lanes. In a swizzled tile
/// neighbouring rows hold the same pairs of 16-byte pieces, so those 4 rows had better be every
/// other one. An f64 operand may lie either way round, which needs one order for rows, columns and
/// depth.
static int64_t shuffle(GemmOp gemm, int64_t stride, bool isRow) {
  if (!gemm.getShuffled())
    return stride;
  if (gemm.getOperandElementType().isF64())
    return stride == 1 ? 1 : 8 / stride;
  return isRow ? 4 / stride : stride;
}

bool isFeeder(GemmOp gemm, ArrayRef<GemmOp> gemms) {
  return !llvm::is_contained(GemmOp(gemms.back()).getDepth(), gemm.getDepth().front());
}

int64_t getHalfDepth(GemmOp gemm) {
  return shuffle(gemm, 4 * getPacking(gemm.getOperandElementType()), /*isRow=*/false);
}

FailureOr<MatrixLayouts> getMatrixLayouts(GemmOp gemm, int64_t rowWarps, int64_t columnWarps) {
  AxisGroup rows = gemm.getRowGroup(), columns = gemm.getColumnGroup(),
            depth = gemm.getDepthGroup();
  int64_t packing = getPacking(gemm.getOperandElementType());
  if (rows.getSize() % (16 * rowWarps) != 0 || columns.getSize() % (8 * columnWarps) != 0 ||
      depth.getSize() % (8 * packing) != 0)
    return failure();

  bool divides = true;
  auto append = [&](SmallVector<Mode> &modes, const AxisGroup &group, int64_t extent,
                    int64_t stride) {
    divides &= succeeded(group.appendModes(extent, stride, modes));
  };
  auto appendLanes = [&](SmallVector<Mode> &modes, const AxisGroup &group, int64_t extent,
                         int64_t stride) {
    bool isRow = &group == &rows;
    if (shuffle(gemm, 4, isRow) == 4)
      return append(modes, group, extent, stride);
    for (int64_t step = stride; step < stride * extent; step *= 2)
      append(modes, group, 2, shuffle(gemm, step, isRow));
  };
  int64_t width = columns.getSize() / columnWarps;
  auto build = [&](const AxisGroup &quad, int64_t run, const AxisGroup &quads) {
    SmallVector<Mode> modes;
    appendLanes(modes, quad, 4, run);
    appendLanes(modes, quads, 8, 1);
    append(modes, rows, rowWarps, 16);
    for (int64_t axis : gemm.getBatch())
      modes.push_back({axis, getShape(gemm)[axis], 1});
    append(modes, columns, columnWarps, width);
    return divides ? ThreadLayoutAttr::get(gemm.getContext(), modes) : nullptr;
  };
  // The registers must fall evenly on the axes too.
  SmallVector<Mode> registers;
  append(registers, rows, 2, 8);
  append(registers, columns, width / 8, 8);
  append(registers, depth, 2, getHalfDepth(gemm));
  MatrixLayouts layouts{build(depth, packing, rows), build(depth, packing, columns),
                        build(columns, 2, rows)};
  if (!divides)
    return failure();
  return layouts;
}

/// The layout of `tile`, less a last mode along which the warps only repeat `gemm`.
static ThreadLayoutAttr getOwnLayout(GemmOp gemm, Value tile) {
  ThreadLayoutAttr layout = getLayout(tile);
  if (!layout || layout.getModes().empty() ||
      llvm::is_contained(gemm.getDepth(), layout.getModes().back().axis) ||
      getShape(gemm)[layout.getModes().back().axis] > 1)
    return layout;
  return ThreadLayoutAttr::get(gemm.getContext(), layout.getModes().drop_back());
}

FailureOr<std::pair<int64_t, int64_t>> getWarps(GemmOp gemm) {
  ThreadLayoutAttr layout = getOwnLayout(gemm, gemm.getResult());
  int64_t warps = layout ? layout.getThreadCount() / 32 : 0;
  for (int64_t axis : gemm.getBatch())
    warps /= getShape(gemm)[axis];
  for (int64_t rowWarps = 1; rowWarps <= warps; ++rowWarps) {
    FailureOr<MatrixLayouts> layouts = getMatrixLayouts(gemm, rowWarps, warps / rowWarps);
    auto agrees = [&](Value operand, ThreadLayoutAttr expected) {
      return isa<SharedType>(operand.getType()) || getOwnLayout(gemm, operand) == expected;
    };
    if (succeeded(layouts) && layouts->accumulator == layout &&
        agrees(gemm.getLhs(), layouts->lhs) && agrees(gemm.getRhs(), layouts->rhs))
      return std::pair(rowWarps, warps / rowWarps);
  }
  return gemm.emitOpError("doesn't have the layouts of a matrix instruction");
}

/// Whether each block of `count` along `group` is either contiguous in panels, or has one row of a
/// panel for each element. `jump` is then the elements between panels, or between eights of rows.
static bool walksEvenly(SharedType shared, const AxisGroup &group, int64_t count, bool alongPanels,
                        int64_t &jump) {
  auto offset = [&](int64_t index) { return shared.getOffset(group.getPosition(index)); };
  int64_t width = shared.getPanelWidth();
  int64_t period = alongPanels ? width : 8, step = alongPanels ? 1 : width;
  jump = count > period ? offset(period) : 8 * width;
  for (int64_t first = 0; first < group.getSize(); first += count)
    for (int64_t place = 0, base = offset(first); place < count; ++place)
      if (offset(first + place) != base + place / period * jump + place % period * step)
        return false;
  return jump * shared.getElementBytes() % 16 == 0;
}

static std::optional<SharedOperand> matchOperand(Value operand, const AxisGroup &side,
                                                 int64_t count, const AxisGroup &depth) {
  auto shared = dyn_cast<SharedType>(operand.getType());
  if (!shared || !shared.getSwizzle())
    return std::nullopt;
  int64_t bytes = shared.getElementBytes(), steps = 32 / bytes, sideJump = 0, depthJump = 0;
  if (walksEvenly(shared, depth, steps, true, depthJump) &&
      walksEvenly(shared, side, count, false, sideJump))
    return SharedOperand{false, 16, sideJump * bytes};
  if (bytes == 2 && walksEvenly(shared, depth, steps, false, depthJump) &&
      walksEvenly(shared, side, count, true, sideJump))
    return SharedOperand{true, sideJump * bytes, depthJump * bytes};
  return std::nullopt;
}

FailureOr<WgmmaShape> getWgmmaShape(GemmOp gemm) {
  FailureOr<std::pair<int64_t, int64_t>> warps = getWarps(gemm);
  if (failed(warps))
    return failure();
  AxisGroup columns = gemm.getColumnGroup(), depth = gemm.getDepthGroup();
  WgmmaShape shape{0, matchOperand(gemm.getLhs(), gemm.getRowGroup(), 64, depth), {}};
  if (!isa<SharedType>(gemm.getRhs().getType()))
    return gemm.emitError(
        "wgmma needs its right operand in shared memory: run isaac-promote-shared");
  if (gemm.getShuffled() && isa<SharedType>(gemm.getLhs().getType()))
    return gemm.emitError("wgmma takes shuffled rows only from registers");
  if (warps->first % 4 != 0 || (!shape.lhs && isa<SharedType>(gemm.getLhs().getType())))
    return gemm.emitError("wgmma can't read its left operand as it lies in shared memory");
  int64_t stretch = columns.getSize() / warps->second;
  // Whatever setmaxnreg gives later, ptxas fits each instruction in the registers of the launch.
  int64_t room = getLaunchRegisters(gemm->getParentOfType<GridOp>()) - 32;
  for (shape.width = std::min<int64_t>({stretch, 256, 2 * room}); shape.width > 0;
       shape.width -= 8) {
    // The integer instructions skip some widths.
    bool exists =
        !gemm.getOperandElementType().isInteger() || shape.width <= 32 || shape.width % 16 == 0;
    std::optional<SharedOperand> rhs =
        exists && stretch % shape.width == 0
            ? matchOperand(gemm.getRhs(), columns, shape.width, depth)
            : std::nullopt;
    if (rhs) {
      shape.rhs = *rhs;
      return shape;
    }
  }
  return gemm.emitError("wgmma can't read its right operand as it lies in shared memory");
}

} // namespace mlir::isaac
