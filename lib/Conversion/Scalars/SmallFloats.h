// Floats of 8 and 16 bits, converted by integer arithmetic for machines that lack the instructions.
#ifndef ISAAC_CONVERSION_SCALARS_SMALLFLOATS_H
#define ISAAC_CONVERSION_SCALARS_SMALLFLOATS_H

#include "Conversion/Scalars/ScalarBuilder.h"

namespace mlir::isaac {

bool isFloat8(Type type);
/// What the intrinsics call two such floats.
std::string nameOfPair(Type float8);
/// The intrinsic that makes two `f16`s of them.
std::string getFloat8PairWidening(Type type);
/// An 8-bit float, f16 or bf16.
bool isSmallFloat(Type type);

/// Drops an integer's low bits, rounding to nearest with ties to even.
Value buildRoundedShift(ScalarBuilder &b, Value bits, int dropped);

/// Gives an f32.
Value buildWidening(ScalarBuilder &b, Value small);

/// Rounds an f32 or an f64 once, to nearest with ties to even. An 8-bit float saturates.
Value buildNarrowing(ScalarBuilder &b, Value wide, FloatType type);

} // namespace mlir::isaac

#endif // ISAAC_CONVERSION_SCALARS_SMALLFLOATS_H
