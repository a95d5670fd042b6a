// Which pairs of a pixel and a tap meet a condition such as `(p + 1 - r) % 2 == 0`.

#ifndef ISAAC_TRANSFORMS_PROGRAM_STRIDEDTAPS_H
#define ISAAC_TRANSFORMS_PROGRAM_STRIDEDTAPS_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// With `pixel = stride * quotient + phase - shift`, the points that count are among those where
/// the sum is `stride * (quotient + first + slide * phase + step * t)`, for some `t < taps`.
struct Window {
  int64_t shift = 0, first = 0, slide = 0, step = 1, taps = 1;
};

/// The points where the sum `pixel + dilation * tap + offset` is a multiple of `stride`.
struct StridedTaps {
  /// The points outside which `comparison`, in the body of a map's reduction, finds a difference.
  static std::optional<StridedTaps> match(IndexAnalysis &analysis, arith::CmpIOp comparison);

  /// One with the fewest taps. If it `isShared`, it has neither a shift nor a slide.
  Window findWindow(bool isShared) const;

  /// An index of the map, and one of the reduction or null.
  Value pixel, tap;
  int64_t stride = 0, dilation = 0, offset = 0;
  /// The most values that `tap` may have.
  int64_t taps = 1;
};

/// Writes `(p - r) & 1` and `(p - r) >> 1` in a reduction as a remainder and a quotient.
void respellShiftsAndMasks(KernelOp kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_STRIDEDTAPS_H
