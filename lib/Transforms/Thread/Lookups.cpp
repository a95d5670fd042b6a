// A table of a few entries, held by the lanes of each warp. A shuffle takes its lane from the low
// bits of a number, so it needs none of the masks and shifts that make an address.

#include "Transforms/Thread/Unroller.h"
#include "dialect/LaneOps.h"

namespace mlir::isaac {

/// Whether the whole warp runs what is being built for `get`, as it does a product's operands.
static bool isBuiltInStep(Unroller &unroller, GetOp get) {
  return !get->getBlock()->getOps<GemmOp>().empty() &&
         isa<scf::ForOp, WarpsOp, GridOp>(unroller.builder.getInsertionBlock()->getParentOp()) &&
         !get->getParentOfType<scf::IfOp>();
}

LogicalResult unrollLookup(Unroller &unroller, GetOp get, const Position &reg) {
  FoldingBuilder &builder = unroller.builder;
  SharedType table = get.getShared().getType();
  int64_t count = table.getTile().getNumElements();
  if (count > warpLanes || !llvm::isPowerOf2_64(count) || table.getElementBytes() != 4 ||
      table.getSwizzle() || !isBuiltInStep(unroller, get))
    return failure();

  // The lanes repeat a shorter table, so the bits above its subscript make no difference.
  Value &entry = unroller.heldEntries[get];
  if (!entry || !builder.isVisible(entry))
    entry =
        LoadOp::create(builder, builder.getI32Type(), unroller.get(get.getShared()),
                       builder.mul(builder.floorMod(unroller.thread, count), 4), 0, ValueRange())
            .getResult(0);
  Value subscript = get.getOffsets();
  if (auto field = subscript.getDefiningOp<arith::AndIOp>();
      field && matchInteger(unroller.get(field.getRhs(), reg)) == count - 1)
    subscript = field.getLhs();
  Value lane = builder.make<arith::TruncIOp>(builder.getI32Type(), unroller.get(subscript, reg));
  Value word = LaneValueOp::create(builder, entry, lane);
  unroller.set(get, reg, builder.make<arith::BitcastOp>(table.getTile().getElementType(), word));
  return success();
}

} // namespace mlir::isaac
