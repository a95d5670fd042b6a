// What a choice is expected to cost. docs/cost-model.md explains the models.

#ifndef ISAAC_SEARCH_COST_H
#define ISAAC_SEARCH_COST_H

#include "Search/Workload.h"

namespace mlir::isaac {

inline bool usesTensorCores(const Workload &workload) {
  return workload.product && workload.product->isRaised;
}

/// Microseconds by the hardware model, or nothing if the choice can't be worth trying.
std::optional<double> modelLaunch(const Workload &workload, const Gpu &gpu, const Choice &choice);

/// Microseconds that no choice can beat, by the roofline. It is quick.
double boundLaunch(const Workload &workload, const Gpu &gpu);

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_COST_H
