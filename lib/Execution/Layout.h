#ifndef ISAAC_EXECUTION_LAYOUT_H
#define ISAAC_EXECUTION_LAYOUT_H

#include "isaac/Tensor.h"

#include <string>

namespace isaac {

/// The bytes that a view's elements span, as offsets from its `data`.
struct Footprint {
  int64_t begin = 0;
  int64_t end = 0;

  size_t bytes() const { return end - begin; }
  bool empty() const { return begin == end; }
};

/// Gives nothing for a view too large for any memory.
std::optional<Footprint> footprintOf(const TensorView &view);

void setDenseStrides(TensorView &view);

/// Whether the views have the same elements at the same indices.
bool isSameView(const TensorView &a, const TensorView &b);

enum class Overlap : uint8_t {
  No,
  Yes,
  Undecided, ///< The strides are so tangled that the search gave up.
};

/// Whether two elements of the view are at one address. The view must have a footprint.
Overlap overlapsItself(const TensorView &view);

/// Whether the views share a byte; those that merely interleave don't. Both must have a footprint.
Overlap overlap(const TensorView &a, const TensorView &b);

/// The offset in bytes of the element at a row-major position.
int64_t byteOffsetOf(const TensorView &view, int64_t position);

/// Copies the view's elements, and nothing between them, from a host array laid out the same way.
void copyElements(const TensorView &to, const void *from);

/// As in `[3, 4]`.
std::string formatShape(std::span<const int64_t> shape);

} // namespace isaac

#endif // ISAAC_EXECUTION_LAYOUT_H
