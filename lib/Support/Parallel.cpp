#include "Support/Parallel.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Threading.h"

#include <atomic>
#include <thread>
#include <vector>

/// Threads that were started here and are still at work.
static std::atomic<size_t> busyHelpers = 0;

static size_t countCores() { return llvm::hardware_concurrency().compute_thread_count(); }

std::future<void> isaac::startOnIdleCore(std::function<void()> work) {
  static const size_t cores = countCores();
  try {
    if (++busyHelpers < cores)
      return std::async(std::launch::async, [work = std::move(work)] {
        llvm::scope_exit done([] { --busyHelpers; });
        work();
      });
  } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): the caller does without.
  }
  --busyHelpers;
  return {};
}

// The threads end with the work, so that the process may fork.
void isaac::forEachInParallel(size_t count, const std::function<void(size_t)> &work) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  auto takeTurns = [&] {
    for (size_t number = next++; number < count; number = next++) {
      try {
        work(number);
      } catch (...) {
        failures[number] = std::current_exception();
        next = count;
      }
    }
  };
  {
    size_t cores = countCores();
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < std::min(cores, count))
        helpers.emplace_back([&] {
          ++busyHelpers;
          takeTurns();
          --busyHelpers;
        });
    } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    takeTurns();
  }
  for (const std::exception_ptr &failure : failures)
    if (failure)
      std::rethrow_exception(failure);
}
