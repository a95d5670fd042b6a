#include "dialect/TileOps.h"

#include "dialect/Combiner.h"
#include "dialect/Syntax.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::isaac;

#define GET_OP_CLASSES
#include "dialect/TileOps.cpp.inc"

void IsaacDialect::registerTileOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/TileOps.cpp.inc"
      >();
}

static bool accumulatesIn(Type operand, Type accumulator) {
  if (operand.isInteger(8))
    return accumulator.isInteger(32);
  if (operand.isF64())
    return accumulator.isF64();
  return accumulator.isF32() &&
         isa<Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type, Float32Type>(operand);
}

LogicalResult ProductOp::verify() {
  if (!accumulatesIn(getLhs().getType(), getType()))
    return emitOpError("has no matrix instruction from ")
           << getLhs().getType() << " to " << getType();
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Threads
//===------------------------------------------------------------------------------------------===//

IndexScope isaac::getThreadScope(Operation *op) {
  while (op && !isa<GridOp, WarpsOp>(op))
    op = op->getParentOp();
  return cast_or_null<IndexScope>(op);
}

int64_t isaac::getThreadCount(Operation *op) {
  return *getConstantIntValue(getThreadScope(op).getExtents().back());
}

static bool isConstantWithin(Value value, int64_t highest) {
  int64_t constant = getConstantIntValue(value).value_or(0);
  return constant >= 1 && constant <= highest;
}

void GridOp::build(OpBuilder &builder, OperationState &state, StringRef entry, ValueRange extents) {
  state.getOrAddProperties<Properties>().entry = builder.getStringAttr(entry);
  buildScope(builder, state, extents);
}

void GridOp::setThreadCount(int64_t count) {
  OpBuilder builder(*this);
  getExtentsMutable()[2].set(arith::ConstantIntOp::create(builder, getLoc(), count, 64));
}

LogicalResult GridOp::verify() {
  if (getExtents().size() != 3 || !isConstantWithin(getExtents()[1], 16) ||
      !isConstantWithin(getExtents()[2], 1024))
    return emitOpError("needs a number of clusters, each of a constant 1 to 16 blocks, each of a "
                       "constant 1 to 1024 threads");
  return success();
}

void WarpsOp::build(OpBuilder &builder, OperationState &state, ValueRange extents) {
  buildScope(builder, state, extents);
}

LogicalResult WarpsOp::verify() {
  if (getExtents().size() != 2 || !isConstantWithin(getExtents()[0], 8) ||
      !isConstantWithin(getExtents()[1], 1024) || getThreadCount() % 32 != 0)
    return emitOpError("needs a constant 1 to 8 teams, each of a constant number of whole warps");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Tiles
//===------------------------------------------------------------------------------------------===//

/// Whether `small` is `large` with some of its axes of size 1, and held by the same threads.
static bool broadcastsTo(Value small, Value large) {
  auto agrees = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  return llvm::equal(getShape(small), getShape(large), agrees) &&
         holdsAlike(small, getLayout(large));
}

static bool areAxesOf(ArrayRef<int64_t> axes, Value tile) {
  return llvm::all_of(axes, [&](int64_t axis) { return size_t(axis) < getShape(tile).size(); });
}

LogicalResult IotaOp::verify() {
  if (!areAxesOf(int64_t(getAxis()), getResult()))
    return emitOpError("needs an axis of its tile");
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (isa<RankedTensorType>(getSource().getType()) && !broadcastsTo(getSource(), getResult()))
    return emitOpError("may change only axes of size 1, and move nothing between threads");
  return success();
}

LogicalResult SliceOp::verify() {
  ArrayRef<int64_t> whole = getShape(getSource()), part = getShape(getResult());
  ThreadLayoutAttr layout = getLayout(getSource());
  if (part.size() != whole.size() || getOrigin().size() != whole.size() ||
      getLayout(getResult()) != layout)
    return emitOpError("must keep the rank and the layout");
  for (auto [start, size, limit] : llvm::zip(getOrigin(), part, whole))
    if (start < 0 || size > limit - start)
      return emitOpError("must lie inside its source");
  for (Mode mode : layout ? layout.getModes() : ArrayRef<Mode>()) {
    int64_t span = mode.extent * mode.stride;
    if (size_t(mode.axis) < whole.size() && whole[mode.axis] > 1 &&
        (getOrigin()[mode.axis] % span != 0 || part[mode.axis] % span != 0))
      return emitOpError("would move elements between threads");
  }
  return success();
}

/// The values of one combiner must have one shape.
static LogicalResult verifyTerms(Operation *op, DenseI32ArrayAttr kinds, ValueRange values) {
  if (failed(verifyCombiners(op, kinds, values.getTypes())))
    return failure();
  for (Combiner combiner : unpackCombiners(kinds)) {
    ValueRange term = values.take_front(getCombinerWidth(combiner));
    if (!broadcastsTo(term.front(), term.back()) || !broadcastsTo(term.back(), term.front()))
      return op->emitOpError("needs one shape for the values of a combiner");
    values = values.drop_front(term.size());
  }
  return success();
}

LogicalResult AccumulateOp::verify() {
  if (failed(verifyTerms(*this, getKindsAttr(), getTerms())) ||
      failed(verifyTerms(*this, getKindsAttr(), getPartials())))
    return failure();
  for (auto [term, partial] : llvm::zip(getTerms(), getPartials()))
    if (!broadcastsTo(partial, term) || getElementTypeOrSelf(term) != getElementTypeOrSelf(partial))
      return emitOpError("needs partial results that broadcast to their terms");
  return success();
}

LogicalResult MergeOp::verify() {
  if (failed(verifyTerms(*this, getKindsAttr(), getPartials())))
    return failure();
  for (Value partial : getPartials()) {
    if (!areAxesOf(getAxes(), partial) ||
        llvm::any_of(getAxes(), [&](int64_t axis) { return getShape(partial)[axis] != 1; }))
      return emitOpError("needs partial results of size 1 along its axes");
  }
  return success();
}

LogicalResult SparseMapOp::verifyRegions() {
  auto isElementOf = [&](Type element, Type tile) {
    return withElementType(getMask().getType(), element) == tile;
  };
  auto yield = getBody()->empty() ? nullptr : dyn_cast<YieldOp>(getBody()->back());
  if (!llvm::equal(getBody()->getArgumentTypes(), getSources().getTypes(), isElementOf) || !yield ||
      !llvm::equal(yield.getOperandTypes(), (*this)->getResultTypes(), isElementOf))
    return emitOpError("must take and yield one element of each tile, all of the mask's shape");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Products
//===------------------------------------------------------------------------------------------===//

AxisGroup GemmOp::getRowGroup() {
  return {llvm::to_vector(getRows()), Position(getShape(getLhs()))};
}

AxisGroup GemmOp::getColumnGroup() {
  return {llvm::to_vector(getColumns()), Position(getShape(getRhs()))};
}

AxisGroup GemmOp::getDepthGroup() {
  return {llvm::to_vector(getDepth()), Position(getShape(getLhs()))};
}

static Type getTileElementType(Value operand) {
  auto shared = dyn_cast<SharedType>(operand.getType());
  return getElementTypeOrSelf(shared ? shared.getTile() : operand.getType());
}

Type GemmOp::getOperandElementType() { return getTileElementType(getLhs()); }

SmallVector<int64_t> GemmOp::getBatch() {
  return llvm::filter_to_vector(llvm::seq(getType().getRank()), [&](int64_t axis) {
    return getType().getDimSize(axis) > 1 && !llvm::is_contained(getRows(), axis) &&
           !llvm::is_contained(getColumns(), axis);
  });
}

LogicalResult GemmOp::verify() {
  if (getTileElementType(getRhs()) != getOperandElementType() ||
      !accumulatesIn(getOperandElementType(), getType().getElementType()))
    return emitOpError("has no matrix instruction for these element types");
  ArrayRef<int64_t> lhs = getShape(getLhs()), rhs = getShape(getRhs()), sum = getType().getShape();
  if (lhs.size() != sum.size() || rhs.size() != sum.size() || !areAxesOf(getRows(), getResult()) ||
      !areAxesOf(getColumns(), getResult()) || !areAxesOf(getDepth(), getResult()) ||
      (getUsed() && getUsed()->size() != sum.size()))
    return emitOpError("needs tiles of one rank, and axes of them");
  for (int64_t axis : llvm::seq<int64_t>(int64_t(sum.size()))) {
    int64_t row = llvm::count(getRows(), axis), column = llvm::count(getColumns(), axis);
    int64_t depth = llvm::count(getDepth(), axis), size = std::max(lhs[axis], rhs[axis]);
    if (row + column + depth > 1 || lhs[axis] != (column ? 1 : size) ||
        rhs[axis] != (row ? 1 : size) || sum[axis] != (depth ? 1 : size))
      return emitOpError("has tiles that disagree along axis ") << axis;
  }
  return success();
}
