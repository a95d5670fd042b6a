#ifndef ISAAC_TUNER_SWEEP_H
#define ISAAC_TUNER_SWEEP_H

#include "Execution/Binding.h"
#include "Tuner/Build.h"
#include "Tuner/Stopwatch.h"
#include "isaac/Tuning.h"

namespace isaac {

namespace driver {
class Queue;
} // namespace driver

struct SweepTask {
  const Program &program;
  const Problem &problem;
  const Target &target;
  const Schedules &schedules;
  /// A call that the problem admits. Its tensors are only read.
  const Binding &binding;
  const driver::Queue &queue;
  const TuneOptions &options;
  /// A schedule that won a nearby problem.
  std::optional<std::string> seed;
  /// Code that has been built already.
  std::shared_ptr<const Binary> built;
  /// The budget counts from here.
  Stopwatch started;
  /// A region has only its share of the time by which a search may be stretched.
  double share = 1;
};

struct SweepOutcome {
  TuneResult result;
  Binary winner;
};

/// Compiles schedules on all cores while it times others, races the best few, and checks the winner
/// against the `cpu` device, or against the best guess where that device takes too long. A fault on
/// the GPU ends it with an error that names the schedule.
SweepOutcome sweep(const SweepTask &task);

} // namespace isaac

#endif // ISAAC_TUNER_SWEEP_H
