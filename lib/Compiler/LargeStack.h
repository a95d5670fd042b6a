// The compiler recurses over expressions, and the deepest that the language allows need more stack
// than many threads have.

#ifndef ISAAC_COMPILER_LARGESTACK_H
#define ISAAC_COMPILER_LARGESTACK_H

#include <functional>
#include <future>

namespace isaac {

/// Runs `work`, which must not throw, on a thread with a large stack, and waits for it.
void runOnLargeStack(std::function<void()> work);

/// The same for work that gives a result or throws.
template <typename Work>
auto onLargeStack(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  runOnLargeStack(std::ref(task));
  return task.get_future().get();
}

} // namespace isaac

#endif // ISAAC_COMPILER_LARGESTACK_H
