// Moves rows that start anywhere by aligned 16-byte accesses.
//
// A tile of 8 rows of `x: bf16[M, 37]` has no aligned row, but is 296 consecutive elements: one
// *span*. The threads copy the aligned vectors that cover it to shared memory as they lie, and each
// then takes its own elements from there. Rows with gaps between them are a span each, which starts
// in shared memory as far past a multiple of 16 bytes as it does in global memory.

#ifndef ISAAC_TRANSFORMS_LAUNCH_SPANS_H
#define ISAAC_TRANSFORMS_LAUNCH_SPANS_H

#include "Transforms/Launch/FlatView.h"

namespace mlir::isaac {

class Spans {
public:
  /// Nothing unless the tile is made of spans that are long enough to gain from this.
  static std::optional<Spans> plan(TileBuilder &builder, const Access &access, int64_t threads);

  SharedType getSharedType() const;
  /// What the read gives.
  Value read();
  /// Does what the write does, by way of `shared`.
  void write(Value shared);

private:
  /// A tile over the aligned vectors, in a layout of its own.
  struct Cover {
    Value buffer, subscript, mask, offsets;
  };

  Spans(TileBuilder &builder, const Access &access, const FlatView &flat, int64_t threads);
  void joinAxes();
  bool joinsWritten(int64_t stride);
  bool isAlongSpan(Value value) const;
  Value locate(Value alongSpan, ArrayRef<int64_t> tileShape, Attribute layout);
  Value buildOffsets();
  Cover buildCover();
  bool isZeroFilled(Value condition);

  TileBuilder &builder;
  Access access;
  Position shape;
  int64_t threads, width;
  FlatView flat;
  /// A span's address, and an element's place in it.
  LinearForm start, place;
  /// The axes along a span, fastest first, with their strides.
  llvm::SmallMapVector<int64_t, int64_t, 4> joined;
  /// In elements: a span, the vectors that cover it, and the step to the next in shared memory.
  int64_t length = 1, covered = 0, pitch = 0;
  /// Of a write's mask, what cuts its rows to their extents, and the rest.
  SmallVector<Value> innerBounds, outerBounds;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_SPANS_H
