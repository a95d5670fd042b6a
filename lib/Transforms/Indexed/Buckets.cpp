#include "Transforms/Indexed/Buckets.h"

#include "Transforms/Analysis/Maps.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

Value packIndex(FoldingBuilder &builder, Value index, Value most) {
  return builder.analysis.getRange(most).max <= INT32_MAX
             ? builder.make<arith::TruncIOp>(builder.getI32Type(), index)
             : index;
}

Value readIndex(FoldingBuilder &builder, Value table, ValueRange subscripts, Value most, Value mask,
                int64_t least) {
  Value index = builder.read(table, subscripts, mask);
  if (!index.getType().isInteger(64))
    index = builder.make<arith::ExtSIOp>(builder.getI64Type(), index);
  // The clamps change nothing, but show the range to later passes.
  return builder.max(builder.min(index, builder.index(builder.analysis.getRange(most).max)),
                     builder.index(least));
}

Value countBelow(FoldingBuilder &builder, Value table, Value count, Value most, Value target) {
  Value found = builder.index(0);
  for (uint64_t step = std::bit_floor<uint64_t>(builder.analysis.getRange(count).max); step;
       step /= 2) {
    Value last = builder.add(found, int64_t(step) - 1), inside = builder.less(last, count);
    Value isBelow = builder.less(readIndex(builder, table, last, most, inside), target);
    found = builder.select(builder.conjoin(inside, isBelow), builder.add(last, 1), found);
  }
  return found;
}

//===------------------------------------------------------------------------------------------===//
// Buckets
//===------------------------------------------------------------------------------------------===//

static Value multiply(FoldingBuilder &builder, ValueRange extents) {
  Value count = builder.index(1);
  for (Value extent : extents)
    count = builder.mul(count, extent);
  return count;
}

Value Points::countKeys(FoldingBuilder &builder) const { return multiply(builder, keyExtents); }

std::pair<Value, Value> Points::buildKey(Cloner &cloner, FoldingBuilder &builder) const {
  Value key = builder.index(0), counts = builder.conjoinAll(cloner.clone(conditions));
  for (auto [digit, extent] : llvm::zip(cloner.clone(keys), keyExtents)) {
    key = builder.add(builder.mul(key, extent), digit);
    counts = builder.conjoin(counts, builder.isWithin(digit, extent));
  }
  return {key, counts};
}

Value Points::buildKey(FoldingBuilder &builder, Value number, Value mask) const {
  Cloner cloner(builder, indices, unflatten(builder, number, getExtents(indices)));
  cloner.mask = mask;
  auto [key, counts] = buildKey(cloner, builder);
  return builder.select(counts, key, countKeys(builder));
}

Buckets::Buckets(FoldingBuilder &builder, ValueRange pointExtents, Value keyCount,
                 function_ref<Value(Value)> buildKey)
    : builder(builder), pointExtents(pointExtents), pointCount(multiply(builder, pointExtents)),
      keyCount(keyCount) {
  Value zero = builder.index(0);
  sorted = buildMap(builder, pointCount, [&](ValueRange position) -> Values {
    auto rank = RankOp::create(builder, pointCount, position.front(), zero.getType());
    fillScope(builder, rank, [&](ValueRange number) -> Values {
      // The range tells the sort how many digits there are.
      Value key = builder.max(builder.min(buildKey(number.front()), keyCount), zero);
      return {builder.sub(zero, key), orTrue(builder, {})};
    });
    return {packIndex(builder, builder.sub(zero, rank.getValue()), keyCount),
            packIndex(builder, rank.getIndex(), pointCount)};
  });
}

Buckets::Buckets(FoldingBuilder &builder, const Points &points)
    : Buckets(builder, getExtents(points.indices), points.countKeys(builder),
              [&](Value number) { return points.buildKey(builder, number); }) {}

Value Buckets::getKey(Value position, Value mask) const {
  return readIndex(builder, sorted->getResult(0), position, keyCount, mask);
}

Value Buckets::getNumber(Value position, Value mask) const {
  return readIndex(builder, sorted->getResult(1), position, builder.add(pointCount, -1), mask);
}

Values Buckets::getPoint(Value position, Value mask) const {
  return unflatten(builder, getNumber(position, mask), pointExtents);
}

