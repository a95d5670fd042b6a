// Reductions that ride in a launch which has their terms at hand, as column sums do in one that
// walks rows or makes a product.

#ifndef ISAAC_TRANSFORMS_PROGRAM_PARTIALS_H
#define ISAAC_TRANSFORMS_PROGRAM_PARTIALS_H

#include "Transforms/Analysis/Dependences.h"

namespace mlir::isaac {

/// A block takes a contiguous row of this length whole, and so its reduction doesn't ride.
inline constexpr double longestWholeRow = 1 << 15;
/// Fewer terms for each result leave too little to combine in a tile.
inline constexpr double leastRidingTerms = 32;

/// Marks a map of terms. Its number keeps it apart from equal ones that are combined another way.
inline constexpr StringLiteral termsAttrName = "isaac.terms";

/// What becomes of a map of terms. It isn't stored: its launch combines each tile of it.
struct Partial {
  /// The members of `values`, one for each dimension of the map, that aren't combined.
  SmallVector<Value> getKept(ValueRange values) const;

  SmallVector<Combiner> combiners;
  /// The dimensions that are combined. The map's reader has the part's number for each.
  SourceSet combined = 0;
  Value parts;
  /// As that of an `isaac.partial`.
  FloatAttr rate;
};

/// By their maps.
using Partials = DenseMap<Operation *, Partial>;

/// Whether `separatePartials` would change anything.
bool hasRiders(KernelOp kernel);

/// Cuts each reduction that can ride into a map of its terms, and a reduction of their parts. The
/// kernel then has a meaning only together with the result.
Partials separatePartials(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_PARTIALS_H
