#include "Driver/Context.h"

#include "Driver/Loader.h"
#include "isaac/Error.h"

#include <array>

using namespace isaac;
using namespace isaac::driver;

namespace {
struct Registry {
  std::mutex mutex;
  /// By id, since a handle can be reused.
  std::map<std::pair<const Driver *, unsigned long long>, Context *> contexts;
};
} // namespace

static Registry &registry() {
  static auto *const neverDestroyed = new Registry;
  return *neverDestroyed;
}

Context *Context::current(Driver &driver) {
  CUcontext handle = nullptr;
  driver.check(driver.ctxGetCurrent(&handle), "get the current context");
  if (!handle)
    return nullptr;
  unsigned long long id = 0;
  driver.check(driver.ctxGetId(handle, &id), "identify the current context");

  thread_local Context *last = nullptr;
  if (last && last->id == id && &last->driver == &driver)
    return last;
  CUdevice gpu = 0;
  driver.check(driver.ctxGetDevice(&gpu), "get the current context's GPU");
  std::lock_guard lock(registry().mutex);
  Context *&context = registry().contexts[{&driver, id}];
  if (!context)
    context = new Context(driver, handle, id, gpu);
  return last = context;
}

std::vector<Context *> Context::known() {
  std::lock_guard lock(registry().mutex);
  std::vector<Context *> all;
  for (auto [key, context] : registry().contexts)
    all.push_back(context);
  return all;
}

bool Context::pushIfAlive() const {
  unsigned long long now = 0;
  return driver.ctxGetId(handle, &now) == CUDA_SUCCESS && now == id &&
         driver.ctxPushCurrent(handle) == CUDA_SUCCESS;
}

