#ifndef ISAAC_DRIVER_API_H
#define ISAAC_DRIVER_API_H

#include <cudaTypedefs.h>

#include <cstddef>
#include <cstdint>

// Each call is listed with the version of CUDA that gave it the form used here.

/// The calls that load and run code. These are all that the simulator provides. It takes PTX as a
/// module's image, runs a launch to its end before returning, ignores the stream, treats device
/// addresses as host addresses, and may be called from many threads.
#define ISAAC_KERNEL_CALLS(CALL)                                                                   \
  CALL(moduleLoadData, cuModuleLoadData, 2000)                                                     \
  CALL(moduleUnload, cuModuleUnload, 2000)                                                         \
  CALL(moduleGetFunction, cuModuleGetFunction, 2000)                                               \
  CALL(funcSetAttribute, cuFuncSetAttribute, 9000)                                                 \
  CALL(funcGetParamInfo, cuFuncGetParamInfo, 12040)                                                \
  CALL(tensorMapEncodeTiled, cuTensorMapEncodeTiled, 12000)                                        \
  CALL(launchKernelEx, cuLaunchKernelEx, 11060)

/// Contexts, memory, streams, events and graphs. For the simulator, HostDriver.h provides these.
#define ISAAC_SYSTEM_CALLS(CALL)                                                                   \
  CALL(init, cuInit, 2000)                                                                         \
  CALL(driverGetVersion, cuDriverGetVersion, 2020)                                                 \
  CALL(getErrorName, cuGetErrorName, 6000)                                                         \
  CALL(getErrorString, cuGetErrorString, 6000)                                                     \
  CALL(deviceGetCount, cuDeviceGetCount, 2000)                                                     \
  CALL(deviceGetName, cuDeviceGetName, 2000)                                                       \
  CALL(deviceGetAttribute, cuDeviceGetAttribute, 2000)                                             \
  CALL(devicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000)                                     \
  CALL(ctxGetCurrent, cuCtxGetCurrent, 4000)                                                       \
  CALL(ctxGetDevice, cuCtxGetDevice, 2000)                                                         \
  CALL(ctxGetId, cuCtxGetId, 12000)                                                                \
  CALL(ctxGetDevResource, cuCtxGetDevResource, 12040)                                              \
  CALL(occupancyMaxPotentialClusterSize, cuOccupancyMaxPotentialClusterSize, 11070)                \
  CALL(ctxPushCurrent, cuCtxPushCurrent, 4000)                                                     \
  CALL(ctxPopCurrent, cuCtxPopCurrent, 4000)                                                       \
  CALL(memAlloc, cuMemAlloc, 3020)                                                                 \
  CALL(memAllocManaged, cuMemAllocManaged, 6000)                                                   \
  CALL(memFree, cuMemFree, 3020)                                                                   \
  CALL(memHostAlloc, cuMemHostAlloc, 2020)                                                         \
  CALL(memFreeHost, cuMemFreeHost, 2000)                                                           \
  CALL(memcpyAsync, cuMemcpyAsync, 4000)                                                           \
  CALL(memsetD8Async, cuMemsetD8Async, 3020)                                                       \
  CALL(memsetD16Async, cuMemsetD16Async, 3020)                                                     \
  CALL(memsetD2D32Async, cuMemsetD2D32Async, 3020)                                                 \
  CALL(pointerGetAttributes, cuPointerGetAttributes, 7000)                                         \
  CALL(streamCreate, cuStreamCreate, 2000)                                                         \
  CALL(streamDestroy, cuStreamDestroy, 4000)                                                       \
  CALL(streamSynchronize, cuStreamSynchronize, 2000)                                               \
  CALL(streamGetCtx, cuStreamGetCtx, 9020)                                                         \
  CALL(streamGetId, cuStreamGetId, 12000)                                                          \
  CALL(streamWaitEvent, cuStreamWaitEvent, 3020)                                                   \
  CALL(eventCreate, cuEventCreate, 2000)                                                           \
  CALL(eventDestroy, cuEventDestroy, 4000)                                                         \
  CALL(eventRecord, cuEventRecord, 2000)                                                           \
  CALL(eventSynchronize, cuEventSynchronize, 2000)                                                 \
  CALL(eventElapsedTime, cuEventElapsedTime, 2000)                                                 \
  CALL(streamBeginCapture, cuStreamBeginCapture, 10010)                                            \
  CALL(streamEndCapture, cuStreamEndCapture, 10000)                                                \
  CALL(streamGetCaptureInfo, cuStreamGetCaptureInfo, 11030)                                        \
  CALL(threadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, 10010)                  \
  CALL(graphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040)                              \
  CALL(graphLaunch, cuGraphLaunch, 10000)                                                          \
  CALL(graphDestroy, cuGraphDestroy, 10000)                                                        \
  CALL(graphExecDestroy, cuGraphExecDestroy, 10000)                                                \
  CALL(userObjectCreate, cuUserObjectCreate, 11030)                                                \
  CALL(graphRetainUserObject, cuGraphRetainUserObject, 11030)

namespace isaac::driver {

/// The version of CUDA of the oldest driver that is accepted, which is 535.
inline constexpr int oldestVersion = 12020;

/// Host memory that a simulated launch may touch.
struct AccessibleRange {
  uintptr_t begin;
  size_t bytes;
  bool writable;
};

/// The function table that libcuda or the simulator fills. No entry throws, and only those that
/// came after `oldestVersion` may be null.
struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ISAAC_DECLARE_CALL(member, function, version) PFN_##function##_v##version member = nullptr;
  ISAAC_KERNEL_CALLS(ISAAC_DECLARE_CALL)
  ISAAC_SYSTEM_CALLS(ISAAC_DECLARE_CALL)
#undef ISAAC_DECLARE_CALL

  /// Simulator only: all the global memory, workspace included, that this thread's launches may
  /// touch from now on. The list is copied. Ranges may overlap.
  void (*setAccessibleRanges)(const AccessibleRange *ranges, size_t count) = nullptr;
  /// Simulator only: why this thread's last failing kernel call failed. Never null.
  const char *(*faultText)() = nullptr;
};

} // namespace isaac::driver

#endif // ISAAC_DRIVER_API_H
