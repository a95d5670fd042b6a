#ifndef ISAAC_DRIVER_CONTEXT_H
#define ISAAC_DRIVER_CONTEXT_H

#include "Driver/Arenas.h"
#include "Driver/Driver.h"
#include "Driver/TensorMap.h"

#include <vector>

namespace isaac::driver {

/// What is kept for one CUDA context. Like its driver, it is never destroyed. Unless they say
/// otherwise, its methods need it to be current.
class Context {
public:
  Context(Driver &driver, CUcontext handle, unsigned long long id, int gpu)
      : driver(driver), handle(handle), id(id), gpu(gpu),
        arenas(driver, [this](size_t bytes) { return allocate(bytes); }), tensorMaps(driver, gpu) {}
  ~Context() = delete;

  /// Null where the thread has none.
  static Context *current(Driver &driver);
  /// All that `current` has given.
  static std::vector<Context *> known();

  Driver &driver;
  CUctx_st *const handle;
  const unsigned long long id;
  const int gpu;
  Arenas arenas;
  TensorMaps tensorMaps;

  /// What this context may use of its GPU. A green context has only a part.
  struct Share {
    int multiprocessors;
    /// The most blocks in a cluster, where each block fills a multiprocessor.
    int maxClusterSize;
  };
  Share share();
  static constexpr int portableClusterSize = 8;

  /// Any thread may drop the last owner, with any context current.
  std::shared_ptr<void> allocate(size_t bytes, MemoryKind kind = MemoryKind::Device);

  /// Takes the cubin if there is one and the driver can, and else the PTX. Dropping the module
  /// makes no CUDA call, since unloading would ruin a graph capture in progress; `releaseUnused`
  /// unloads it.
  std::shared_ptr<CUmod_st> loadModule(const std::string &cubin, const std::string &ptx,
                                       std::string_view name);

  /// Unloads dropped modules, if there are at least so many, and frees the workspace of destroyed
  /// graphs. It may wait for the GPU, and must not be called on a capturing stream's behalf.
  void releaseUnused(size_t atLeastModules = 0);

  std::shared_ptr<CUstream_st> createStream(CUstream_flags flags = CU_STREAM_NON_BLOCKING);
  std::shared_ptr<CUevent_st> createEvent();

  /// Owns `resource`, and calls `destroy` on it in this context unless the context has gone.
  template <typename T, typename Destroy>
  std::shared_ptr<T> own(T *resource, Destroy destroy) {
    return {resource, [this, destroy](T *dropped) {
              // Statuses go unchecked here: CUDA may be shutting down, and nobody can be told.
              if (!pushIfAlive())
                return;
              RelaxedCapture relaxed(driver);
              destroy(dropped);
              CUcontext popped = nullptr;
              driver.ctxPopCurrent(&popped);
            }};
  }

private:
  bool pushIfAlive() const;
  int askClusterSize();
  CUmodule loadPtx(const std::string &ptx, std::string_view name) const;

  std::mutex shareMutex;
  std::optional<Share> knownShare;

  std::mutex mutex;
  std::vector<CUmodule> unusedModules;
};

} // namespace isaac::driver

#endif // ISAAC_DRIVER_CONTEXT_H
