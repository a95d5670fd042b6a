// Reads that TMA can serve only through shared memory.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_GATHER_H
#define ISAAC_TRANSFORMS_ANALYSIS_GATHER_H

#include "Transforms/Analysis/Access.h"

namespace mlir::isaac {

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

#endif // ISAAC_TRANSFORMS_ANALYSIS_GATHER_H