Value Buckets::findStart(Value key) const {
  return countBelow(builder, sorted->getResult(0), pointCount, keyCount, key);
}

Value Buckets::getStart(Value key, Value mask) {
  if (!starts)
    starts = buildMap(builder, builder.add(keyCount, 1), [&](ValueRange each) -> Values {
      return {packIndex(builder, findStart(each.front()), pointCount)};
    });
  return readIndex(builder, starts.getResult(0), key, pointCount, mask);
}

//===------------------------------------------------------------------------------------------===//
// Totals
//===------------------------------------------------------------------------------------------===//

// Piece `c` of a level reduces those items of the level below that lie from `c * pieceLength` up to
// the next piece, and have the key of the first. A key takes its first items itself, up to the
// second such boundary, so most keys need no piece.
constexpr int64_t pieceLength = 32, longestRange = 128;
constexpr size_t maxLevels = 4;

/// The pieces that a range of items leaves its end to.
static std::pair<Value, Value> getPieces(FoldingBuilder &builder, Value first, Value end) {
  return {builder.add(builder.floorDiv(first, pieceLength), 2), builder.ceilDiv(end, pieceLength)};
}

RangeTotals::RangeTotals(Buckets &buckets, Source given)
    : builder(buckets.builder), buckets(buckets), source(std::move(given)),
      counts{builder.mul(buckets.pointCount, source.depth)} {
  while (builder.analysis.getRange(counts.back()).max > longestRange && counts.size() < maxLevels)
    addLevel();
}

void RangeTotals::addLevel() {
  size_t below = pieces.size();
  counts.push_back(builder.ceilDiv(counts.back(), pieceLength));
  Values extents{counts.back()};
  extents.append(source.columnExtents);
  MapOp map = buildMap(builder, extents, [&](ValueRange indices) {
    Value piece = indices.front(), start = builder.mul(piece, pieceLength), term = start;
    for (size_t level = 0; level < below; ++level)
      term = builder.mul(term, pieceLength);
    Value position = builder.floorDiv(term, source.depth), key = buckets.getKey(position);
    auto [first, end] = source.getRange(position);
    first = builder.mul(first, source.depth), end = builder.mul(end, source.depth);
    for (size_t level = 0; level < below; ++level)
      std::tie(first, end) = getPieces(builder, first, end);
    Value isNeeded =
        builder.conjoin(builder.less(getPieces(builder, first, end).first, builder.add(piece, 1)),
                        builder.less(key, buckets.keyCount));
    end = builder.select(isNeeded, builder.min(end, builder.add(start, pieceLength)), start);
    // Only a few keys are expected to have pieces.
    return reduceLevel(below, key, start, end, indices.drop_front(), /*usual=*/2);
  });
  pieces.push_back(map);
}

Values RangeTotals::reduceLevel(size_t level, Value key, Value first, Value end, ValueRange columns,
                                double usual) {
  auto range = RangeOp::create(builder, packCombiners(builder.getContext(), source.combiners),
                               counts[level], first, end, int64_t(std::ceil(usual)), source.types);
  fillScope(builder, range, [&](ValueRange item) {
    if (level == 0)
      return source.buildTerms(key, builder.floorDiv(item.front(), source.depth),
                               builder.floorMod(item.front(), source.depth), columns);
    Values subscripts = item;
    llvm::append_range(subscripts, columns);
    return readAll(builder, pieces[level - 1], subscripts);
  });
  return range.getResults();
}

Values RangeTotals::build(Value key, Value first, Value end, ValueRange columns, double usual) {
  first = builder.mul(first, source.depth), end = builder.mul(end, source.depth);
  usual *= double(builder.analysis.getRange(source.depth).max);
  Values totals;
  for (size_t level = 0; level < counts.size(); ++level) {
    std::pair<Value, Value> next = getPieces(builder, first, end);
    if (level < pieces.size())
      end = builder.min(end, builder.mul(next.first, pieceLength));
    Values own = reduceLevel(level, key, first, end, columns, level == 0 ? usual : 0), both;
    for (Combiner combiner : level == 0 ? ArrayRef<Combiner>() : source.combiners)
      both.append(buildCombination(builder, builder.getLoc(), combiner,
                                   ValueRange(totals).drop_front(both.size()),
                                   ValueRange(own).drop_front(both.size())));
    totals = level == 0 ? own : both;
    std::tie(first, end) = next;
  }
  return totals;
}

