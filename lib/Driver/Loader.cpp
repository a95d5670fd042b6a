#include "Driver/Loader.h"

#include <dlfcn.h>

using namespace isaac::driver;

// cuda.h renames functions to their versioned symbols, so a name is quoted only after expansion.
#define ISAAC_QUOTE(symbol) #symbol

constexpr const char *libraryName = "libcuda.so.1";

bool isaac::driver::isCudaRunning() {
  void *library = dlopen(libraryName, RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return false;
  // Before cuInit, this fails and starts nothing.
  auto count = reinterpret_cast<decltype(&cuDeviceGetCount)>(dlsym(library, "cuDeviceGetCount"));
  int gpus = 0;
  bool isRunning = count && count(&gpus) == CUDA_SUCCESS;
  dlclose(library);
  return isRunning;
}

std::optional<Api> isaac::driver::loadCuda(std::string &error) {
  void *library = dlopen(libraryName, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    error = "no NVIDIA driver is installed (" + std::string(dlerror()) + ")";
    return std::nullopt;
  }

  Api api;
  const char *missing = nullptr;
  auto find = [&]<typename Function>(Function &entry, const char *symbol) {
    entry = reinterpret_cast<Function>(dlsym(library, symbol));
    missing = entry ? missing : symbol;
  };
#define ISAAC_FIND_CALL(member, function) find(api.member, ISAAC_QUOTE(function));
  ISAAC_KERNEL_CALLS(ISAAC_FIND_CALL)
  ISAAC_SYSTEM_CALLS(ISAAC_FIND_CALL)
#undef ISAAC_FIND_CALL
  if (missing) {
    error = "the NVIDIA driver lacks " + std::string(missing) + "; ISAAC needs one for CUDA 13";
    return std::nullopt;
  }

  if (CUresult status = api.init(0); status != CUDA_SUCCESS) {
    const char *text = nullptr;
    api.getErrorString(status, &text);
    error = "the NVIDIA driver didn't start: " + (text ? text : "error " + std::to_string(status));
    return std::nullopt;
  }
  return api;
}
