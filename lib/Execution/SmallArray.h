#ifndef ISAAC_EXECUTION_SMALLARRAY_H
#define ISAAC_EXECUTION_SMALLARRAY_H

#include <algorithm>
#include <array>
#include <memory>

namespace isaac {

/// Uninitialised values, which are on the heap only if there are more than `InlineSize`. The
/// runtime library has no LLVM, and so no SmallVector.
template <typename T, size_t InlineSize>
class SmallArray {
public:
  explicit SmallArray(size_t size = 0) { reset(size); }
  SmallArray(const SmallArray &other) { *this = other; }
  SmallArray &operator=(const SmallArray &other) {
    if (this != &other) {
      reset(other.count);
      std::copy_n(other.first, count, first);
    }
    return *this;
  }

  /// Loses the values.
  void reset(size_t size) {
    if (size > InlineSize) [[unlikely]]
      heap.reset(new T[size]);
    first = size > InlineSize ? heap.get() : local.data();
    count = size;
  }

  size_t size() const { return count; }
  T *data() { return first; }
  const T *data() const { return first; }
  T &operator[](size_t index) { return first[index]; }
  const T &operator[](size_t index) const { return first[index]; }

private:
  T *first;
  size_t count;
  std::unique_ptr<T[]> heap; // NOLINT(modernize-avoid-c-arrays)
  std::array<T, InlineSize> local;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_SMALLARRAY_H
