// Follows the bits of an integer back through shifts and masks, and moves them in few instructions.

#ifndef ISAAC_CONVERSION_TONVVM_BITFIELDS_H
#define ISAAC_CONVERSION_TONVVM_BITFIELDS_H

#include "Conversion/ToNVVM/PtxBuilder.h"

namespace mlir::isaac::nvvm {

/// Bit `place` of `source`, or zero without one.
struct Bit {
  bool operator==(const Bit &) const = default;

  Value source;
  int place = 0;
};

/// The lowest first.
using Bits = SmallVector<Bit, 32>;

Bits traceBits(Value integer);

/// A word that has these 32 `bits`, and anything where they are zero. Null if one comes from the
/// upper half of an `i64`.
Value gatherBits(PtxBuilder &builder, ArrayRef<Bit> bits);

/// Those that aren't zero.
uint32_t getMask(ArrayRef<Bit> bits);

/// `(word & mask) ^ flipped`, in one instruction.
Value maskAndFlip(PtxBuilder &builder, Value word, uint32_t mask, uint32_t flipped);

} // namespace mlir::isaac::nvvm

#endif // ISAAC_CONVERSION_TONVVM_BITFIELDS_H
