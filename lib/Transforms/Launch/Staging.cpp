#include "Transforms/Launch/Staging.h"

#include "Transforms/Analysis/TmaBuffer.h"

#include <numeric>

namespace mlir::isaac {

static int64_t getSwizzle(int64_t rowBytes) {
  int64_t swizzle = std::gcd<int64_t>(rowBytes, 128);
  return swizzle >= 32 ? swizzle : 0;
}

//===------------------------------------------------------------------------------------------===//
// TMA
//===------------------------------------------------------------------------------------------===//

/// The axes that `subscript` walks, each with its factor.
static SmallVector<std::pair<int64_t, int64_t>> getWalks(const LinearForm &subscript) {
  SmallVector<std::pair<int64_t, int64_t>> walks;
  for (auto [atom, factor] : subscript.terms)
    if (auto iota = atom.getDefiningOp<IotaOp>())
      walks.emplace_back(iota.getAxis(), factor);
  return walks;
}

LinearForm getCorner(const LinearForm &subscript) {
  LinearForm corner{{}, subscript.constant};
  for (auto [atom, factor] : subscript.terms)
    if (!atom.getDefiningOp<IotaOp>())
      corner.add(atom, factor);
  return corner;
}

std::optional<TmaCopy> TmaCopy::plan(IndexAnalysis &analysis, const Access &access,
                                     ArrayRef<int64_t> order, ArrayRef<int64_t> used,
                                     StringRef &reason) {
  Position shape(getShape(access.value));
  std::optional<TmaAccess> matched = matchTma(analysis, access, reason);
  if (!matched)
    return std::nullopt;
  auto rank = [&](size_t place) {
    size_t earliest = order.size();
    for (auto [axis, factor] : getWalks(matched->subscripts[place]))
      earliest = std::min<size_t>(earliest, llvm::find(order, axis) - order.begin());
    return earliest;
  };
  auto places = llvm::to_vector(llvm::seq(matched->dims.size()));
  std::stable_sort(places.begin() + 1, places.end(),
                   [&](size_t a, size_t b) { return rank(a) < rank(b); });

  TmaCopy copy;
  copy.cuts = matched->cuts;
  if (matched->pageWalker) {
    copy.pageAxis = int64_t(matched->pageWalker.getDefiningOp<IotaOp>().getAxis());
    copy.pageRows = matched->pageRows;
    copy.pages = std::exchange(shape[copy.pageAxis], copy.pageRows) / copy.pageRows;
    for (size_t place : places)
      copy.pagedSubscripts.push_back(access.subscripts[matched->dims[place]]);
    used = {};
  }
  copy.innerAxis = getWalks(matched->subscripts.front()).front().first;
  int64_t bytes = access.getElementBytes(), row = shape[copy.innerAxis];
  // A matrix instruction's lanes take 4 by 4 elements at once, which in panels of 4 lie together.
  int64_t swizzle = countElements(shape) > row
                        ? getSwizzle(bytes == 16 ? std::gcd<int64_t>(row, 4) * bytes : row * bytes)
                        : 0;
  copy.panels = swizzle ? row * bytes / swizzle : 1;
  SmallVector<int64_t> strides(shape.size());
  int64_t elements = 1;
  for (size_t place : places) {
    const LinearForm &subscript = copy.subscripts.emplace_back(matched->subscripts[place]);
    // Walks that share a dimension overlap, as the pixels and the taps of a window do.
    int64_t step = 0, count = 1;
    auto walks = getWalks(subscript);
    for (auto [axis, factor] : walks)
      step = std::gcd(step, factor);
    for (auto [axis, factor] : walks) {
      strides[axis] = elements * factor / step;
      count += factor / step * (shape[axis] - 1);
    }
    for (auto [axis, factor] : walks)
      if (!used.empty() && factor == step && used[axis] < shape[axis])
        count = getWindowSpan(shape[axis], used[axis], count - shape[axis]);
    if (count > 1 && !copy.dims.empty())
      copy.unusedRows =
          !used.empty() && walks.size() == 1 && step == 1 ? count - used[walks.front().first] : 0;
    count /= copy.dims.empty() ? copy.panels : 1;
    elements *= count;
    copy.dims.push_back(matched->dims[place]);
    copy.steps.push_back(std::max<int64_t>(step, 1));
    copy.box.push_back(count * copy.steps.back());
  }
  if (row * bytes % 16 != 0 || *llvm::max_element(copy.box) > 256 ||
      copy.box.front() * bytes > 2048 || copy.panels > 32) {
    reason = "its tile is no box of at most 256 a side, with rows of whole 16-byte pieces";
    return std::nullopt;
  }
  if (copy.pages > 1 && strides[copy.pageAxis] * copy.pageRows != elements) {
    reason = "its pages would interleave";
    return std::nullopt;
  }
  copy.pageElements = std::exchange(elements, elements * copy.pages);
  auto tile =
      RankedTensorType::get(getShape(access.value), access.buffer.getType().getElementType());
  copy.shared = SharedType::get(tile.getContext(), tile, strides, swizzle,
                                swizzle ? llvm::alignTo(elements, 8 * swizzle / bytes) : 0);
  return copy;
}

Value TmaCopy::joinPanels(TileBuilder &builder, BufferOp buffer) {
  int64_t width = box.front(), inner = dims.front();
  LinearForm start = getCorner(subscripts.front());
  SmallVector<Value> extents = buffer.getExtents(), strides = buffer.getStrides();
  if (panels == 1 || pageRows || dims.size() == maxTmaDimensions ||
      countElements(box) / countElements(steps) != shared.getPanelStride() ||
      builder.analysis.getDivisor(extents[inner]) % width != 0 ||
      builder.analysis.getDivisor(start) % width != 0)
    return buffer;
  subscripts.front() = {};
  subscripts.push_back(builder.form(builder.floorDiv(builder.materialize(start), width)));
  dims.push_back(std::ssize(extents));
  box.push_back(std::exchange(panels, 1));
  steps.push_back(1);

  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointAfter(buffer);
  extents.push_back(builder.floorDiv(std::exchange(extents[inner], builder.index(width)), width));
  strides.push_back(builder.index(width));
  return builder.make<BufferOp>(ArrayType::get(extents.size(), buffer.getType().getElementType()),
                                buffer.getMemory(), extents, strides, buffer.getOffset());
}

/// The element of a tile of indices that lies `place` along `axis`, and first along the others.
static Value getElement(TileBuilder &builder, Value tile, int64_t axis, int64_t place) {
  if (!tile || getShape(tile).empty())
    return tile;
  auto get = [&](Value operand) { return getElement(builder, operand, axis, place); };
  return TypeSwitch<Operation *, Value>(tile.getDefiningOp())
      .Case([&](IotaOp iota) { return builder.index(int64_t(iota.getAxis()) == axis ? place : 0); })
      .Case([&](BroadcastOp broadcast) { return get(broadcast.getSource()); })
      .Case([&](ReadOp read) {
        SmallVector<Value> subscripts = llvm::map_to_vector(read.getSubscripts(), get);
        return builder.read(read.getArray(), subscripts, get(read.getMask()));
      })
      .Default([&](Operation *op) {
        return builder.remake(op, llvm::map_to_vector(op->getOperands(), get));
      });
}

SmallVector<Value> TmaCopy::getOrigin(TileBuilder &builder, int64_t panel, int64_t page) const {
  SmallVector<Value> origin;
  for (auto [place, subscript] : llvm::enumerate(subscripts)) {
    LinearForm corner =
        pageRows
            ? builder.form(getElement(builder, pagedSubscripts[place], pageAxis, page * pageRows))
            : getCorner(subscript);
    corner.constant += origin.empty() ? panel * box.front() : 0;
    origin.push_back(builder.materialize(corner));
  }
  return origin;
}

//===------------------------------------------------------------------------------------------===//
// Threads
//===------------------------------------------------------------------------------------------===//

Grain Grain::of(IndexAnalysis &analysis, const Access &access) {
  ArrayRef<int64_t> shape = getShape(access.value);
  SmallVector<uint64_t> strides(shape.size(), UINT64_MAX);
  SmallVector<Value> walkers(shape.size());
  for (auto [atom, factor] : access.estimateAddress(analysis).terms)
    if (auto iota = atom.getDefiningOp<IotaOp>(); iota && shape[iota.getAxis()] > 1) {
      strides[iota.getAxis()] = llvm::AbsoluteValue(factor);
      walkers[iota.getAxis()] = atom;
    }
  Grain grain{llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(int64_t(shape.size()))))};
  // Of the two walks of a window, the longer comes first.
  llvm::stable_sort(grain.order, [&](int64_t a, int64_t b) {
    return std::pair(strides[a], -shape[a]) < std::pair(strides[b], -shape[b]);
  });
  if (!shape.empty() && strides[grain.order.front()] == 1) {
    grain.isContiguous = true;
    grain.run = access.estimateVectorWidth(analysis, walkers[grain.order.front()]);
  }
  return grain;
}

