#ifndef ISAAC_COMPILER_PARALLEL_H
#define ISAAC_COMPILER_PARALLEL_H

#include <cstddef>
#include <functional>

namespace isaac {

/// Calls `work` for each number below `count`, on all cores. Once one throws, no more are started,
/// and the exception of the lowest number is thrown here.
void forEachInParallel(size_t count, const std::function<void(size_t)> &work);

} // namespace isaac

#endif // ISAAC_COMPILER_PARALLEL_H
