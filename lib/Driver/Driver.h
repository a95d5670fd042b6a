#ifndef ISAAC_DRIVER_DRIVER_H
#define ISAAC_DRIVER_DRIVER_H

#include "Driver/Api.h"
#include "isaac/GpuInfo.h"
#include "isaac/Tensor.h"

#include <map>
#include <memory>
#include <mutex>
#include <string_view>

namespace isaac::driver {

/// A function table. It is never destroyed, because CUDA may call back into it
/// while the process exits.
class Driver : public Api {
public:
  explicit Driver(const Api &api);
  ~Driver() = delete;

  /// Starts CUDA at the first call. Throws Error where that fails.
  static Driver &cuda();
  /// As `cuda`, but gives null.
  static Driver *tryCuda();

  /// Where a pointer leads. Unless `mayStart`, CUDA isn't started to ask. Throws Error if the
  /// memory may be a GPU's, and the driver can't be asked.
  static Location locateAny(const void *pointer, bool mayStart);

  /// Of CUDA: 12020 for 12.2.
  int version = 0;

  bool isSimulated() const { return faultText != nullptr; }
  /// Ours come from the assembler of CUDA 13.
  bool takesCubins() const { return version >= 13000 && !isSimulated(); }

  /// Throws DriverError unless `status` is success. `action` continues "can't ...".
  void check(CUresult status, std::string_view action) const {
    if (status != CUDA_SUCCESS) [[unlikely]]
      fail(status, action);
  }
  /// As `check`, for the calls that the simulator explains.
  void checkKernelCall(CUresult status, std::string_view action, std::string_view entry) const {
    if (status != CUDA_SUCCESS) [[unlikely]]
      failKernelCall(status, action, entry);
  }

  int gpuCount() const;
  int attribute(int gpu, CUdevice_attribute which) const;
  /// Without the clocks, which are slow to ask for.
  GpuInfo describe(int gpu) const;
  Location locate(const void *pointer) const;

  /// Retained for the life of the process.
  CUcontext primaryContext(int gpu);

private:
  [[noreturn]] void fail(CUresult status, std::string_view action,
                         std::string_view detail = {}) const;
  [[noreturn]] void failKernelCall(CUresult status, std::string_view action,
                                   std::string_view entry) const;

  std::mutex mutex;
  std::map<int, CUcontext> primaries;
};

/// Whether a status means that the context has been lost.
bool isSticky(int status);

/// Lets this thread allocate, load and wait without ruining a graph capture, its own or another
/// thread's.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const Driver &driver) : driver(driver) {
    exchanged = driver.threadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS;
  }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;
  ~RelaxedCapture() {
    if (exchanged)
      driver.threadExchangeStreamCaptureMode(&mode);
  }

private:
  const Driver &driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool exchanged;
};

inline CUdeviceptr toAddress(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline void *toPointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

} // namespace isaac::driver

#endif // ISAAC_DRIVER_DRIVER_H
