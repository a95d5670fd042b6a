// The choices that are worth considering for a launch.
//
// These only propose. Whether a choice is legal is for the passes to say.

#ifndef ISAAC_SEARCH_TILINGS_H
#define ISAAC_SEARCH_TILINGS_H

#include "Search/Workload.h"

#include <cmath>

namespace mlir::isaac {

using Propose = function_ref<void(const Choice &)>;

/// For a launch that runs on the ordinary cores.
void proposeStreamTilings(const Workload &workload, const Gpu &gpu, Propose propose);

/// For a launch that runs on the tensor cores.
void proposeProductTilings(const Workload &workload, const Gpu &gpu, Propose propose);

/// For one whose product has an operand that is fed.
void proposeChainTilings(const Workload &workload, const Gpu &gpu, Propose propose);

/// The mean number of steps that the filter of a product's outer loop leaves a tile.
double countKeptSteps(const Workload &workload, const Choice &choice);

/// What the option `epilogue` stages for a tile.
double countEpilogueBytes(const Workload &workload, const Choice &choice);

/// The bytes of one stage of a product's queue, and of the rest of its shared memory.
std::pair<double, double> estimateSharedBytes(const Workload &workload, const Choice &choice);

/// The ways to spread `count` over `axes`, with their sizes, that pad the extents least.
SmallVector<Sizes> factorize(const Workload &workload, ArrayRef<int64_t> axes, int64_t count,
                             size_t most);

/// The steps that the first blocks can prefetch without crowding the L2 cache, or 0 if the launch
/// reads no argument.
int64_t choosePrefetch(const Workload &workload, const Gpu &gpu, const Choice &choice);
/// For a choice that prefetches: how many blocks ahead each block can do so too, or 0.
int64_t chooseLookahead(const Workload &workload, const Gpu &gpu, const Choice &choice);

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_TILINGS_H
