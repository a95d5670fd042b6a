#ifndef ISAAC_DRIVER_QUEUE_H
#define ISAAC_DRIVER_QUEUE_H

#include "Driver/Context.h"

namespace isaac::driver {

/// A stream, with its context made current for as long as this object lives on its thread.
///
/// That context is the stream's own; or, for a default stream, the current one if it is on the
/// right GPU, and else that GPU's primary one.
class Queue {
public:
  static constexpr int anyGpu = -1;

  Queue(Driver &driver, int gpu, CUstream stream);
  /// For a stream that is known to be this context's.
  Queue(Context &context, CUstream stream);

  Driver &driver;
  CUstream_st *const stream;

  Context &context() const { return *entered; }

  /// The graph that the stream is being captured into, or null.
  CUgraph capturingGraph() const { return graph; }
  operator StreamState() const { return {stream, graph, capture}; }
  /// Throws if the stream is capturing. `action` continues "can't ...".
  void refuseCapture(std::string_view action) const;

  void synchronize() const;
  /// Memory of any kind. Ordinary host memory may be in use until `synchronize`.
  void copy(void *to, const void *from, size_t bytes) const;
  void fill(void *to, uint8_t byte, size_t bytes) const;
  void record(CUevent event) const;
  /// Waits for `end`.
  double microsecondsBetween(CUevent start, CUevent end) const;

private:
  void enter(CUcontext handle);
  void askCapture();

  /// A member of its own, so that the context is also restored when a constructor throws.
  struct Pushes {
    explicit Pushes(const Driver &driver) : driver(driver) {}
    Pushes(const Pushes &) = delete;
    Pushes &operator=(const Pushes &) = delete;
    ~Pushes() {
      for (CUcontext popped = nullptr; count > 0; --count)
        driver.ctxPopCurrent(&popped);
    }

    const Driver &driver;
    int count = 0;
  };

  Pushes pushes{driver};
  Context *entered = nullptr;
  CUgraph graph = nullptr;
  cuuint64_t capture = 0;
};

} // namespace isaac::driver

#endif // ISAAC_DRIVER_QUEUE_H
