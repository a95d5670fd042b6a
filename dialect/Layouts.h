// The layouts of tiles, and the groups of axes that a matrix instruction sees as one.

#ifndef ISAAC_DIALECT_LAYOUTS_H
#define ISAAC_DIALECT_LAYOUTS_H

#include "dialect/Ops.h"
#include "mlir/IR/DialectImplementation.h"

namespace mlir::isaac {

/// A place in a tile, with one entry for each axis.
using Position = SmallVector<int64_t, 8>;

/// One digit of a thread's number: `extent` places along `axis`, `stride` apart.
struct Mode {
  int64_t axis = 0;
  int64_t extent = 1;
  int64_t stride = 1;

  bool operator==(const Mode &) const = default;
};

inline llvm::hash_code hash_value(const Mode &mode) { // NOLINT(readability-identifier-naming)
  return llvm::hash_combine(mode.axis, mode.extent, mode.stride);
}

Position operator+(Position lhs, const Position &rhs);

/// Axes of a tile, fastest first, counted as one index.
struct AxisGroup {
  SmallVector<int64_t> axes;
  Position shape;

  int64_t getSize() const;
  /// The position that has this `index` in the group and 0 on the other axes.
  Position getPosition(int64_t index) const;
  /// Appends the modes that move `extent` steps of `stride` along the group. Fails where they would
  /// straddle its axes unevenly.
  LogicalResult appendModes(int64_t extent, int64_t stride, SmallVectorImpl<Mode> &modes) const;
};

} // namespace mlir::isaac

#define GET_ATTRDEF_CLASSES
#include "dialect/LayoutAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/LayoutTypes.h.inc"

namespace mlir::isaac {

/// Null for a scalar, and for a tile before `isaac-assign-layouts`.
ThreadLayoutAttr getLayout(Value tile);

/// Whether each thread would hold the same elements of `tile` in `layout` as it does in its own.
bool holdsAlike(Value tile, ThreadLayoutAttr layout);

/// Empty for a scalar.
ArrayRef<int64_t> getShape(Value value);

/// The number of elements in a tile of this shape.
int64_t countElements(ArrayRef<int64_t> shape);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_LAYOUTS_H
