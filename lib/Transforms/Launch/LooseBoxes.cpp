#include "Transforms/Launch/LooseBoxes.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/LooseRows.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Launch/Staging.h"
#include "dialect/SharedOps.h"

namespace mlir::isaac {
namespace {

/// A subscript, as its value at the tile's corner and what the tile's positions add to that.
struct Side {
  Side(const LinearForm &subscript, IndexAnalysis &analysis)
      : corner(getCorner(subscript)), walk(LinearForm(subscript).add(corner, -1)),
        length(analysis.getRange(walk).max + 1) {}

  LinearForm corner, walk;
  int64_t length;
};

class LooseBoxes {
public:
  LooseBoxes(TileBuilder &builder, const Access &access, LooseRows matched)
      : builder(builder), access(access), rows(std::move(matched)), bytes(access.getElementBytes()),
        width(16 / bytes) {
    sides.emplace_back(rows.place, builder.analysis);
    for (int64_t dim : rows.across)
      sides.emplace_back(builder.form(access.subscripts[dim]), builder.analysis);
    rowLength = builder.add(builder.mul(getExtent(rows.along.back()), getStride(rows.along.back())),
                            rows.getSlack());
  }

  LogicalResult planBox() {
    box = llvm::map_to_vector(sides, [](const Side &side) { return side.length; });
    box[0] = LooseRows::getPitch(box[0] + rows.getSlack(),
                                 builder.analysis.getDivisor(sides[0].corner), bytes);
    if (rows.group > 1)
      box[1] = llvm::alignTo(box[1], rows.group);
    // A box has at most 256 elements a side, so those of a long row go as wider ones.
    unit = int64_t(llvm::PowerOf2Ceil(llvm::divideCeilSigned(box[0], 256)));
    return success(unit * bytes <= 8 && builder.analysis.getDivisor(rowLength) % unit == 0 &&
                   llvm::all_of(llvm::drop_begin(box), [](int64_t size) { return size <= 256; }));
  }

  Value load() {
    OpBuilder::InsertionGuard restore(builder);
    builder.leaveLoops(access.subscripts);
    auto flat = RankedTensorType::get(countElements(box), getElementTypeOrSelf(access.value));
    Value shared = AllocOp::create(
        builder, builder.getType<SharedType>(flat, ArrayRef<int64_t>(1), 0, 0), /*offset=*/nullptr);
    auto origin = llvm::map_to_vector(
        sides, [&](const Side &side) { return builder.materialize(side.corner); });
    origin[0] = builder.mul(builder.floorDiv(origin[0], width), width / unit);
    if (rows.group > 1) {
      origin[1] = builder.floorDiv(origin[1], rows.group);
      origin.insert(&origin[1], builder.index(0));
    }
    TmaLoadOp::create(builder, buildMap(), origin, shared, builder.index(0), /*queue=*/nullptr,
                      /*multicast=*/false);
    return shared;
  }

  Value get(Value shared) {
    LinearForm offsets = sides[0].walk;
    auto addRemainder = [&](const LinearForm &form, int64_t divisor, int64_t factor) {
      offsets.add(
          builder.form(builder.apply<FloorModOp>({builder.sum(form), builder.index(divisor)})),
          factor);
    };
    addRemainder(sides[0].corner, width, 1);
    if (rows.group > 1)
      addRemainder(sides[1].walk, rows.group, rows.skew);
    for (int64_t side = 1, step = 1; side < std::ssize(sides); ++side)
      offsets.add(sides[side].walk, step *= box[side - 1]);

    Value mask;
    for (Value condition : getConjuncts(access.mask))
      if (!isZeroFilled(condition))
        mask = builder.both(mask, condition);
    Value elements = GetOp::create(
        builder, access.value.getType(), shared,
        builder.broadcast(builder.sum(offsets), getShape(access.value), getLayout(access.value)));
    return builder.choose(mask, elements, builder.zero(getElementTypeOrSelf(elements)));
  }

private:
  Value getExtent(int64_t dim) { return access.buffer.getExtents()[dim]; }
  Value getStride(int64_t dim) { return access.buffer.getStrides()[dim]; }

  Value buildMap() {
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPoint(access.op->getParentOfType<GridOp>());
    SmallVector<Value> extents, strides;
    SmallVector<int64_t> sizes;
    auto addDimension = [&](Value extent, Value stride, int64_t size) {
      extents.push_back(extent), sizes.push_back(size);
      strides.push_back(builder.floorDiv(stride, unit));
    };
    addDimension(builder.floorDiv(rowLength, unit), builder.index(unit), box[0] / unit);
    for (auto [dim, size] : llvm::zip(rows.across, llvm::drop_begin(box))) {
      int64_t group = dim == rows.across.front() ? rows.group : 1;
      if (group > 1)
        addDimension(builder.index(group), builder.add(getStride(dim), -rows.skew), group);
      addDimension(builder.floorDiv(getExtent(dim), group), builder.mul(getStride(dim), group),
                   size / group);
    }
    Value view = builder.make<BufferOp>(
        ArrayType::get(extents.size(), builder.getIntegerType(8 * bytes * unit)),
        access.buffer.getMemory(), extents, strides, /*offset=*/0);
    return builder.make<TensorMapOp>(
        builder.getType<TensorMapType>(), view, llvm::to_vector(llvm::seq(std::ssize(sizes))),
        sizes, SmallVector<int64_t>(sizes.size(), 1), /*swizzle=*/0, /*tf32=*/false);
  }

  /// Whether TMA gives zeros wherever `condition` fails.
  bool isZeroFilled(Value condition) {
    IndexAnalysis &analysis = builder.analysis;
    auto isBoundOf = [&](int64_t dim) {
      return hasFormAmong(analysis, condition,
                          getBoundsForms(analysis, access.subscripts[dim], getExtent(dim)));
    };
    auto isWithin = [&](int64_t dim) {
      return analysis.getRange(access.subscripts[dim]).min >= 0 &&
             analysis.isLess(access.subscripts[dim], getExtent(dim));
    };
    // A skewed row lies between parts of its neighbours.
    return llvm::any_of(rows.across, isBoundOf) ||
           (rows.group == 1 && llvm::all_of(llvm::drop_end(rows.along), isWithin) &&
            isBoundOf(rows.along.back()));
  }

  TileBuilder &builder;
  Access access;
  LooseRows rows;
  int64_t bytes, width;
  /// Along a row, and then across.
  SmallVector<Side, 0> sides;
  SmallVector<int64_t> box;
  Value rowLength;
  int64_t unit = 1;
};

} // namespace

Value readLooseBoxes(TileBuilder &builder, const Access &access) {
  std::optional<LooseRows> rows = LooseRows::match(builder.analysis, access);
  if (!rows)
    return nullptr;
  LooseBoxes boxes(builder, access, std::move(*rows));
  return succeeded(boxes.planBox()) ? boxes.get(boxes.load()) : nullptr;
}

} // namespace mlir::isaac
