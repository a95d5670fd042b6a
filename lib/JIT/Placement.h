#ifndef ISAAC_JIT_PLACEMENT_H
#define ISAAC_JIT_PLACEMENT_H

#include "Driver/Queue.h"
#include "Execution/Binder.h"
#include "Execution/Executable.h"

namespace isaac {

/// Where a call runs, and where its tensors are.
struct Placement {
  /// Never `Auto`.
  Device device = Device::Cpu;
  int gpu = driver::Queue::anyGpu;
  /// Whether any elements are in ordinary host memory, and any in pinned memory.
  bool hasHost = false;
  bool hasPinned = false;
  bool hasManaged = false;

  /// Not for the cpu. The simulator has one stream of its own.
  driver::Queue enter(StreamHandle stream) const;
  /// Puts a run on the host after the stream's work, if that may use the same memory.
  void awaitGpu(StreamHandle stream) const;
  /// The tensors' GPU, else the current context's, else 0.
  int gpuOrCurrent() const;
  Location outputLocation() const;
};

/// Refuses tensors that `requested` can't reach. `fallback` is what `Auto` means where no tensor
/// has a location. Notes each tensor's kind of memory in the binding.
Placement place(const Binder &binder, Binding &binding, Device requested, Device fallback);

/// Runs on a GPU with some tensors on the host. If any is in ordinary memory, it is copied over and
/// back, and the call has ended on return.
void runWithHostTensors(const Runnable &code, const Binding &binding, const Placement &placement,
                        const driver::Queue &queue, std::span<std::byte> workspace);

} // namespace isaac

#endif // ISAAC_JIT_PLACEMENT_H
