#include "dialect/Layouts.h"

using namespace mlir;
using namespace mlir::isaac;

Position isaac::operator+(Position lhs, const Position &rhs) {
  for (auto [sum, term] : llvm::zip_equal(lhs, rhs))
    sum += term;
  return lhs;
}

ThreadLayoutAttr isaac::getLayout(Value tile) {
  auto type = dyn_cast<RankedTensorType>(tile.getType());
  return type ? dyn_cast_or_null<ThreadLayoutAttr>(type.getEncoding()) : nullptr;
}

bool isaac::holdsAlike(Value tile, ThreadLayoutAttr layout) {
  ThreadLayoutAttr own = getLayout(tile);
  ArrayRef<int64_t> shape = getShape(tile);
  if (own == layout)
    return true;
  return own && layout && own.fits(shape) && layout.fits(shape) &&
         own.getThreadCount() == layout.getThreadCount() &&
         own.getRegisters(shape) == layout.getRegisters(shape) &&
         llvm::all_of(llvm::seq(own.getThreadCount()), [&](int64_t thread) {
           return own.getOrigin(thread, shape) == layout.getOrigin(thread, shape);
         });
}

ArrayRef<int64_t> isaac::getShape(Value value) {
  if (auto shared = dyn_cast<SharedType>(value.getType()))
    return shared.getTile().getShape();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

int64_t isaac::countElements(ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t size : shape)
    count = llvm::SaturatingMultiply<uint64_t>(count, size);
  return int64_t(std::min<uint64_t>(count, INT64_MAX));
}

//===------------------------------------------------------------------------------------------===//
// AxisGroup
//===------------------------------------------------------------------------------------------===//

int64_t AxisGroup::getSize() const {
  int64_t size = 1;
  for (int64_t axis : axes)
    size *= shape[axis];
  return size;
}

Position AxisGroup::getPosition(int64_t index) const {
  Position position(shape.size());
  for (int64_t axis : axes) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

LogicalResult AxisGroup::appendModes(int64_t extent, int64_t stride,
                                     SmallVectorImpl<Mode> &modes) const {
  if (getSize() % (extent * stride) != 0)
    return failure();
  int64_t begin = 1;
  for (int64_t axis : axes) {
    int64_t end = begin * shape[axis];
    int64_t low = std::max(stride, begin), high = std::min(stride * extent, end);
    if (low < high) {
      if (low % begin != 0 || high % low != 0 || end % high != 0)
        return failure();
      modes.push_back({axis, high / low, low / begin});
    }
    begin = end;
  }
  return success();
}

//===------------------------------------------------------------------------------------------===//
// ThreadLayoutAttr
//===------------------------------------------------------------------------------------------===//

LogicalResult ThreadLayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                       ArrayRef<Mode> modes) {
  int64_t threads = 1;
  for (auto [i, mode] : llvm::enumerate(modes)) {
    if (mode.axis < 0 || mode.extent < 1 || mode.stride < 1 || mode.stride > (1 << 24))
      return emitError() << "a mode needs an axis, and a positive extent and stride";
    if (mode.extent > 1024 || (threads *= mode.extent) > 1024)
      return emitError() << "a layout has at most 1024 threads";
    for (Mode other : modes.take_front(i))
      if (other.axis == mode.axis && mode.stride % (other.extent * other.stride) != 0 &&
          other.stride % (mode.extent * mode.stride) != 0)
        return emitError() << "two modes overlap on axis " << mode.axis;
  }
  return success();
}

int64_t ThreadLayoutAttr::getThreadCount() const {
  int64_t count = 1;
  for (Mode mode : getModes())
    count *= mode.extent;
  return count;
}

bool ThreadLayoutAttr::fits(ArrayRef<int64_t> shape) const {
  return llvm::all_of(getModes(), [&](Mode mode) {
    return mode.axis < int64_t(shape.size()) &&
           (shape[mode.axis] == 1 || shape[mode.axis] % (mode.extent * mode.stride) == 0);
  });
}

Position ThreadLayoutAttr::getOrigin(int64_t thread, ArrayRef<int64_t> shape) const {
  Position origin(shape.size());
  for (Mode mode : getModes()) {
    if (shape[mode.axis] > 1)
      origin[mode.axis] += thread % mode.extent * mode.stride;
    thread /= mode.extent;
  }
  return origin;
}

SmallVector<Position> ThreadLayoutAttr::getRegisters(ArrayRef<int64_t> shape) const {
  SmallVector<Position> registers(1);
  for (auto [axis, size] : llvm::enumerate(shape)) {
    auto isOwn = [&](int64_t place) {
      return llvm::all_of(getModes(), [&](Mode mode) {
        return mode.axis != int64_t(axis) || place / mode.stride % mode.extent == 0;
      });
    };
    auto places = llvm::filter_to_vector(llvm::seq(size), isOwn);
    for (const Position &prefix : std::exchange(registers, {}))
      for (int64_t place : places)
        registers.emplace_back(prefix).push_back(place);
  }
  return registers;
}

//===------------------------------------------------------------------------------------------===//
// SharedType
//===------------------------------------------------------------------------------------------===//

LogicalResult SharedType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType tile, ArrayRef<int64_t> strides, int64_t swizzle,
                                 int64_t panelStride) {
  if (!tile.hasStaticShape() || !tile.getElementType().isIntOrFloat() ||
      tile.getElementTypeBitWidth() % 8 != 0)
    return emitError() << "a shared tile needs a static shape and elements of whole bytes";
  if (int64_t(strides.size()) != tile.getRank() ||
      llvm::any_of(strides, [](int64_t stride) { return stride < 0; }) || panelStride < 0)
    return emitError() << "a shared tile needs a stride of 0 or more for each axis";
  if (!llvm::is_contained({0, 32, 64, 128}, swizzle))
    return emitError() << "a swizzle spans 32, 64 or 128 bytes";
  return success();
}

int64_t SharedType::getOffset(ArrayRef<int64_t> position) const {
  int64_t offset = 0, width = getPanelWidth();
  for (auto [place, stride] : llvm::zip_equal(position, getStrides()))
    offset +=
        stride == 1 && width ? place / width * getPanelStride() + place % width : place * stride;
  return offset;
}

int64_t SharedType::getBytes() const {
  Position last = llvm::map_to_vector<8>(getTile().getShape(), [](int64_t n) { return n - 1; });
  return llvm::alignTo((getOffset(last) + 1) * getElementBytes(), getAlignment());
}
