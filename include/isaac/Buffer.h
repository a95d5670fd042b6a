#ifndef ISAAC_BUFFER_H
#define ISAAC_BUFFER_H

#include "isaac/Device.h"
#include "isaac/Error.h"
#include "isaac/Tensor.h"

#include <memory>

namespace isaac {

/// Uninitialised memory, aligned to 256 bytes, which is freed with its last owner.
ISAAC_API std::shared_ptr<void> allocate(size_t bytes, Location location);

/// Copies between any two kinds of memory, in stream order. The copy has ended on return if either
/// is `Host`, or if no stream is given and the two aren't in the memory of one GPU.
ISAAC_API void copyBytes(void *to, Location toLocation, const void *from, Location fromLocation,
                         size_t bytes, StreamHandle stream = nullptr);

/// Repeats one element of 1, 2, 4, 8 or 16 bytes, in stream order.
ISAAC_API void fillBytes(void *to, Location location, size_t count, const void *element,
                         size_t elementBytes, StreamHandle stream = nullptr);

/// Frees the workspace that ISAAC keeps between calls, on every GPU. It waits for work that uses
/// it.
ISAAC_API void releaseWorkspace();

/// A typed array that owns or borrows its memory. Copies of it share the memory.
template <Element T>
class Buffer {
public:
  Buffer() = default;

  explicit Buffer(size_t size, MemoryKind kind = MemoryKind::Device, int gpu = 0)
      : count(size), where{kind, gpu} {
    if (size > SIZE_MAX / sizeof(T))
      throw ArgumentError("a buffer of " + std::to_string(size) + " elements is too large");
    memory = allocate(size * sizeof(T), where);
  }

  static Buffer borrow(T *data, size_t size) {
    Buffer buffer;
    buffer.memory = std::shared_ptr<void>(std::shared_ptr<void>(), data);
    buffer.count = size;
    buffer.where = locate(data);
    return buffer;
  }

  T *data() const { return static_cast<T *>(memory.get()); }
  size_t size() const { return count; }
  Location location() const { return where; }

  /// Throws if the view would reach outside the buffer.
  TensorView view(const TensorView::Extents &shape, const TensorView::Extents &strides = {},
                  size_t offset = 0) const {
    TensorView result(data() + std::min(offset, count), shape, strides, where);
    result.checkInside(data(), count * sizeof(T));
    return result;
  }

  void copyFrom(std::span<const T> from, StreamHandle stream = nullptr) const {
    checkSize(from.size());
    copyBytes(data(), where, from.data(), {}, from.size_bytes(), stream);
  }

  void copyFrom(const Buffer &from, StreamHandle stream = nullptr) const {
    checkSize(from.size());
    copyBytes(data(), where, from.data(), from.where, count * sizeof(T), stream);
  }

  void copyTo(std::span<T> to, StreamHandle stream = nullptr) const {
    checkSize(to.size());
    copyBytes(to.data(), {}, data(), where, to.size_bytes(), stream);
  }

  void fill(const T &value, StreamHandle stream = nullptr) const {
    fillBytes(data(), where, count, &value, sizeof(T), stream);
  }

  void zero(StreamHandle stream = nullptr) const {
    const char byte = 0;
    fillBytes(data(), where, count * sizeof(T), &byte, 1, stream);
  }

private:
  void checkSize(size_t other) const {
    if (other != count)
      throw ArgumentError("can't copy between " + std::to_string(other) +
                          " elements and a buffer of " + std::to_string(count));
  }

  std::shared_ptr<void> memory;
  size_t count = 0;
  Location where = {MemoryKind::Host};
};

} // namespace isaac

#endif // ISAAC_BUFFER_H
