#include "dialect/SharedOps.h"
#include "dialect/Contains.h"

using namespace mlir;
using namespace mlir::isaac;

/// The queue's type, from which those of a stage's tiles follow.
static ParseResult parseStage(OpAsmParser &parser, Type &queue, SmallVectorImpl<Type> &tiles) {
  QueueType type;
  if (parser.parseType(type))
    return failure();
  queue = type;
  llvm::append_range(tiles, type.getTiles());
  return success();
}

static void printStage(OpAsmPrinter &printer, Operation *op, Type queue, TypeRange tiles) {
  printer << queue;
}

#define GET_OP_CLASSES
#include "dialect/SharedOps.cpp.inc"

void IsaacDialect::registerSharedOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/SharedOps.cpp.inc"
      >();
}

static LogicalResult verifyPlaces(Operation *op, Value value, SharedType shared, Value offsets,
                                  Value mask = {}) {
  auto tile = cast<RankedTensorType>(value.getType());
  if (tile.getElementType() != shared.getTile().getElementType() ||
      (!offsets && tile.getShape() != shared.getTile().getShape()))
    return op->emitOpError("needs a shared tile of the same shape and element type");
  for (Value operand : {offsets, mask})
    if (operand && withElementType(operand.getType(), tile.getElementType()) != tile)
      return op->emitOpError("needs offsets and a mask of its tile's shape and layout");
  return success();
}

LogicalResult PutOp::verify() {
  return verifyPlaces(*this, getValue(), getShared().getType(), getOffsets(), getMask());
}

LogicalResult GetOp::verify() {
  return verifyPlaces(*this, getResult(), getShared().getType(), getOffsets());
}

LogicalResult ReceiveOp::verify() {
  if (!getInbox().getDefiningOp<InboxOp>())
    return emitOpError("needs an 'isaac.inbox'");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// TMA
//===------------------------------------------------------------------------------------------===//

int64_t TensorMapOp::getBoxBytes() {
  int64_t bytes = getBuffer().getType().getElementType().getIntOrFloatBitWidth() / 8;
  for (auto [size, step] : llvm::zip(getBox(), getSteps()))
    bytes *= llvm::divideCeilSigned(size, step);
  return bytes;
}

LogicalResult TensorMapOp::verify() {
  auto within = [](ArrayRef<int64_t> values, int64_t low, int64_t high) {
    return llvm::all_of(values, [&](int64_t value) { return low <= value && value <= high; });
  };
  size_t rank = getDims().size();
  if (!getBuffer().getDefiningOp<BufferOp>() || rank < 1 || rank > 5 ||
      !within(getDims(), 0, int64_t(getBuffer().getType().getRank()) - 1))
    return emitOpError("needs 1 to 5 dimensions of an 'isaac.buffer'");
  if (getBox().size() != rank || getSteps().size() != rank || !within(getBox(), 1, 256) ||
      !within(getSteps(), 1, 8))
    return emitOpError("needs a box of 1 to 256 and a step of 1 to 8 for each dimension");
  return success();
}

template <typename CopyOp>
static LogicalResult verifyOrigin(CopyOp op) {
  auto map = op.getMap().template getDefiningOp<TensorMapOp>();
  if (!map || map.getDims().size() != op.getOrigin().size())
    return op.emitOpError("needs a coordinate for each dimension of an 'isaac.tensor_map'");
  return success();
}

LogicalResult TmaLoadOp::verify() { return verifyOrigin(*this); }
LogicalResult TmaStoreOp::verify() { return verifyOrigin(*this); }
LogicalResult TmaPrefetchOp::verify() { return verifyOrigin(*this); }

//===------------------------------------------------------------------------------------------===//
// Queues
//===------------------------------------------------------------------------------------------===//

int64_t QueueOp::getAlignment() {
  int64_t alignment = 1;
  for (SharedType tile : getType().getTiles())
    alignment = std::max(alignment, tile.getAlignment());
  return alignment;
}

SmallVector<int64_t> QueueOp::getTileOffsets() {
  SmallVector<int64_t> offsets;
  int64_t end = 0;
  for (SharedType tile : getType().getTiles()) {
    offsets.push_back(llvm::alignTo(end, tile.getAlignment()));
    end = offsets.back() + tile.getBytes();
  }
  offsets.push_back(llvm::alignTo(end, getAlignment()));
  return offsets;
}

template <typename UserOp>
static LogicalResult verifyQueueUser(UserOp op) {
  if (!op.getQueueOp() || !op->template getParentOfType<WarpsOp>())
    return op.emitOpError("needs an 'isaac.queue', and must be inside 'isaac.warps'");
  if (op->getNumResults() && !llvm::equal(op->getResultTypes(), op.getQueue().getType().getTiles()))
    return op.emitOpError("must give the tiles of its queue");
  return success();
}

LogicalResult AcquireOp::verify() { return verifyQueueUser(*this); }
LogicalResult CommitOp::verify() { return verifyQueueUser(*this); }
LogicalResult AwaitOp::verify() { return verifyQueueUser(*this); }
LogicalResult ReleaseOp::verify() { return verifyQueueUser(*this); }
LogicalResult SkipOp::verify() { return verifyQueueUser(*this); }

bool mlir::isaac::isProducer(WarpsOp warps) { return containsOp<AcquireOp>(warps); }
