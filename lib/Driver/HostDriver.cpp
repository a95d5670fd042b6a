#include "Driver/HostDriver.h"

#include "Driver/Driver.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

using namespace isaac;
using namespace isaac::driver;

namespace {

using Work = std::function<CUresult()>;

struct HostGraph {
  std::vector<Work> work;
  std::vector<std::shared_ptr<void>> userObjects;
};

struct HostStream {
  unsigned long long id = 0;
  bool isBlocking = false;
  HostGraph *graph = nullptr;
  cuuint64_t captureId = 0;
  bool isGlobalCapture = false;
};

using HostEvent = std::chrono::steady_clock::time_point;

struct Allocation {
  size_t bytes;
  MemoryKind kind;
};

struct Machine {
  Api kernels;
  HostStream defaultStream;
  std::atomic<unsigned long long> nextId = 1;
  std::atomic<int> globalCaptures = 0;
  std::atomic<int> blockingCaptures = 0;
  std::mutex mutex;
  std::map<uintptr_t, Allocation> allocations;
};

struct ThreadState {
  int contextDepth = 0;
  CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::optional<std::vector<AccessibleRange>> ranges;
};

} // namespace

static Machine *machine;
static thread_local ThreadState thread;
constexpr std::align_val_t allocationAlignment{256};

template <typename T>
static T *as(void *handle) {
  return static_cast<T *>(handle);
}

template <typename Handle, typename T>
static CUresult create(Handle *handle, T value) {
  *handle = reinterpret_cast<Handle>(new T(std::move(value)));
  return CUDA_SUCCESS;
}

template <typename T, typename Handle>
static CUresult destroy(Handle handle) {
  delete as<T>(handle);
  return CUDA_SUCCESS;
}

template <typename T, typename Value>
static CUresult answer(T *result, Value value) {
  if (result)
    *result = value;
  return CUDA_SUCCESS;
}

static HostStream &streamOf(CUstream stream) {
  bool isDefault = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return isDefault ? machine->defaultStream : *as<HostStream>(stream);
}

static CUresult enqueue(CUstream stream, Work work) {
  if (thread.contextDepth == 0)
    return CUDA_ERROR_INVALID_CONTEXT;
  HostGraph *graph = streamOf(stream).graph;
  if (!graph)
    return work();
  graph->work.push_back(std::move(work));
  return CUDA_SUCCESS;
}