int Context::askClusterSize() {
  if (!driver.attribute(gpu, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH))
    return 1;
  // The driver answers only for a function, and the stream tells it which multiprocessors count.
  std::shared_ptr<CUmod_st> module = loadModule(
      "", ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry probe() { ret; }\n",
      "an empty kernel");
  std::shared_ptr<CUstream_st> stream = createStream();
  int sharedBytes = driver.attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  constexpr unsigned multipleOfEverySize = 720720;
  CUlaunchConfig config = {.gridDimX = multipleOfEverySize,
                           .gridDimY = 1,
                           .gridDimZ = 1,
                           .blockDimX = 1024,
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .sharedMemBytes = static_cast<unsigned>(sharedBytes),
                           .hStream = stream.get()};
  auto check = [&](CUresult status) { driver.check(status, "ask how large a cluster may be"); };
  CUfunction probe = nullptr;
  check(driver.moduleGetFunction(&probe, module.get(), "probe"));
  check(
      driver.funcSetAttribute(probe, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sharedBytes));
  check(driver.funcSetAttribute(probe, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  int size = 0;
  check(driver.occupancyMaxPotentialClusterSize(&size, probe, &config));
  return std::max(size, 1);
}

Context::Share Context::share() {
  std::lock_guard lock(shareMutex);
  if (knownShare)
    return *knownShare;
  RelaxedCapture relaxed(driver);
  Share share = {driver.attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                 portableClusterSize};
  // The driver's form of this struct may be longer than the header's.
  std::array<CUdevResource, 4> resource = {};
  if (driver.ctxGetDevResource &&
      driver.ctxGetDevResource(handle, resource.data(), CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS &&
      resource[0].sm.smCount > 0)
    share.multiprocessors = static_cast<int>(resource[0].sm.smCount);
  try {
    share.maxClusterSize = askClusterSize();
  } catch (const DriverError &error) {
    // A driver that may not assemble PTX still runs cubins.
    if (isSticky(error.status()) || error.status() == CUDA_ERROR_OUT_OF_MEMORY)
      throw;
  }
  return knownShare.emplace(share);
}

std::shared_ptr<void> Context::allocate(size_t bytes, MemoryKind kind) {
  if (bytes == 0)
    return nullptr;
  RelaxedCapture relaxed(driver);
  std::string action = "allocate " + std::to_string(bytes) + " bytes";
  if (kind == MemoryKind::Pinned) {
    void *pointer = nullptr;
    driver.check(driver.memHostAlloc(&pointer, bytes, CU_MEMHOSTALLOC_PORTABLE), action);
    return own(pointer, driver.memFreeHost);
  }
  CUdeviceptr address = 0;
  CUresult status = kind == MemoryKind::Managed
                        ? driver.memAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL)
                        : driver.memAlloc(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY && kind == MemoryKind::Device) {
    arenas.releaseIdle();
    status = driver.memAlloc(&address, bytes);
  }
  driver.check(status, action);
  return own(toPointer(address), [this](void *pointer) { driver.memFree(toAddress(pointer)); });
}

/// The newest PTX that a driver reads, as 82 for 8.2. CUDA 12.6 brought none.
static int ptxVersionOf(int cuda) {
  int major = cuda / 1000, minor = cuda % 1000 / 10;
  return (10 * (major - 4)) + std::min(major == 12 && minor > 5 ? minor - 1 : minor, 9);
}

CUmodule Context::loadPtx(const std::string &ptx, std::string_view name) const {
  CUmodule module = nullptr;
  constexpr std::string_view directive = ".version ";
  size_t start = std::min(ptx.find(directive), ptx.size());
  std::string stated = ptx.substr(start, directive.size() + 3);
  int newest = ptxVersionOf(driver.version);
  std::string known =
      std::string(directive) + std::to_string(newest / 10) + "." + std::to_string(newest % 10);
  if (newest >= 100 || stated <= known) {
    driver.checkKernelCall(driver.moduleLoadData(&module, ptx.c_str()), "load", name);
    return module;
  }
  // Little code uses anything of the version that it states, and the driver refuses what does.
  std::string restated = std::string(ptx).replace(start, stated.size(), known);
  CUresult status = driver.moduleLoadData(&module, restated.c_str());
  if (status == CUDA_ERROR_INVALID_PTX)
    throw DriverError("can't load " + std::string(name) +
                          ": it uses instructions that a driver for CUDA " +
                          formatVersion(driver.version) + " lacks, and needs a newer NVIDIA driver",
                      status);
  driver.checkKernelCall(status, "load", name);
  return module;
}

std::shared_ptr<CUmod_st> Context::loadModule(const std::string &cubin, const std::string &ptx,
                                              std::string_view name) {
  RelaxedCapture relaxed(driver);
  CUmodule module = nullptr;
  CUresult status = driver.takesCubins() && !cubin.empty()
                        ? driver.moduleLoadData(&module, cubin.c_str())
                        : CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (status == CUDA_ERROR_NO_BINARY_FOR_GPU || status == CUDA_ERROR_INVALID_IMAGE)
    module = loadPtx(ptx, name);
  else
    driver.checkKernelCall(status, "load", name);
  return {module, [this](CUmodule dropped) {
            std::lock_guard lock(mutex);
            unusedModules.push_back(dropped);
          }};
}

void Context::releaseUnused(size_t atLeastModules) {
  arenas.releaseSpares();
  std::vector<CUmodule> modules;
  {
    std::lock_guard lock(mutex);
    if (unusedModules.size() >= atLeastModules)
      modules.swap(unusedModules);
  }
  RelaxedCapture relaxed(driver);
  for (CUmodule module : modules)
    driver.check(driver.moduleUnload(module), "unload a module");
}

std::shared_ptr<CUstream_st> Context::createStream(CUstream_flags flags) {
  CUstream stream = nullptr;
  driver.check(driver.streamCreate(&stream, flags), "create a stream");
  return own(stream, [this](CUstream dropped) {
    arenas.forget(dropped);
    driver.streamDestroy(dropped);
  });
}

std::shared_ptr<CUevent_st> Context::createEvent() {
  CUevent event = nullptr;
  driver.check(driver.eventCreate(&event, CU_EVENT_DEFAULT), "create an event");
  return own(event, driver.eventDestroy);
}
