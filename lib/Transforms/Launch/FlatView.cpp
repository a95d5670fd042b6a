#include "Transforms/Launch/FlatView.h"

namespace mlir::isaac {

std::optional<FlatView> FlatView::of(TileBuilder &builder, const Access &access) {
  if (access.getAlignment() % access.getElementBytes() != 0)
    return std::nullopt;
  FlatView view(builder, access);
  view.end = builder.index(int64_t(access.buffer.getOffset()) + 1);
  for (auto [extent, stride] : llvm::zip(access.buffer.getExtents(), access.buffer.getStrides())) {
    if (builder.analysis.getRange(extent).min < 1 || builder.analysis.getRange(stride).min < 0)
      return std::nullopt;
    view.end = builder.add(view.end, builder.mul(builder.add(extent, -1), stride));
  }
  return view;
}

LinearForm FlatView::getAddress(ValueRange subscripts) const {
  LinearForm address{{}, int64_t(access.buffer.getOffset())};
  for (auto [subscript, stride] : llvm::zip(subscripts, access.buffer.getStrides()))
    address.add(builder.form(builder.apply<arith::MulIOp>({stripBroadcasts(subscript), stride})));
  return address;
}

std::pair<Value, LinearForm> FlatView::alignDown(const LinearForm &address, int64_t width) const {
  LinearForm misalignment = getMisalignment(), absolute = LinearForm(address).add(misalignment);
  if (builder.analysis.getDivisor(absolute) % width == 0)
    return {builder.index(0), address};
  Value whole = builder.sum(absolute), size = builder.index(width);
  LinearForm vector = LinearForm().add(builder.apply<FloorDivOp>({whole, size}), width);
  return {builder.apply<FloorModOp>({whole, size}), vector.add(misalignment, -1)};
}

Value FlatView::buildBuffer() const {
  OpBuilder::InsertionGuard restore(builder);
  while (!isa<KernelOp>(builder.getInsertionBlock()->getParentOp()))
    builder.setInsertionPoint(builder.getInsertionBlock()->getParentOp());
  return builder.make<BufferOp>(ArrayType::get(1, access.buffer.getType().getElementType()),
                                access.buffer.getMemory(), end, builder.index(1));
}

} // namespace mlir::isaac