/// For the calls that CUDA forbids, unless the thread is relaxed, while any thread is capturing.
static CUresult admitUnsafeCall() {
  if (thread.contextDepth == 0)
    return CUDA_ERROR_INVALID_CONTEXT;
  bool forbidden =
      machine->globalCaptures > 0 && thread.captureMode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

static void addContextCalls(Api &api) {
  static constexpr auto onlyContext = [] { return reinterpret_cast<CUcontext>(machine); };
  api.init = [](unsigned) { return CUDA_SUCCESS; };
  api.driverGetVersion = [](int *version) { return answer(version, CUDA_VERSION); };
  api.getErrorName = [](CUresult, const char **name) { return answer(name, nullptr); };
  api.getErrorString = [](CUresult status, const char **text) {
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
      return answer(text, "out of memory");
    return answer(text, *machine->kernels.faultText() ? machine->kernels.faultText()
                                                      : "the simulator refuses");
  };
  api.deviceGetCount = [](int *count) { return answer(count, 1); };
  api.deviceGetName = [](char *name, int length, CUdevice) {
    std::strncpy(name, "sim", length);
    return CUDA_SUCCESS;
  };
  api.deviceGetAttribute = [](int *value, CUdevice_attribute attribute, CUdevice) {
    if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
      return answer(value, 132);
    return answer(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
  };
  api.devicePrimaryCtxRetain = [](CUcontext *context, CUdevice) {
    return answer(context, onlyContext());
  };
  api.ctxGetCurrent = [](CUcontext *context) {
    return answer(context, thread.contextDepth > 0 ? onlyContext() : nullptr);
  };
  api.ctxGetDevice = [](CUdevice *device) { return answer(device, 0); };
  api.ctxGetId = [](CUcontext, unsigned long long *id) { return answer(id, 1); };
  api.ctxPushCurrent = [](CUcontext) {
    return answer(&thread.contextDepth, thread.contextDepth + 1);
  };
  api.ctxPopCurrent = [](CUcontext *context) {
    --thread.contextDepth;
    return answer(context, onlyContext());
  };
  api.streamGetCtx = [](CUstream, CUcontext *context) { return answer(context, onlyContext()); };
}

static CUresult allocate(void **pointer, size_t bytes, MemoryKind kind) {
  if (CUresult status = admitUnsafeCall())
    return status;
  *pointer =
      bytes <= PTRDIFF_MAX ? operator new(bytes, allocationAlignment, std::nothrow) : nullptr;
  if (!*pointer)
    return CUDA_ERROR_OUT_OF_MEMORY;
  // The host's fresh pages are zeros, which would hide a kernel that reads what none has written.
  std::memset(*pointer, 0xff, bytes);
  std::lock_guard lock(machine->mutex);
  machine->allocations[toAddress(*pointer)] = {bytes, kind};
  return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, MemoryKind kind) {
  void *pointer = nullptr;
  CUresult status = allocate(&pointer, bytes, kind);
  *address = toAddress(pointer);
  return status;
}

static CUresult release(void *pointer) {
  if (CUresult status = admitUnsafeCall())
    return status;
  std::lock_guard lock(machine->mutex);
  machine->allocations.erase(toAddress(pointer));
  operator delete(pointer, allocationAlignment);
  return CUDA_SUCCESS;
}

template <typename T>
static CUresult fill(CUdeviceptr to, size_t pitch, T value, size_t width, size_t height,
                     CUstream stream) {
  return enqueue(stream, [=] {
    for (size_t row = 0; row < height; ++row)
      std::fill_n(as<T>(toPointer(to + (row * pitch))), width, value);
    return CUDA_SUCCESS;
  });
}

static CUresult getPointerAttributes(unsigned count, CUpointer_attribute *attributes,
                                     void **results, CUdeviceptr address) {
  std::lock_guard lock(machine->mutex);
  auto found = machine->allocations.upper_bound(address);
  if (found == machine->allocations.begin())
    return CUDA_SUCCESS;
  auto [begin, allocation] = *--found;
  for (unsigned i = 0; i < count && address < begin + allocation.bytes; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *as<unsigned>(results[i]) =
          allocation.kind == MemoryKind::Pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
      *as<bool>(results[i]) = allocation.kind == MemoryKind::Managed;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
      *as<CUdeviceptr>(results[i]) = address;
  }
  return CUDA_SUCCESS;
}

static void addMemoryCalls(Api &api) {
  api.memAlloc = [](CUdeviceptr *address, size_t bytes) {
    return allocate(address, bytes, MemoryKind::Device);
  };
  api.memAllocManaged = [](CUdeviceptr *address, size_t bytes, unsigned) {
    return allocate(address, bytes, MemoryKind::Managed);
  };
  api.memHostAlloc = [](void **pointer, size_t bytes, unsigned) {
    return allocate(pointer, bytes, MemoryKind::Pinned);
  };
  api.memFree = [](CUdeviceptr address) { return release(toPointer(address)); };
  api.memFreeHost = release;
  api.memcpyAsync = [](CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] {
      std::memmove(toPointer(to), toPointer(from), bytes);
      return CUDA_SUCCESS;
    });
  };
  api.memsetD8Async = [](CUdeviceptr to, uint8_t value, size_t count, CUstream stream) {
    return fill(to, 0, value, count, 1, stream);
  };
  api.memsetD16Async = [](CUdeviceptr to, uint16_t value, size_t count, CUstream stream) {
    return fill(to, 0, value, count, 1, stream);
  };
  api.memsetD2D32Async = fill<unsigned>;
  api.pointerGetAttributes = getPointerAttributes;
}

static void addStreamCalls(Api &api) {
  api.streamCreate = [](CUstream *stream, unsigned flags) {
    return create(stream, HostStream{machine->nextId++, flags == CU_STREAM_DEFAULT});
  };
  api.streamDestroy = destroy<HostStream>;
  api.streamSynchronize = [](CUstream stream) {
    return streamOf(stream).graph ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : admitUnsafeCall();
  };
  api.streamGetId = [](CUstream stream, unsigned long long *id) {
    return answer(id, streamOf(stream).id);
  };
  api.streamWaitEvent = [](CUstream, CUevent, unsigned) { return CUDA_SUCCESS; };
  api.eventCreate = [](CUevent *event, unsigned) { return create(event, HostEvent()); };
  api.eventDestroy = destroy<HostEvent>;
  api.eventRecord = [](CUevent event, CUstream) {
    return answer(as<HostEvent>(event), HostEvent::clock::now());
  };
  api.eventSynchronize = [](CUevent) { return admitUnsafeCall(); };
  api.eventElapsedTime = [](float *milliseconds, CUevent start, CUevent end) {
    using Milliseconds = std::chrono::duration<float, std::milli>;
    return answer(milliseconds, Milliseconds(*as<HostEvent>(end) - *as<HostEvent>(start)).count());
  };
}

