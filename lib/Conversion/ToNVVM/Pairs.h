// Decodes two 16-bit floats at once, in the halves of a word.

#ifndef ISAAC_CONVERSION_TONVVM_PAIRS_H
#define ISAAC_CONVERSION_TONVVM_PAIRS_H

#include "Conversion/ToNVVM/PtxBuilder.h"

namespace mlir::isaac::nvvm {

/// The word that holds `low` and `high`, bit for bit but for a NaN's payload. Null unless they are
/// made of small integers or fields of bits, by arithmetic that the packed instructions round
/// alike.
Value decodePair(PtxBuilder &builder, Value low, Value high);

} // namespace mlir::isaac::nvvm

#endif // ISAAC_CONVERSION_TONVVM_PAIRS_H
