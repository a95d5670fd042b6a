// A libcuda.so.1 that answers from the simulator, so that the GPU tests also run without a GPU.
//
//   ISAAC_MOCK_VERSION=12020        is a driver for that version of CUDA
//   ISAAC_MOCK_MULTIPROCESSORS=32   is a green context, whose clusters have at most 8 blocks
//   ISAAC_MOCK_SKIPS_LAUNCHES=1     runs nothing, for measuring the host's side of a call
#include "Driver/HostDriver.h"
#include "Simulator/Simulator.h"

#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include <pthread.h>

using namespace isaac;

static int setting(const char *name, int otherwise) noexcept {
  const char *text = std::getenv(name);
  return text ? int(std::strtol(text, nullptr, 10)) : otherwise;
}

static driver::Api makeHost() noexcept { return driver::makeHostDriver(sim::kernelApi()); }

static const int installedVersion = setting("ISAAC_MOCK_VERSION", CUDA_VERSION);
static const int multiprocessors = setting("ISAAC_MOCK_MULTIPROCESSORS", 132);
static const unsigned maxClusterSize = multiprocessors == 132 ? 16 : 8;
static const driver::Api host = makeHost();

static bool isStarted = false;
static bool isForkedChild = false;

static CUresult start(unsigned /*flags*/) {
  if (!isStarted)
    pthread_atfork(nullptr, nullptr, [] { isForkedChild = true; });
  isStarted = true;
  return isForkedChild ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

template <auto member, typename... Arguments>
static CUresult onceStarted(Arguments... arguments) {
  return isStarted && !isForkedChild ? (host.*member)(arguments...) : CUDA_ERROR_NOT_INITIALIZED;
}

static CUresult loadModule(CUmodule *module, const void *image) {
  std::string_view text = static_cast<const char *>(image);
  if (text.starts_with("\177ELF"))
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  // Up to CUDA 12.5, version 12.x reads PTX 8.x.
  size_t stated = text.find(".version 8.");
  if (installedVersion < 12060 && stated != std::string_view::npos &&
      text[stated + 11] - '0' > installedVersion % 1000 / 10)
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return host.moduleLoadData(module, image);
}

static CUresult getAttribute(int *value, CUdevice_attribute attribute, CUdevice gpu) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: // Small, so that timing takes a few copies in turn.
  case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *value = 1024;
    return CUDA_SUCCESS;
  default:
    return host.deviceGetAttribute(value, attribute, gpu);
  }
}

static CUresult launch(const CUlaunchConfig *config, CUfunction function, void **parameters,
                       void **extra) {
  static const bool skips = setting("ISAAC_MOCK_SKIPS_LAUNCHES", 0) != 0;
  for (const CUlaunchAttribute &attribute : std::span(config->attrs, config->numAttrs))
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION &&
        attribute.value.clusterDim.x > maxClusterSize)
      return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  return skips ? CUDA_SUCCESS : host.launchKernelEx(config, function, parameters, extra);
}

static driver::Api mockApi() {
  using driver::Api;
  Api api = host;
  api.init = start;
  api.driverGetVersion = cuDriverGetVersion;
  api.deviceGetCount = onceStarted<&Api::deviceGetCount>;
  api.ctxGetCurrent = onceStarted<&Api::ctxGetCurrent>;
  api.pointerGetAttributes = onceStarted<&Api::pointerGetAttributes>;
  api.moduleLoadData = loadModule;
  api.deviceGetAttribute = getAttribute;
  api.launchKernelEx = launch;
  api.ctxGetDevResource = [](CUcontext, CUdevResource *resource, CUdevResourceType) {
    resource->sm.smCount = multiprocessors;
    return CUDA_SUCCESS;
  };
  api.occupancyMaxPotentialClusterSize = [](int *size, CUfunction, const CUlaunchConfig *) {
    *size = static_cast<int>(maxClusterSize);
    return CUDA_SUCCESS;
  };
  return api;
}

// NOLINTBEGIN(readability-identifier-naming)
CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = installedVersion;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { return onceStarted<&driver::Api::deviceGetCount>(count); }

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult * /*symbolStatus*/) {
  static const driver::Api api = mockApi();
  *pfn = nullptr;
  if (cudaVersion > installedVersion)
    return CUDA_ERROR_INVALID_VALUE;
  auto offer = [&](std::string_view name, int version, auto *function) {
    if (name == symbol && version == cudaVersion)
      *pfn = reinterpret_cast<void *>(function);
  };
#define ISAAC_OFFER_CALL(member, function, version) offer(#function, version, api.member);
  ISAAC_KERNEL_CALLS(ISAAC_OFFER_CALL)
  ISAAC_SYSTEM_CALLS(ISAAC_OFFER_CALL)
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
