// The algorithms of the primitives. Each builds the grids of the builder's launch.

#ifndef ISAAC_TRANSFORMS_INDEXED_GRIDS_GRIDS_H
#define ISAAC_TRANSFORMS_INDEXED_GRIDS_GRIDS_H

#include "Target/ModuleGpu.h"
#include "Transforms/Indexed/Grids/Evaluator.h"

namespace mlir::isaac {

inline constexpr int64_t usualThreads = 256;

/// What a launch does besides moving its own operands.
struct Effort {
  /// For all threads together.
  double instructions = 0;
  /// To and from its workspace, or more than once.
  double bytes = 0;
  /// The time that it takes with next to no data.
  double latency = 0;
};

/// What a small grid adds to the time of those that it follows.
inline constexpr double gridMicroseconds = 2;

void buildScan(ThreadBuilder &builder, ScanOp scan, const Gpu &gpu);
Effort estimateScan(IndexAnalysis &analysis, ScanOp scan, const Gpu &gpu);

void buildRanges(ThreadBuilder &builder);
void buildTally(ThreadBuilder &builder, ScatterOp scatter);

/// Finds a few ranks among all the terms of a row.
void buildSelection(ThreadBuilder &builder, RankOp rank);
Effort estimateSelection(IndexAnalysis &analysis, RankOp rank);
void buildSort(ThreadBuilder &builder, RankOp rank, const Gpu &gpu);
Effort estimateSort(IndexAnalysis &analysis, RankOp rank, const Gpu &gpu);

/// Replaces each of `rows` rows of `length` entries of `table` by its scan.
void scanTable(const Combination &combine, Table table, Value rows, Value length, bool isExclusive);

/// The launch's indices but `own`, which is the place of a primitive in it. That is no index if the
/// launch has one place.
inline Values getRowIndices(Operation *primitive, Value own) {
  return llvm::filter_to_vector(ValueRange(primitive->getBlock()->getArguments()),
                                [&](Value index) { return index != own; });
}

/// Moves the index along which `launch` is contiguous to the end of `indices`, and gives how many
/// values of it a thread should take. That is 0 if there is no such index.
int64_t orderByMemory(IndexAnalysis &analysis, LaunchOp launch, Values &indices);

/// `count` numbers from `first` on.
Elements getRun(ThreadBuilder &builder, Value first, int64_t count);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_GRIDS_GRIDS_H
