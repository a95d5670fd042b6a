// A call's time, set against the work in it and against what the GPU could do.
#ifndef ISAAC_COMMANDS_ROOFLINE_H
#define ISAAC_COMMANDS_ROOFLINE_H

#include "Commands/CallData.h"
#include "Compiler/Operations.h"

namespace isaac::commands {

struct Work {
  std::map<Unit, double> operations;
  double bytes = 0;

  double totalOperations() const;
};

Work countWork(const Job &job, const CallData &data);

/// The time that the work takes at the GPU's nominal peaks, of arithmetic or of memory. Nothing for
/// an architecture whose peaks aren't known.
std::optional<double> rooflineMicroseconds(const Work &work, const GpuInfo &gpu);

struct Speed {
  double microseconds = 0;
  double teraOperationsPerSecond = 0;
  double gigabytesPerSecond = 0;
  /// Only on a GPU.
  std::optional<double> shareOfRoofline;
};

/// Nothing on the simulator, which has no clock.
std::optional<Speed> measureSpeed(const Job &job, const CallData &data, const CallOptions &options);

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_ROOFLINE_H
