// How a read or a write walks memory.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_ACCESS_H
#define ISAAC_TRANSFORMS_ANALYSIS_ACCESS_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// An `isaac.read` or `isaac.write` of a buffer, on scalars or on tiles.
struct Access {
  static std::optional<Access> of(Operation *op);

  bool isWrite() const { return isa<WriteOp>(op); }
  int64_t getElementBytes() const;
  /// Of the buffer's memory, in bytes.
  int64_t getAlignment() const;

  /// The most elements that one access can move, if `address` is a multiple of that. An address
  /// that takes the memory's `isaac.misalignment` off counts from a multiple of 16 bytes, and is
  /// changed so.
  int64_t getWidestVector(LinearForm &address) const;
  /// In elements from the memory's start. Good only for choosing layouts: a run-time stride counts
  /// as a large one with the same divisors, and `i // c` as `i`.
  LinearForm estimateAddress(IndexAnalysis &analysis) const;
  /// How many elements from a multiple of that many along `walker` are aligned, up to 16 bytes.
  int64_t estimateVectorWidth(IndexAnalysis &analysis, Value walker) const;
  /// Whether `condition` comes from data that differ among the elements of a vector. As a mask, it
  /// would have them loaded one by one.
  bool isScatteredBy(IndexAnalysis &analysis, Value condition) const;

  Operation *op;
  mutable BufferOp buffer;
  OperandRange subscripts;
  Value mask;
  Value value;
};

/// Whether `atom` walks an axis: an index before tiling, and an `isaac.iota` after.
bool isWalker(Value atom);

/// The name of the parameter that `buffer` views, or "workspace".
StringRef getBufferName(BufferOp buffer);

/// `atom` if it is an index times a number that is known only at launch, as the start of a part is.
arith::MulIOp matchScaledIndex(Value atom);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_ACCESS_H
