#include "Driver/Loader.h"

#include <dlfcn.h>

using namespace isaac::driver;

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

std::string isaac::driver::formatVersion(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::optional<Api> isaac::driver::loadCuda(LoadFailure &failure) {
  void *library = dlopen(libraryName, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    failure = {"no NVIDIA driver is installed (" + std::string(dlerror()) + ")"};
    return std::nullopt;
  }

  auto getVersion =
      reinterpret_cast<PFN_cuDriverGetVersion_v2020>(dlsym(library, "cuDriverGetVersion"));
  auto getAddress =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  int installed = 0;
  if (!getVersion || getVersion(&installed) != CUDA_SUCCESS) {
    failure = {"the libcuda.so.1 that was found is no working NVIDIA driver"};
    return std::nullopt;
  }
  if (installed < oldestVersion || !getAddress) {
    failure = {"the NVIDIA driver is for CUDA " + formatVersion(installed) +
                   ", and ISAAC needs driver 535 (CUDA " + formatVersion(oldestVersion) +
                   ") or later",
               /*mayHaveGpuMemory=*/true};
    return std::nullopt;
  }

  Api api;
  const char *missing = nullptr;
  auto find = [&]<typename Function>(Function &entry, const char *name, int version) {
    void *address = nullptr;
    CUdriverProcAddressQueryResult result = CU_GET_PROC_ADDRESS_SUCCESS;
    if (version <= installed)
      getAddress(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &result);
    entry = reinterpret_cast<Function>(address);
    missing = entry || version > oldestVersion ? missing : name;
  };
#define ISAAC_FIND_CALL(member, function, version) find(api.member, #function, version);
  ISAAC_KERNEL_CALLS(ISAAC_FIND_CALL)
  ISAAC_SYSTEM_CALLS(ISAAC_FIND_CALL)
#undef ISAAC_FIND_CALL
  if (missing) {
    failure = {"the NVIDIA driver lacks " + std::string(missing), /*mayHaveGpuMemory=*/true};
    return std::nullopt;
  }

  CUresult status = api.init(0);
  if (status == CUDA_SUCCESS)
    return api;
  const char *text = nullptr;
  api.getErrorString(status, &text);
  if (status == CUDA_ERROR_NOT_INITIALIZED)
    failure = {std::string(forkedChildText), /*mayHaveGpuMemory=*/true};
  else
    failure = {"the NVIDIA driver didn't start: " +
               (text ? text : "error " + std::to_string(status))};
  return std::nullopt;
}
