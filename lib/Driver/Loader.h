#ifndef ISAAC_DRIVER_LOADER_H
#define ISAAC_DRIVER_LOADER_H

#include "Driver/Api.h"

#include <optional>
#include <string>

namespace isaac::driver {

struct LoadFailure {
  std::string reason;
  /// Whether the program itself may hold memory on a GPU all the same.
  bool mayHaveGpuMemory = false;
};

/// Opens libcuda, fills the table and initialises CUDA.
std::optional<Api> loadCuda(LoadFailure &failure);

/// What CUDA_ERROR_NOT_INITIALIZED means to a caller that has initialised CUDA.
inline constexpr std::string_view forkedChildText =
    "this process was forked after CUDA had started, and such a child can't use CUDA; fork before "
    "the first use of a GPU, or start a new program, as Python's 'spawn' does";

/// As in `12.2`.
std::string formatVersion(int version);

/// Whether any part of the process has started CUDA.
bool isCudaRunning();

} // namespace isaac::driver

#endif // ISAAC_DRIVER_LOADER_H
