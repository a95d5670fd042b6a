#ifndef ISAAC_SUPPORT_PARALLEL_H
#define ISAAC_SUPPORT_PARALLEL_H

#include <cstddef>
#include <functional>
#include <future>

namespace isaac {

/// Calls `work` for each number below `count`, on all cores. Once one throws, no more are started,
/// and the exception of the lowest number is thrown here.
void forEachInParallel(size_t count, const std::function<void(size_t)> &work);

/// Starts work that may turn out not to be needed, unless the work from this file already fills all
/// cores, in which case the future is invalid. Destroying the future waits for the work.
std::future<void> startOnIdleCore(std::function<void()> work);

} // namespace isaac

#endif // ISAAC_SUPPORT_PARALLEL_H
