// Rows that start anywhere, and how far back their tiles move to start on aligned addresses.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_UNALIGNEDROWS_H
#define ISAAC_TRANSFORMS_ANALYSIS_UNALIGNEDROWS_H

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/LaunchAxes.h"

namespace mlir::isaac {

/// The rows of a launch's largest access. Of equal ones a write comes first, since only a read can
/// be shifted in registers.
struct UnalignedRows {
  /// Nothing if the launch has a product, or an inner loop picks the row.
  static std::optional<UnalignedRows> find(LaunchOp launch, const LaunchAxes &axes,
                                           IndexAnalysis &analysis);

  Access guide;
  /// The index that walks along the guide's rows, and its axis.
  Value index;
  int64_t axis = 0;
  /// In elements: what tiles are aligned to, and the most that a row starts past that.
  int64_t width = 1, mostSkew = 0;
};

/// Whether a run of `width` elements, known to start on a multiple of `aligned`, is better read as
/// the vectors around it. That takes two loads, and some choices for each word.
inline bool isWorthShifting(int64_t aligned, int64_t width, int64_t elementBytes) {
  return 4 * aligned <= width && width * elementBytes >= 8;
}

/// The longest index that walks `access` one element at a time, or null.
Value getRowIndex(IndexAnalysis &analysis, const Access &access);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_UNALIGNEDROWS_H
