// How a read or a write walks memory.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_ACCESS_H
#define ISAAC_TRANSFORMS_ANALYSIS_ACCESS_H

#include "Transforms/Analysis/SharingBuilder.h"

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

  Operation *op;
  mutable BufferOp buffer;
  OperandRange subscripts;
  Value mask;
  Value value;
};

/// In elements: how far the memory of `access` starts past a multiple of 16 bytes.
LinearForm buildMisalignment(SharingBuilder &builder, const Access &access);

/// Whether `atom` walks an axis: an index before tiling, and an `isaac.iota` after.
bool isWalker(Value atom);

/// Whether `value` is the result of rounding to tf32.
bool isTf32(Value value);

/// Whether `op` is an arithmetic op that may give an approximate result.
bool isApproximate(Operation *op);
/// What `value` is a conversion of, or itself. Zero converts to zero.
Value stripConversions(Value value);

/// The read that a product's operand is, apart from rounding to tf32, which TMA can do too.
ReadOp getPlainRead(Value operand);

/// The name of the parameter that `buffer` views, or "workspace".
StringRef getBufferName(BufferOp buffer);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_ACCESS_H
