#ifndef ISAAC_DEVICE_H
#define ISAAC_DEVICE_H

#include "isaac/Export.h"
#include "isaac/GpuInfo.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st;
struct CUevent_st;
// NOLINTEND(readability-identifier-naming)

namespace isaac {

enum class Device : uint8_t {
  Auto, ///< `Cuda` for tensors that a GPU holds, `Cpu` for tensors on the host.
  Cuda,
  Sim, ///< Runs the GPU's code on the host, and checks every access.
  Cpu, ///< Plain loops that accumulate in f64: the reference.
};

ISAAC_API std::string_view nameOf(Device device);
ISAAC_API std::optional<Device> parseDevice(std::string_view name);

/// A `CUstream` or `cudaStream_t`. Null is the default stream.
using StreamHandle = CUstream_st *;

/// 0 where there is no driver.
ISAAC_API int gpuCount();
ISAAC_API GpuInfo gpuInfo(int gpu = 0);

/// Waits for a stream's work. The default stream is that of the current context, else of GPU 0.
ISAAC_API void synchronize(StreamHandle stream = nullptr);

/// An owned stream.
class ISAAC_API Stream {
public:
  enum class Order : uint8_t {
    /// Its work and the default stream's wait for each other, as with `cudaStreamCreate`.
    WithDefault,
    /// Only events order it, as with `cudaStreamNonBlocking`.
    Independent,
  };

  explicit Stream(int gpu = 0, Order order = Order::WithDefault);

  operator StreamHandle() const { return handle.get(); }
  void synchronize() const { isaac::synchronize(handle.get()); }

private:
  std::shared_ptr<CUstream_st> handle;
};

/// A point in a stream's work, for ordering and timing.
class ISAAC_API Event {
public:
  explicit Event(int gpu = 0);

  void record(StreamHandle stream = nullptr);
  /// Makes the stream's later work wait for this event.
  void block(StreamHandle stream) const;
  void synchronize() const;
  /// Waits for this event, then gives the time since `start`.
  double microsecondsSince(const Event &start) const;

private:
  std::shared_ptr<CUevent_st> handle;
  int gpu;
};

} // namespace isaac

#endif // ISAAC_DEVICE_H
