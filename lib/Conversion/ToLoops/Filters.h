// How the host finds the terms of a reduction or a scatter that count, without trying them all.
#ifndef ISAAC_CONVERSION_TOLOOPS_FILTERS_H
#define ISAAC_CONVERSION_TOLOOPS_FILTERS_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac::loops {

/// An `i1`, or its opposite.
struct Condition {
  Value value;
  bool holds;
};

/// A comparison that holds for the first few values of an index, or else for the last few.
struct Limit {
  unsigned index;
  /// Of the scope's indices, `moving` depends only on that one and `fixed` on none.
  Value moving;
  arith::CmpIPredicate predicate;
  Value fixed;
  bool isUpper;
};

/// A term counts only where `own`, which depends on the scope's indices, is `wanted`.
struct Key {
  Value own;
  Value wanted;
};

/// The filter still decides for each term that is visited, except in a scan.
struct Visit {
  SmallVector<Limit> limits;

  /// The values of the indices in `keyed` come from a list that is sorted by the keys.
  SmallVector<Key> keys;
  SmallVector<unsigned> keyed;

  /// A scan keeps its running totals of `terms`, under the conditions `rest`, along this index. The
  /// limits of the index then pick one.
  std::optional<unsigned> scanned;
  SmallVector<Value> terms;
  SmallVector<Condition> rest;

  /// The indices around the scope that the list or the totals depend on.
  SmallVector<Value> rowIndices;
};

/// `scope` is a reduction or a scatter.
Visit planVisit(IndexScope scope, IndexAnalysis &analysis);

} // namespace mlir::isaac::loops

#endif // ISAAC_CONVERSION_TOLOOPS_FILTERS_H
