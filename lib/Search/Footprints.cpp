// The memory that a tile's accesses and partial results take.

#include "Search/Workload.h"

#include "Transforms/Analysis/LooseRows.h"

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

bool Workload::canCarry(ArrayRef<int64_t> shape) const {
  return !partials.empty() && !(product && product->isRaised) &&
         llvm::all_of(partials, [&](const Partial &partial) {
           return countTiles(partial.kept | (partial.combined & ~loops.front().axes), shape) == 1 &&
                  !(partial.kept & dynamicAxes) && !partial.isWeighed;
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

} // namespace mlir::isaac
