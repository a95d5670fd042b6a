// What is known of a float's size and precision.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_MAGNITUDE_H
#define ISAAC_TRANSFORMS_ANALYSIS_MAGNITUDE_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// Every finite value is a multiple of `2 ** least`, below `2 ** (most + 1)`, and has at most so
/// many significant `bits`. The default is that of 1.
struct Magnitude {
  static Magnitude of(Type type);
  /// Of a float, or of an integer as one. It looks at no more than `budget` operands.
  static Magnitude of(IndexAnalysis &analysis, Value value, unsigned budget = 64);

  /// Of the exact product.
  Magnitude operator*(const Magnitude &other) const;
  /// Of the reciprocal, rounded to at most 53 bits.
  Magnitude invert() const { return {-most - 54, -least, 53, /*isFinite=*/false}; }

  bool mayOverflow(Type type) const { return most > of(type).most; }
  bool mayUnderflow(Type type) const { return least < of(type).least; }
  bool fitsIn(Type type) const {
    return bits <= of(type).bits && !mayOverflow(type) && !mayUnderflow(type);
  }

  int least = 0, most = 0, bits = 1;
  /// Whether it is never an infinity or a NaN.
  bool isFinite = true;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_MAGNITUDE_H
