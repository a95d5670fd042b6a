#include "Driver/Driver.h"

#include "Driver/Loader.h"
#include "isaac/Error.h"

#include <atomic>

using namespace isaac;
using namespace isaac::driver;

namespace {
struct Startup {
  LoadFailure failure;
  Driver *driver = nullptr;
};
} // namespace

static std::atomic<bool> started;

static const Startup &startCuda() {
  static const Startup *const startup = [] {
    auto *result = new Startup;
    if (std::optional<Api> api = loadCuda(result->failure))
      result->driver = new Driver(*api);
    started = result->driver != nullptr;
    return result;
  }();
  return *startup;
}

Driver::Driver(const Api &api) : Api(api) { driverGetVersion(&version); }

Driver *Driver::tryCuda() { return startCuda().driver; }

Location Driver::locateAny(const void *pointer, bool mayStart) {
  if (!mayStart && !started && !isCudaRunning())
    return {MemoryKind::Host};
  const Startup &startup = startCuda();
  if (startup.driver)
    return startup.driver->locate(pointer);
  if (startup.failure.mayHaveGpuMemory)
    throw Error("can't tell where a pointer leads: " + startup.failure.reason +
                ". For memory on the host, pass a hostView");
  return {MemoryKind::Host};
}

Driver &Driver::cuda() {
  const Startup &startup = startCuda();
  if (!startup.driver)
    throw Error("can't use a GPU: " + startup.failure.reason +
                ". The devices 'sim' and 'cpu' need none");
  return *startup.driver;
}

void Driver::fail(CUresult status, std::string_view action, std::string_view detail) const {
  const char *name = nullptr;
  const char *text = nullptr;
  getErrorName(status, &name);
  getErrorString(status, &text);
  std::string message = "can't " + std::string(action) + ": ";
  if (status == CUDA_ERROR_NOT_INITIALIZED)
    detail = forkedChildText;
  else if (detail.empty() && text)
    detail = text;
  message.append(detail).append(" (").append(name ? name : std::to_string(status)).append(")");
  if (isSticky(status) && !isSimulated())
    message += ". An earlier launch may be the cause, and the process must restart to use the GPU";
  throw DriverError(message, status);
}

void Driver::failKernelCall(CUresult status, std::string_view action,
                            std::string_view entry) const {
  fail(status, std::string(action) + " " + std::string(entry), isSimulated() ? faultText() : "");
}

int Driver::gpuCount() const {
  int count = 0;
  check(deviceGetCount(&count), "count the GPUs");
  return count;
}

int Driver::attribute(int gpu, CUdevice_attribute which) const {
  int value = 0;
  check(deviceGetAttribute(&value, which, gpu), "ask about the GPU");
  return value;
}

GpuInfo Driver::describe(int gpu) const {
  std::array<char, 256> name = {};
  check(deviceGetName(name.data(), name.size() - 1, gpu), "get the GPU's name");
  // Clocks are in kilohertz, and memory moves data on both edges of its clock.
  double busBytes = attribute(gpu, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8.0;
  return {.name = name.data(),
          .computeCapability = (10 * attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                               attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .l2Bytes = attribute(gpu, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
          .clockGHz = attribute(gpu, CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1e6,
          .memoryGBPerSecond =
              2 * busBytes * attribute(gpu, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1e6};
}

Location Driver::locate(const void *pointer) const {
  // The header doesn't state the width of the boolean, so it gets a zeroed word.
  unsigned type = 0;
  uint64_t managed = 0;
  int gpu = 0;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void *, attributes.size()> results = {&type, &managed, &gpu};
  CUresult status = pointerGetAttributes(attributes.size(), attributes.data(), results.data(),
                                         toAddress(pointer));
  if (status == CUDA_ERROR_INVALID_VALUE || status == CUDA_ERROR_INVALID_CONTEXT)
    return {MemoryKind::Host};
  check(status, "ask where a pointer leads");
  if (managed)
    return {MemoryKind::Managed, std::max(gpu, 0)};
  if (type == CU_MEMORYTYPE_DEVICE)
    return {MemoryKind::Device, gpu};
  return {type == CU_MEMORYTYPE_HOST ? MemoryKind::Pinned : MemoryKind::Host};
}

CUcontext Driver::primaryContext(int gpu) {
  std::lock_guard lock(mutex);
  CUcontext &handle = primaries[gpu];
  unsigned long long id = 0;
  // A context that the program has reset no longer has an id, and is retained afresh.
  if (handle && ctxGetId(handle, &id) == CUDA_SUCCESS)
    return handle;
  if (int count = gpuCount(); gpu < 0 || gpu >= count)
    throw ArgumentError("there is no GPU " + std::to_string(gpu) + "; the driver has " +
                        std::to_string(count));
  RelaxedCapture relaxed(*this);
  check(devicePrimaryCtxRetain(&handle, gpu), "create a context");
  return handle;
}

bool isaac::driver::isSticky(int status) {
  switch (status) {
  case CUDA_ERROR_CONTAINED:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_LAUNCH_TIMEOUT:
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case CUDA_ERROR_INVALID_PC:
  case CUDA_ERROR_LAUNCH_FAILED:
  case CUDA_ERROR_TENSOR_MEMORY_LEAK:
  case CUDA_ERROR_MPS_CLIENT_TERMINATED:
  case CUDA_ERROR_EXTERNAL_DEVICE:
    return true;
  default:
    return false;
  }
}
