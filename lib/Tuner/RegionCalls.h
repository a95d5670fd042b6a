#ifndef ISAAC_TUNER_REGIONCALLS_H
#define ISAAC_TUNER_REGIONCALLS_H

#include "Compiler/Partition.h"
#include "Tuner/Bench.h"

namespace isaac {

/// The part of a call that one region does.
struct RegionVisit {
  size_t region;
  /// The region's first call, whose inputs hold what the regions before it gave.
  const Binding &binding;
  /// Of the whole call's time, what all the region's calls take.
  double share;
};

/// Runs `binary`, which was linked from the partition's regions, on scratch copies of a call's
/// tensors, and stops to visit each region before it first runs.
void visitRegions(const Partition &partition, const Binary &binary, const Binding &binding,
                  const driver::Queue &queue,
                  const std::function<void(const RegionVisit &)> &visit);

} // namespace isaac

#endif // ISAAC_TUNER_REGIONCALLS_H
