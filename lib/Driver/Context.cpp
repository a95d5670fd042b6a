#include "Driver/Context.h"

#include "isaac/Error.h"

using namespace isaac;
using namespace isaac::driver;

bool Context::pushIfAlive() const {
  unsigned long long now = 0;
  return driver.ctxGetId(handle, &now) == CUDA_SUCCESS && now == id &&
         driver.ctxPushCurrent(handle) == CUDA_SUCCESS;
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
  driver.check(kind == MemoryKind::Managed
                   ? driver.memAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL)
                   : driver.memAlloc(&address, bytes),
               action);
  return own(toPointer(address), [this](void *pointer) { driver.memFree(toAddress(pointer)); });
}

std::shared_ptr<CUmod_st> Context::loadModule(const std::string &image, std::string_view name) {
  RelaxedCapture relaxed(driver);
  CUmodule module = nullptr;
  driver.checkKernelCall(driver.moduleLoadData(&module, image.c_str()), "load", name);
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
  return own(stream, driver.streamDestroy);
}

std::shared_ptr<CUevent_st> Context::createEvent() {
  CUevent event = nullptr;
  driver.check(driver.eventCreate(&event, CU_EVENT_DEFAULT), "create an event");
  return own(event, driver.eventDestroy);
}
