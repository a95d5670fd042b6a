// `from_bits`, `to_bits` and `random`, as integer arithmetic.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_BITS_H
#define ISAAC_TRANSFORMS_SPECIALIZE_BITS_H

#include "Transforms/Specialize/KernelBuilder.h"

namespace mlir::isaac {

/// The bits of a stored element, in 32 or 64.
Value buildEncoding(KernelBuilder &builder, Value element);

/// The `f32` that the low bits of the `i32` `code` stand for, in `f4e2m1` or `f8e8m0`.
Value buildUnpacking(KernelBuilder &builder, StringRef format, Value code);
/// The code of an `f32` or `f64` in such a format, as an `i32`.
Value buildPacking(KernelBuilder &builder, StringRef format, Value number);

/// `seed` and `position` have 64 bits.
Value buildRandom(KernelBuilder &builder, Value seed, Value position, bool isUnsigned);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_BITS_H
