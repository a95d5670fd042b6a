// What TMA asks of a buffer, whatever the subscripts.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_TMABUFFER_H
#define ISAAC_TRANSFORMS_ANALYSIS_TMABUFFER_H

#include "Transforms/Analysis/Access.h"

namespace mlir::isaac {

/// The dimensions that matter to `access`, the contiguous one first. On failure there are none, and
/// `reason` is as for `matchTma`.
SmallVector<int64_t> getTmaDimensions(IndexAnalysis &analysis, const Access &access,
                                      StringRef &reason);

/// Whether TMA gives zeros wherever `condition` fails, if it copies those dimensions.
bool isBoundsCheck(IndexAnalysis &analysis, const Access &access, ArrayRef<int64_t> dims,
                   Value condition);

/// A read that makes no box, but takes its elements from a small one. Its subscripts are sums of
/// indices, their quotients and their remainders, as those of packed weights and their scales are.
/// Or they come from data and have a small range, as those of a table do.
struct Gather {
  /// Before tiling.
  static std::optional<Gather> match(IndexAnalysis &analysis, const Access &access);

  /// The most elements of a table.
  static constexpr int64_t maxTable = 256;

  /// How many neighbouring values of an index share an element, where several do.
  llvm::SmallMapVector<Value, int64_t, 2> shares;
  bool isTable = false;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_TMABUFFER_H