//===------------------------------------------------------------------------------------------===//
// Padded tiles
//===------------------------------------------------------------------------------------------===//

PaddedTiles::PaddedTiles(const Buckets &buckets, int64_t length)
    : builder(buckets.builder), buckets(buckets), length(length) {
  Value points = buckets.pointCount, keyCount = buckets.keyCount;
  count = builder.min(
      builder.floorDiv(builder.add(points, builder.mul(keyCount, length - 1)), length), points);
  ends = buildMap(builder, keyCount, [&](ValueRange place) -> Values {
    auto scan =
        ScanOp::create(builder, packCombiners(builder.getContext(), {Combiner::Sum, Combiner::Sum}),
                       keyCount, place.front(), SmallVector<Type>(2, builder.getI32Type()));
    fillScope(builder, scan, [&](ValueRange key) -> Values {
      Value size = builder.sub(buckets.findStart(builder.add(key.front(), 1)),
                               buckets.findStart(key.front()));
      return {builder.make<arith::TruncIOp>(scan.getType(0), size),
              builder.make<arith::TruncIOp>(scan.getType(1), builder.ceilDiv(size, length))};
    });
    return scan.getResults();
  });
  // Both tables look for a tile's key, so that neither waits for the other.
  auto findKey = [&](Value tile) {
    return builder.min(
        countBelow(builder, ends.getResult(1), keyCount, count, builder.add(tile, 1)),
        builder.add(keyCount, -1));
  };
  keys = buildMap(builder, count, [&](ValueRange tile) -> Values {
    return {packIndex(builder, findKey(tile.front()), keyCount)};
  });
  numbers = buildMap(builder, {count, builder.index(length)}, [&](ValueRange slot) -> Values {
    Value key = findKey(slot[0]), before = builder.add(key, -1);
    Value start =
        readIndex(builder, ends.getResult(0), before, points, builder.less(builder.index(0), key));
    Value position = builder.add(builder.mul(builder.sub(slot[0], getEnd(before)), length),
                                 builder.add(start, slot[1]));
    Value inside = builder.less(position, readIndex(builder, ends.getResult(0), key, points));
    return {packIndex(
        builder, builder.select(inside, buckets.getNumber(position, inside), builder.index(-1)),
        points)};
  });
}

int64_t PaddedTiles::estimateUsed() const {
  auto points = double(builder.analysis.getRange(buckets.pointCount).max);
  auto most = double(builder.analysis.getRange(buckets.keyCount).max), rows = double(length);
  // A key with any point has a tile, and the last of several is about half full.
  return int64_t(std::ceil(std::max(most * -std::expm1(-points / most),
                                    points / rows + most * std::min(points / most / rows, 0.5))));
}

Value PaddedTiles::getEnd(Value key) const {
  return readIndex(builder, ends->getResult(1), key, count, builder.less(builder.index(-1), key));
}

Value PaddedTiles::getKey(Value tile) const {
  return readIndex(builder, keys->getResult(0), tile, builder.add(buckets.keyCount, -1));
}

Value PaddedTiles::getNumber(Value tile, Value row) const {
  return readIndex(builder, numbers->getResult(0), {tile, row}, builder.add(buckets.pointCount, -1),
                   /*mask=*/{}, /*least=*/-1);
}

Values PaddedTiles::getPoint(Value number) const {
  return unflatten(builder, builder.max(number, builder.index(0)), buckets.pointExtents);
}

MapOp scatterTiles(const PaddedTiles &tiles, ValueRange shape, ValueRange extents, TypeRange types,
                   function_ref<Values(ValueRange)> buildPoint) {
  FoldingBuilder &builder = tiles.builder;
  MapOp map = buildMap(builder, shape, [&](ValueRange place) -> Values {
    Value used = tiles.getUsed();
    auto scatter = ScatterOp::create(builder, extents, place, types, /*add=*/false);
    scatter.setDistinct(true);
    scatter.setSparse(true);
    scatter.getLimitMutable().assign(used);
    scatter.setUsual(tiles.estimateUsed());
    fillScope(builder, scatter, buildPoint);
    return scatter.getValues();
  });
  map->setDiscardableAttr(storedAttrName, builder.getUnitAttr());
  return map;
}

} // namespace mlir::isaac