static void addGraphCalls(Api &api) {
  api.streamBeginCapture = [](CUstream handle, CUstreamCaptureMode mode) {
    HostStream &stream = streamOf(handle);
    if (&stream == &machine->defaultStream || stream.graph)
      return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream = {stream.id, stream.isBlocking, new HostGraph, machine->nextId++,
              mode == CU_STREAM_CAPTURE_MODE_GLOBAL};
    machine->globalCaptures += stream.isGlobalCapture ? 1 : 0;
    machine->blockingCaptures += stream.isBlocking ? 1 : 0;
    return CUDA_SUCCESS;
  };
  api.streamEndCapture = [](CUstream handle, CUgraph *graph) {
    HostStream &stream = streamOf(handle);
    machine->globalCaptures -= stream.isGlobalCapture ? 1 : 0;
    machine->blockingCaptures -= stream.isBlocking ? 1 : 0;
    return answer(graph, reinterpret_cast<CUgraph>(
                             std::exchange(stream, {stream.id, stream.isBlocking}).graph));
  };
  api.streamGetCaptureInfo = [](CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **, size_t *) {
    if ((!handle || handle == CU_STREAM_LEGACY) && machine->blockingCaptures > 0)
      return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const HostStream &stream = streamOf(handle);
    answer(id, stream.captureId);
    answer(graph, reinterpret_cast<CUgraph>(stream.graph));
    return answer(status,
                  stream.graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
  };
  api.threadExchangeStreamCaptureMode = [](CUstreamCaptureMode *mode) {
    return answer(mode, std::exchange(thread.captureMode, *mode));
  };
  api.graphInstantiateWithFlags = [](CUgraphExec *instance, CUgraph graph, unsigned long long) {
    return create(instance, *as<HostGraph>(graph));
  };
  api.graphLaunch = [](CUgraphExec instance, CUstream stream) {
    for (const Work &work : as<HostGraph>(instance)->work)
      if (CUresult status = enqueue(stream, work))
        return status;
    return CUDA_SUCCESS;
  };
  api.graphDestroy = destroy<HostGraph>;
  api.graphExecDestroy = destroy<HostGraph>;
  api.userObjectCreate = [](CUuserObject *object, void *pointer, CUhostFn drop, unsigned,
                            unsigned) {
    return create(object, std::shared_ptr<void>(pointer, drop));
  };
  api.graphRetainUserObject = [](CUgraph graph, CUuserObject object, unsigned, unsigned) {
    as<HostGraph>(graph)->userObjects.push_back(*as<std::shared_ptr<void>>(object));
    return destroy<std::shared_ptr<void>>(object);
  };
}

static std::vector<AccessibleRange> allocatedRanges() {
  std::lock_guard lock(machine->mutex);
  std::vector<AccessibleRange> ranges;
  ranges.reserve(machine->allocations.size());
  for (auto [begin, allocation] : machine->allocations)
    ranges.push_back({begin, allocation.bytes, true});
  return ranges;
}

/// Copies all that the launch points to, because a graph may run it much later.
static CUresult launch(const CUlaunchConfig *config, CUfunction function, void **parameters,
                       void ** /*extra*/) {
  std::vector<CUtensorMap> values; // No parameter is larger or more aligned.
  size_t offset = 0;
  size_t bytes = 0;
  while (machine->kernels.funcGetParamInfo(function, values.size(), &offset, &bytes) ==
         CUDA_SUCCESS) {
    const void *parameter = parameters[values.size()];
    std::memcpy(&values.emplace_back(), parameter, std::min(bytes, sizeof(CUtensorMap)));
  }
  std::vector attributes(config->attrs, config->attrs + config->numAttrs);
  return enqueue(config->hStream, [function, values, attributes, copy = *config,
                                   named = thread.ranges]() mutable {
    std::vector<void *> pointers;
    pointers.reserve(values.size());
    for (CUtensorMap &value : values)
      pointers.push_back(&value);
    copy.attrs = attributes.data();
    std::vector<AccessibleRange> ranges = named ? *named : allocatedRanges();
    machine->kernels.setAccessibleRanges(ranges.data(), ranges.size());
    return machine->kernels.launchKernelEx(&copy, function, pointers.data(), nullptr);
  });
}

Api isaac::driver::makeHostDriver(const Api &kernelCalls) {
  machine = new Machine{.kernels = kernelCalls};
  Api api = kernelCalls;
  addContextCalls(api);
  addMemoryCalls(api);
  addStreamCalls(api);
  addGraphCalls(api);
  api.launchKernelEx = launch;
  api.setAccessibleRanges = [](const AccessibleRange *ranges, size_t count) {
    thread.ranges.emplace(ranges, ranges + count);
  };
  return api;
}
