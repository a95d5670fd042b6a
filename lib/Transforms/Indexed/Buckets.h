// Points in a stable order by their keys, so that each key has a range of positions.

#ifndef ISAAC_TRANSFORMS_INDEXED_BUCKETS_H
#define ISAAC_TRANSFORMS_INDEXED_BUCKETS_H

#include "Transforms/Indexed/Rewrites.h"

namespace mlir::isaac {

/// The values of some indices in the source, each with a key.
struct Points {
  /// As one number: the keys are its digits, the slowest first. It is the number of keys for a
  /// point that is left out, because a digit is out of range or a condition fails.
  Value buildKey(FoldingBuilder &builder, Value number, Value mask = {}) const;
  /// With whether the point counts.
  std::pair<Value, Value> buildKey(Cloner &cloner, FoldingBuilder &builder) const;
  Value countKeys(FoldingBuilder &builder) const;

  Values indices, keys, keyExtents, conditions;
};

/// Builds maps before the one that holds the builder's place, and reads them at that place.
class Buckets {
public:
  /// `buildKey` gives a point's key, from 0 to `keyCount`, which means none.
  Buckets(FoldingBuilder &builder, ValueRange pointExtents, Value keyCount,
          function_ref<Value(Value number)> buildKey);
  Buckets(FoldingBuilder &builder, const Points &points);

  Value getKey(Value position, Value mask = {}) const;
  /// The point's number, and its indices.
  Value getNumber(Value position, Value mask = {}) const;
  Values getPoint(Value position, Value mask = {}) const;
  /// The first position whose key is at least `key`, by a binary search.
  Value findStart(Value key) const;
  /// The same from a table, for a key up to `keyCount`.
  Value getStart(Value key, Value mask = {});

  FoldingBuilder &builder;
  Values pointExtents;
  Value pointCount, keyCount;
  MapOp sorted;

private:
  MapOp starts;
};

/// An index from -1 to `most`, in as few bits as a table needs.
Value packIndex(FoldingBuilder &builder, Value index, Value most);
/// Reads one, which is also at least `least`.
Value readIndex(FoldingBuilder &builder, Value table, ValueRange subscripts, Value most,
                Value mask = {}, int64_t least = 0);
/// How many of the `count` rising indices in `table`, each up to `most`, are below `target`.
Value countBelow(FoldingBuilder &builder, Value table, Value count, Value most, Value target);

/// A reduction of the terms in ranges of positions. A long range is cut into pieces, which are
/// reduced beforehand, so no thread has many terms however the keys are spread.
class RangeTotals {
public:
  struct Source {
    SmallVector<Combiner> combiners;
    SmallVector<Type> types;
    /// Each column has terms of its own.
    Values columnExtents;
    /// The terms at each position.
    Value depth;
    function_ref<Values(Value key, Value position, Value step, ValueRange columns)> buildTerms;
    /// The range of the key at a position.
    function_ref<std::pair<Value, Value>(Value position)> getRange;
  };

  RangeTotals(Buckets &buckets, Source source);

  /// Over the positions of `key`, which are those from `first` up to `end`, or none.
  Values build(Value key, Value first, Value end, ValueRange columns, double usual);

private:
  Values reduceLevel(size_t level, Value key, Value first, Value end, ValueRange columns,
                     double usual);
  void addLevel();

  FoldingBuilder &builder;
  Buckets &buckets;
  Source source;
  /// How many items each level has. Those of level 0 are the terms, and each later one has a map.
  Values counts;
  SmallVector<MapOp> pieces;
};

/// Buckets whose ranges are cut into tiles of one length, with each key's last tile padded.
class PaddedTiles {
public:
  PaddedTiles(const Buckets &buckets, int64_t length);

  /// How many of the `count` tiles are in use.
  Value getUsed() const { return getEnd(builder.add(buckets.keyCount, -1)); }
  /// If the keys are random.
  int64_t estimateUsed() const;
  /// The tile after the last of `key`, which may be -1.
  Value getEnd(Value key) const;
  Value getKey(Value tile) const;
  /// The number of the point in a row of a tile, or -1.
  Value getNumber(Value tile, Value row) const;
  /// The point of that number, or the first in place of -1.
  Values getPoint(Value number) const;

  FoldingBuilder &builder;
  Buckets buckets;
  int64_t length;
  Value count;

private:
  /// For each key, where its positions and its tiles end.
  MapOp ends;
  MapOp keys, numbers;
};

/// A map over `shape`, of which only what the points name is needed. The points have `extents`, and
/// those whose first index is a tile that isn't in use may be left out. `buildPoint` gives what the
/// scatter yields.
MapOp scatterTiles(const PaddedTiles &tiles, ValueRange shape, ValueRange extents, TypeRange types,
                   function_ref<Values(ValueRange indices)> buildPoint);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_BUCKETS_H