Grain Grain::ofSource(IndexAnalysis &analysis, Value value) {
  SmallVector<ReadOp> reads = getSourceReads(value);
  if (reads.empty())
    return {llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(int64_t(getShape(value).size()))))};
  Access largest = *Access::of(*std::ranges::max_element(
      reads, {}, [](ReadOp read) { return countElements(getShape(read)); }));
  Grain grain = of(analysis, largest);
  grain.isNarrowed =
      largest.getElementBytes() == 4 && getElementTypeOrSelf(value).getIntOrFloatBitWidth() == 16;
  return grain;
}

ThreadLayoutAttr Grain::getLayout(SharedType shared, ArrayRef<int64_t> shape,
                                  int64_t threads) const {
  SmallVector<int64_t> walk = order;
  Position runs(shape.size(), 1);
  // A swizzled tile is written 16 bytes at a time, so a thread that transposes gathers that many.
  if (isTransposedIn(shared)) {
    int64_t across = llvm::find(shared.getStrides(), 1) - shared.getStrides().begin();
    runs[across] = std::gcd(16 / shared.getElementBytes(), shape[across]);
    std::ranges::stable_partition(walk, [&](int64_t axis) { return axis != across; });
  } else if (!order.empty()) {
    runs[order.front()] =
        std::gcd(isNarrowed ? std::max<int64_t>(run, 2) : run, shape[order.front()]);
  }

  // A cache line's worth of lanes to a row leaves each thread few rows, and its accesses along one
  // share their subscripts and masks.
  constexpr int64_t lineLanes = 8;
  bool takesLines = !isTransposedIn(shared) && !order.empty() && threads % lineLanes == 0 &&
                    runs[order.front()] * shared.getElementBytes() == 16 &&
                    shape[order.front()] / runs[order.front()] % lineLanes == 0 &&
                    countElements(shape) / shape[order.front()] % (threads / lineLanes) == 0;

  // Each axis takes as many threads as it can, unless fewer leave a good deal fewer idle.
  SmallVector<Mode> modes, best;
  int64_t most = 0;
  auto search = [&](auto &self, ArrayRef<int64_t> axes, int64_t count) -> void {
    if (axes.empty()) {
      if (4 * count > 5 * most)
        most = count, best = modes;
      return;
    }
    int64_t axis = axes.front(), units = shape[axis] / runs[axis], tries = 0;
    int64_t room = takesLines && axis == order.front() ? lineLanes : threads / count;
    for (int64_t extent = std::min(room, units); extent > 0 && tries < 3; --extent) {
      if (units % extent != 0 || 5 * most >= 4 * threads || (count == 1 && tries > 0 && extent < 8))
        continue;
      ++tries;
      if (extent > 1)
        modes.push_back({axis, extent, runs[axis]});
      self(self, axes.drop_front(), count * extent);
      if (extent > 1)
        modes.pop_back();
    }
  };
  search(search, walk, 1);
  return ThreadLayoutAttr::get(shared.getContext(), best);
}

