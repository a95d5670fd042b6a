#include "Transforms/Launch/LooseBoxes.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Launches.h"
#include "Transforms/Analysis/LooseRows.h"
#include "dialect/SharedOps.h"

#include <numeric>

namespace mlir::isaac {
namespace {

/// A subscript, as its value at the tile's corner and what the tile's positions add to that.
struct Side {
  Side(const LinearForm &subscript, IndexAnalysis &analysis) : corner{{}, subscript.constant} {
    for (auto [atom, factor] : subscript.terms)
      (atom.getDefiningOp<IotaOp>() ? walk : corner).add(atom, factor);
    length = analysis.getRange(walk).max + 1;
  }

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
    rowLength = builder.mul(getExtent(rows.along.back()), getStride(rows.along.back()));
    classStride = rows.classes > 1 ? *matchInteger(getStride(rows.across.front())) : 0;
  }

  LogicalResult planBox() {
    box = llvm::map_to_vector(sides, [](const Side &side) { return side.length; });
    box[0] = LooseRows::getPitch(
        box[0], std::gcd(builder.analysis.getDivisor(sides[0].corner), classStride), bytes);
    if (rows.classes > 1)
      box[1] = llvm::divideCeilSigned(box[1], rows.classes);
    classElements = llvm::alignTo(countElements(box), 128 / bytes);
    // A box has at most 256 elements a side, so those of a long row go as wider ones.
    unit = int64_t(llvm::PowerOf2Ceil(llvm::divideCeilSigned(box[0], 256)));
    return success(unit * bytes <= 8 && *llvm::max_element(box) <= 256 * unit &&
                   llvm::all_of(llvm::drop_begin(box), [](int64_t size) { return size <= 256; }) &&
                   std::gcd(builder.analysis.getDivisor(rowLength), classStride) % unit == 0);
  }

  Value load() {
    OpBuilder::InsertionGuard restore(builder);
    builder.leaveLoops(access.subscripts);
    auto flat =
        RankedTensorType::get(rows.classes * classElements, getElementTypeOrSelf(access.value));
    Value shared = AllocOp::create(
        builder, builder.getType<SharedType>(flat, ArrayRef<int64_t>(1), 0, 0), /*offset=*/nullptr);
    for (int64_t number : llvm::seq(rows.classes)) {
      auto origin = llvm::map_to_vector(
          sides, [&](const Side &side) { return builder.materialize(side.corner); });
      origin[0] = builder.mul(builder.floorDiv(builder.add(origin[0], getSkew(number)), width),
                              width / unit);
      if (rows.classes > 1)
        origin[1] = builder.floorDiv(origin[1], rows.classes);
      TmaLoadOp::create(builder, buildMap(number), origin, shared,
                        builder.index(number * classElements * bytes), /*queue=*/nullptr,
                        /*multicast=*/false);
    }
    return shared;
  }

  Value get(Value shared) {
    LinearForm offsets = sides[0].walk, start = sides[0].corner;
    int64_t step = 1;
    for (size_t side = 1; side < sides.size(); ++side) {
      LinearForm walk = sides[side].walk;
      if (side == 1 && rows.classes > 1) {
        Value row = builder.sum(walk), classes = builder.index(rows.classes);
        Value number = builder.apply<FloorModOp>({row, classes});
        offsets.add(number, classElements);
        start.add(number, classStride % width);
        walk = builder.form(builder.apply<FloorDivOp>({row, classes}));
      }
      offsets.add(walk, step *= box[side - 1]);
    }
    offsets.add(
        builder.form(builder.apply<FloorModOp>({builder.sum(start), builder.index(width)})));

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
  /// How far the rows of a class start past a multiple of 16 bytes.
  int64_t getSkew(int64_t number) const { return number * classStride % width; }

  Value buildMap(int64_t number) {
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPoint(access.op->getParentOfType<GridOp>());
    SmallVector<Value> extents{builder.floorDiv(builder.add(rowLength, getSkew(number)), unit)},
        strides{builder.index(1)};
    for (int64_t dim : rows.across) {
      int64_t classes = dim == rows.across.front() ? rows.classes : 1;
      extents.push_back(
          builder.ceilDiv(builder.add(getExtent(dim), classes > 1 ? -number : 0), classes));
      strides.push_back(builder.floorDiv(builder.mul(getStride(dim), classes), unit));
    }
    Value view = builder.make<BufferOp>(
        ArrayType::get(extents.size(), builder.getIntegerType(8 * bytes * unit)),
        access.buffer.getMemory(), extents, strides,
        (number * classStride - getSkew(number)) / unit);
    SmallVector<int64_t> units = box;
    units[0] /= unit;
    return builder.make<TensorMapOp>(
        builder.getType<TensorMapType>(), view, llvm::to_vector(llvm::seq(int64_t(box.size()))),
        units, SmallVector<int64_t>(box.size(), 1), /*swizzle=*/0, /*tf32=*/false);
  }

  /// Whether TMA gives zeros wherever `condition` fails.
  bool isZeroFilled(Value condition) {
    IndexAnalysis &analysis = builder.analysis;
    std::optional<LinearForm> form = getConditionForm(analysis, condition);
    auto isBoundOf = [&](int64_t dim, size_t firstBound) {
      auto bounds = getBoundsForms(analysis, access.subscripts[dim], getExtent(dim));
      return form && !bounds.empty() &&
             llvm::any_of(llvm::drop_begin(bounds, firstBound),
                          [&](auto &bound) { return isSameForm(*form, bound); });
    };
    auto isWithin = [&](int64_t dim) {
      return analysis.getRange(access.subscripts[dim]).min >= 0 &&
             analysis.isLess(access.subscripts[dim], getExtent(dim));
    };
    // A class's rows start with the end of another's.
    return llvm::any_of(rows.across, [&](int64_t dim) { return isBoundOf(dim, 0); }) ||
           (llvm::all_of(llvm::drop_end(rows.along), isWithin) &&
            isBoundOf(rows.along.back(), rows.classes > 1));
  }

  TileBuilder &builder;
  Access access;
  LooseRows rows;
  int64_t bytes, width;
  /// Along a row, and then across.
  SmallVector<Side, 0> sides;
  SmallVector<int64_t> box;
  Value rowLength;
  int64_t classStride = 0, classElements = 0, unit = 1;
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
