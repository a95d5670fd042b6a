#ifndef ISAAC_DRIVER_LOADER_H
#define ISAAC_DRIVER_LOADER_H

#include "Driver/Api.h"

#include <optional>
#include <string>

namespace isaac::driver {

/// Opens libcuda, fills the table and initialises CUDA. On failure `error` says why.
std::optional<Api> loadCuda(std::string &error);

/// Whether any part of the process has started CUDA.
bool isCudaRunning();

} // namespace isaac::driver

#endif // ISAAC_DRIVER_LOADER_H