SharedType getStagingType(RankedTensorType tile, ArrayRef<int64_t> order, int64_t accessBytes) {
  ArrayRef<int64_t> shape = tile.getShape();
  auto axes = llvm::filter_to_vector(order, [&](int64_t axis) { return shape[axis] > 1; });
  int64_t bytes = tile.getElementTypeBitWidth() / 8, row = axes.empty() ? 1 : shape[axes.front()];
  // A row that is too short for a swizzle takes in the next axis, if the two make one panel.
  SmallVector<int64_t> strides(shape.size());
  if (axes.size() > 2 && row * bytes < 32 && accessBytes == 16 &&
      getSwizzle(row * shape[axes[1]] * bytes) == row * shape[axes[1]] * bytes) {
    strides[axes[1]] = std::exchange(row, row * shape[axes[1]]);
    axes.erase(axes.begin() + 1);
  }
  int64_t swizzle = axes.size() > 1 && accessBytes == 16 ? getSwizzle(row * bytes) : 0;
  int64_t unit = std::max<int64_t>({accessBytes, 4, bytes});
  int64_t elements =
      swizzle ? swizzle / bytes : (llvm::divideCeilSigned(row * bytes, unit) | 1) * unit / bytes;
  for (int64_t axis : axes)
    strides[axis] = axis == axes.front() ? 1 : std::exchange(elements, elements * shape[axis]);
  // Narrow panels each start a row further on, so that a long row of the tile meets every bank.
  int64_t skew = swizzle < 128 && row * bytes > swizzle ? swizzle / bytes : 0;
  return SharedType::get(tile.getContext(), tile.dropEncoding(), strides, swizzle,
                         swizzle ? llvm::alignTo(elements, 8 * swizzle / bytes) + skew : 0);
}

} // namespace mlir::isaac
