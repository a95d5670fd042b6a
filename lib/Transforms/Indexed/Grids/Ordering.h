// The terms of a rank as entries: unsigned words whose order is that of the ranks.

#ifndef ISAAC_TRANSFORMS_INDEXED_GRIDS_ORDERING_H
#define ISAAC_TRANSFORMS_INDEXED_GRIDS_ORDERING_H

#include "Transforms/Indexed/Grids/Grids.h"

namespace mlir::isaac {

/// An entry is a tag and then the words of a key, the lowest first, and the least entry has the
/// rank 0. A tag is twice the term's index, plus one for a negative zero. A term that doesn't count
/// has a key of all ones, and a blank entry, which fills a tile, has such a tag too.
class Ordering {
public:
  Ordering(IndexAnalysis &analysis, RankOp rank);

  int64_t getWidth() const { return 1 + llvm::divideCeilSigned(endBit, 32); }

  /// The entries at these places of a row.
  SmallVector<Values> read(ThreadBuilder &builder, Value row, const Elements &places) const;
  /// Carries out the launch's writes for those of the `ranks` that it has, where `masks` hold.
  void write(ThreadBuilder &builder, Value row, const Elements &ranks, ArrayRef<Values> entries,
             const Elements &masks = {}) const;

  Values getBlank(ThreadBuilder &builder) const { return Values(getWidth(), builder.word(-1)); }
  static Value isFilled(ThreadBuilder &builder, ValueRange entry);
  static Value precedes(ThreadBuilder &builder, ValueRange lhs, ValueRange rhs);

  mutable RankOp rank;
  Values rowIndices;
  /// The most terms in a row, and the most ranks that are wanted.
  int64_t length, ranks;
  /// Only the bits of a key between these decide.
  int64_t firstBit = 0, endBit = 0;

private:
  /// Turns a float's bits into its key, and back.
  static Value flip(ThreadBuilder &builder, Value bits);
  Values encode(ThreadBuilder &builder, Value term, Value label) const;
  Value decode(ThreadBuilder &builder, ValueRange entry) const;

  /// Of an integer term.
  int64_t highest = 0;
  bool isFiltered;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_GRIDS_ORDERING_H
