#ifndef ISAAC_DRIVER_ARENAS_H
#define ISAAC_DRIVER_ARENAS_H

#include "Driver/Driver.h"

#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace isaac::driver {

/// A stream, and the graph that it is being captured into, if any.
struct StreamState {
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  cuuint64_t captureId = 0;
};

/// A context's workspace: an arena for each stream, and arenas that each captured graph owns.
class Arenas {
  struct Arena;

public:
  using Allocate = std::function<std::shared_ptr<void>(size_t bytes)>;
  Arenas(const Driver &driver, Allocate allocate) : driver(driver), allocate(std::move(allocate)) {}

  /// Hold it until the last launch that uses it is enqueued: threads that share a stream would
  /// otherwise interleave their launches.
  struct Lease {
    void *data = nullptr;
    std::shared_ptr<Arena> arena;
    std::unique_lock<std::mutex> lock;
  };

  /// Allocates only if the arena must grow, or has long been far too large.
  Lease lease(const StreamState &on, size_t bytes);

  /// Keeps `resource` until the graph being captured, its instances and their launches are gone.
  /// CUDA drops it on a thread that may make no CUDA call.
  void retainInGraph(const StreamState &on, std::shared_ptr<const void> resource);

  /// Frees the arena of a stream that is about to be destroyed.
  void forget(CUstream stream);

  /// Frees all that no graph owns and no call has leased. That waits for the GPU.
  void releaseIdle();

  /// Frees what destroyed graphs left behind.
  void releaseSpares();

private:
  struct Capture;

  std::shared_ptr<Arena> findArena(const StreamState &on);
  std::shared_ptr<Capture> findCapture(const StreamState &on);
  void growInGraph(const StreamState &on, Arena &arena, size_t bytes);

  const Driver &driver;
  const Allocate allocate;
  std::mutex mutex;
  uint64_t clock = 0;
  std::map<unsigned long long, std::shared_ptr<Arena>> streams;
  std::map<uint64_t, std::weak_ptr<Capture>> captures;

  /// A lock of their own, which is never held across a CUDA call, because CUDA's thread takes it.
  std::mutex sparesMutex;
  std::multimap<size_t, std::shared_ptr<void>> spares;
};

} // namespace isaac::driver

#endif // ISAAC_DRIVER_ARENAS_H
