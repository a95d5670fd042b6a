// The memory that a tile's accesses and partial results take, and what a launch shares with its
// neighbours.

#include "Search/Hardware.h"
#include "Search/Workload.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/LooseRows.h"
#include "dialect/Contains.h"

#include <numeric>

namespace mlir::isaac {

double Workload::Stream::getFootprint(ArrayRef<int64_t> shape) const {
  double count = 1;
  if (!shares.empty()) {
    for (int64_t axis : getMembers(axes))
      count *= double(getLength(shape, axis));
    return count;
  }
  SourceSet left = axes;
  for (SourceSet walkers : dimensions) {
    if (llvm::has_single_bit(walkers) || (walkers & ~left))
      continue;
    int64_t unit = INT64_MAX, span = 0;
    bool isGathered = false;
    for (SourceSet rest = walkers; rest; rest &= rest - 1) {
      int axis = llvm::countr_zero(rest);
      unit = std::min(unit, std::max<int64_t>(strides[axis], 1));
      span += strides[axis] * (shape[axis] - 1);
      isGathered |= strides[axis] == 0 && shape[axis] > 1;
    }
    count *= std::min(isGathered ? INFINITY : double(span) / double(unit) + 1,
                      countAlong(walkers, shape));
    left &= ~walkers;
  }
  return count * countAlong(left, shape);
}

int64_t Workload::Stream::getSpanLength(ArrayRef<int64_t> shape) const {
  int64_t length = 1;
  for (SourceSet left = axes, last = 0; left != std::exchange(last, left);)
    for (int64_t axis : getMembers(left))
      if (strides[axis] > 0 && strides[axis] <= length) {
        length += (shape[axis] - 1) * strides[axis];
        left &= ~(SourceSet(1) << axis);
      }
  return length;
}

int64_t Workload::Stream::getRowAxis(ArrayRef<int64_t> shape) const {
  int64_t along = contiguous;
  for (int64_t axis : getMembers(isStrided ? axes : 0))
    if (strides[axis] > 0 && double(strides[axis] * elementBytes) < sectorBytes &&
        (along < 0 || shape[axis] > shape[along]))
      along = axis;
  return along;
}

int64_t Workload::Stream::getLoosePitch(ArrayRef<int64_t> shape) const {
  int64_t length = 1;
  for (int64_t axis : getMembers(looseAxes))
    length += (shape[axis] - 1) * strides[axis];
  int64_t pitch = LooseRows::getPitch(length + looseSlack, 1, elementBytes);
  return looseAxes && pitch <= (looseSlack ? 256 : 512) ? pitch : 0;
}

double Workload::Stream::countBoxes(ArrayRef<int64_t> shape) const {
  if (!pageRows || contiguous < 0)
    return 1;
  int64_t rowBytes = shape[contiguous] * elementBytes;
  auto rows = int64_t(countAlong(axes, shape)) / shape[contiguous];
  int64_t pages = rows / std::gcd(rows, pageRows), panels = rowBytes / std::gcd(rowBytes, 128);
  return double(pages * panels);
}

double Workload::Stream::getSpanBytes(ArrayRef<int64_t> shape) const {
  int64_t pitch = getLoosePitch(shape);
  if (!pitch)
    return getFootprint(shape) * (double(elementBytes) + 24.0 / double(getSpanLength(shape)));
  Sizes rows(shape);
  for (int64_t axis : getMembers(looseAxes))
    rows[axis] = 1;
  return getFootprint(rows) * double(pitch * elementBytes);
}

double Workload::Stream::getBoxRowBytes(ArrayRef<int64_t> shape, int64_t chunks) const {
  if (contiguous < 0)
    return 16;
  int64_t length = std::max<int64_t>(getLength(shape, contiguous) / chunks, 1);
  return double(std::gcd(length * elementBytes, 128));
}

bool Workload::Stream::isGathered() const {
  return !isNarrow() && llvm::any_of(llvm::seq(strides.size()), [&](size_t axis) {
    return strides[axis] == 0 && contains(axes, int64_t(axis));
  });
}

double Workload::Stream::getMisalignment() const {
  int64_t alignment = 128;
  for (int64_t stride : strides)
    if (stride > 1)
      alignment = std::gcd(alignment, stride * elementBytes);
  return 1 - double(alignment) / 128;
}

/// The rows of a patch with gaps after each run along `axis` must come in evenly spaced eights.
static LogicalResult checkRows(const Workload::Side &side, const Choice &choice, int64_t axis,
                               bool isDense) {
  size_t place = llvm::find(side.axes, axis) - side.axes.begin();
  int64_t size = choice.sizes[axis];
  double run = countAlong(toSet(ArrayRef(side.axes).take_front(place + 1)), choice.sizes);
  bool isLong = run >= std::min(64.0, countAlong(toSet(side.axes), choice.sizes));
  return success(size == 1 ||
                 (place > 0 ? isLong : isDense && size % 8 == 0 && (size == 8 || isLong)));
}

bool Workload::suitsDescriptor(const Side &side, const Choice &choice) const {
  for (size_t number : side.streams) {
    const Stream &stream = streams[number];
    if (!stream.suitsTma || !side.isPlain)
      continue;
    if (countAlong(stream.backwardAxes, choice.sizes) > 1 && !choice.copiers)
      return false;
    // TMA gives zeros only past the tensor's end, and not where a window's summed axis ends.
    for (SourceSet walkers : stream.dimensions)
      for (int64_t axis : product->depth)
        if (contains(walkers, axis) && (walkers & toSet(side.axes)) &&
            extents[axis] % choice.sizes[axis] != 0 && !choice.copiers)
          return false;
    if (stream.contiguous != product->depth.front())
      return choice.sizes[stream.contiguous] % 16 == 0;
    // TMA makes one patch of a strided window too, whose neighbouring pixels then lie apart.
    for (SourceSet walkers : stream.dimensions)
      if (stream.isStrided && (walkers & toSet(side.axes)) &&
          countAlong(walkers & toSet(product->depth), choice.sizes) > 1 &&
          failed(checkRows(side, choice, llvm::countr_zero(walkers & toSet(side.axes)),
                           /*isDense=*/false)))
        return false;
  }
  Sizes patch = getPatch(side, choice);
  return llvm::all_of(side.axes, [&](int64_t axis) {
    return patch[axis] == choice.sizes[axis] ||
           succeeded(checkRows(side, choice, axis, /*isDense=*/true));
  });
}

bool Workload::canCarry(ArrayRef<int64_t> shape) const {
  return !partials.empty() && llvm::all_of(partials, [&](const Partial &partial) {
    return partial.carrying.contains(shape);
  });
}

double Workload::countPartialBytes(const Gpu &gpu, const Choice &choice) const {
  double bytes = 0;
  for (const Partial &partial : partials) {
    double parts = countTiles(partial.combined, choice.sizes);
    if (choice.resident && canCarry(choice.sizes))
      parts = std::min(parts, double(gpu.multiprocessors * choice.resident));
    else if ((partial.kept | partial.combined) == loops.front().axes)
      parts *= double(choice.split);
    bytes += 2 * 4 * parts * countAlong(partial.kept, extents) * double(partial.words);
  }
  return bytes;
}

/// Whether isaac-merge-grids can be expected to make one grid of two launches in a row.
static bool areMergeable(LaunchOp first, LaunchOp second) {
  if (!first || !second || hasProduct(first) || hasProduct(second))
    return false;
  DenseSet<Value> written;
  first.walk([&](WriteOp write) { written.insert(Access::of(write)->buffer.getMemory()); });
  return !containsOp<ReadOp>(second, [&](ReadOp read) {
    std::optional<Access> access = Access::of(read);
    return access && written.contains(access->buffer.getMemory());
  });
}

static LaunchOp findLaunch(Operation *op, bool isNext) {
  do
    op = isNext ? op->getNextNode() : op->getPrevNode();
  while (op && !isa<LaunchOp>(op));
  return cast_or_null<LaunchOp>(op);
}

void Workload::findNeighbours(LaunchOp launch) {
  joinsPrevious = areMergeable(findLaunch(launch, /*isNext=*/false), launch);
  joinsNext = areMergeable(launch, findLaunch(launch, /*isNext=*/true));
}

} // namespace mlir::isaac
