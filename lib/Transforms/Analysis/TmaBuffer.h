// What TMA asks of a buffer, whatever the subscripts.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_TMABUFFER_H
#define ISAAC_TRANSFORMS_ANALYSIS_TMABUFFER_H

#include "Transforms/Analysis/Access.h"

namespace mlir::isaac {

inline constexpr size_t maxTmaDimensions = 5;

/// The dimensions that matter to `access`, the contiguous one first. On failure there are none, and
/// `reason` is as for `matchTma`.
SmallVector<int64_t> getTmaDimensions(IndexAnalysis &analysis, const Access &access,
                                      StringRef &reason);

/// Whether TMA gives zeros wherever `condition` fails, if it copies those dimensions.
bool isBoundsCheck(IndexAnalysis &analysis, const Access &access, ArrayRef<int64_t> dims,
                   Value condition);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_TMABUFFER_H
