// Whether the passes accept a choice.

#ifndef ISAAC_SEARCH_TRIAL_H
#define ISAAC_SEARCH_TRIAL_H

#include "Search/Choice.h"
#include "Target/ModuleGpu.h"

namespace mlir::isaac {

enum class Verdict : uint8_t {
  Refused,
  /// Legal, but the passes found a slower way than the one that the cost model priced.
  Degraded,
  AsPlanned,
};

/// Schedules a copy of `launch`. Takes stages away from `choice` until it fits in shared memory.
Verdict tryOut(LaunchOp launch, const Gpu &gpu, Choice &choice);

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_TRIAL_H
