#include "Transforms/Launch/Patch.h"

#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Launch/Staging.h"

namespace mlir::isaac {

/// The sums through which `tile` depends on its positions.
static SmallVector<LinearForm> findCoordinates(IndexAnalysis &analysis, Value tile) {
  SmallVector<LinearForm> coordinates;
  llvm::SmallSetVector<Value, 16> slice;
  slice.insert(tile);
  for (size_t next = 0; next < slice.size(); ++next) {
    Value value = slice[next];
    if (!isa<RankedTensorType>(value.getType()))
      continue;
    SmallVector<Value> atoms{value};
    if (getElementTypeOrSelf(value).isInteger(64))
      atoms = llvm::to_vector(coordinates.emplace_back(analysis.getForm(value)).terms.keys());
    for (Value atom : atoms)
      if (isa<RankedTensorType>(atom.getType()))
        slice.insert_range(atom.getDefiningOp()->getOperands());
  }
  return coordinates;
}

static int64_t getStep(const LinearForm &form, int64_t axis) {
  int64_t step = 0;
  for (auto [atom, factor] : form.terms)
    if (auto iota = atom.getDefiningOp<IotaOp>(); iota && int64_t(iota.getAxis()) == axis)
      step += factor;
  return step;
}

Patch Patch::of(IndexAnalysis &analysis, GemmOp gemm, Value tile, ArrayRef<int64_t> side) {
  Patch patch{Position(getShape(tile))};
  // Taps that share an instruction must be side by side.
  if (patch.shape[gemm.getDepth().front()] < getInstructionDepth(gemm.getOperandElementType()))
    return patch;
  SmallVector<LinearForm> coordinates = findCoordinates(analysis, tile);
  for (int64_t pixels : side)
    for (int64_t taps : gemm.getDepth().drop_front()) {
      int64_t &size = patch.shape[pixels], reach = patch.shape[taps] - 1;
      if (size == 1 || reach == 0 || llvm::any_of(coordinates, [&](const LinearForm &sum) {
            return getStep(sum, pixels) != getStep(sum, taps);
          }))
        continue;
      size = getWindowSpan(size, gemm.getUsed() ? (*gemm.getUsed())[pixels] : size, reach);
      patch.shape[taps] = 1;
      patch.windows.emplace_back(pixels, taps);
      break;
    }
  return patch;
}

void Patch::restrict(Relayout &relayout) const {
  for (auto [pixels, taps] : windows)
    for (int64_t axis : {pixels, taps})
      relayout.setWindow(axis, 0, shape[axis]);
}

SharedType Patch::getView(Value tile, SharedType shared) const {
  Position strides(shared.getStrides());
  for (auto [pixels, taps] : windows)
    strides[taps] = strides[pixels];
  return SharedType::get(tile.getContext(), cast<RankedTensorType>(tile.getType()).dropEncoding(),
                         strides, shared.getSwizzle(), shared.getPanelStride());
}

Value Patch::buildOffsets(TileBuilder &builder, SharedType view, Attribute layout) const {
  if (windows.empty())
    return nullptr;
  LinearForm offsets;
  for (auto [axis, stride] : llvm::enumerate(view.getStrides())) {
    if (shape[axis] == 1)
      continue;
    Value place = builder.iota(shape, int64_t(axis), layout);
    if (stride == 1 && view.getSwizzle()) {
      Value width = builder.index(view.getPanelWidth());
      offsets.add(builder.apply<FloorDivOp>({place, width}), view.getPanelStride());
      place = builder.apply<FloorModOp>({place, width});
    }
    offsets.add(place, stride);
  }
  return builder.broadcast(builder.sum(offsets), shape);
}

} // namespace mlir::isaac
