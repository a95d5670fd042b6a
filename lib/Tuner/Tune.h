#ifndef ISAAC_TUNER_TUNE_H
#define ISAAC_TUNER_TUNE_H

#include "Tuner/Builder.h"
#include "Tuner/Sweep.h"
#include "isaac/Error.h"

namespace isaac {

/// Finds the fastest schedule of a problem, and stores it with its code. A large program is tuned
/// region by region. Each region's result is stored as it is found, and serves any kernel that has
/// that region. `current` is the code that a call would run now, where it is at hand.
SweepOutcome tune(Builder &builder, const Problem &problem, const Target &target,
                  const Binding &binding, const driver::Queue &queue, const TuneOptions &options,
                  std::shared_ptr<const Binary> current);

/// Reports a search that failed on stderr, or throws again if the GPU can't be used any more. Call
/// it while handling `error`.
void warnOfFailedSearch(const std::string &subject, const Error &error);

} // namespace isaac

#endif // ISAAC_TUNER_TUNE_H
