// The rewrites of isaac-index, and of the step that isaac-normalize starts with.

#ifndef ISAAC_TRANSFORMS_INDEXED_REWRITES_H
#define ISAAC_TRANSFORMS_INDEXED_REWRITES_H

#include "Transforms/Builders/Cloner.h"
#include "dialect/IndexedOps.h"

namespace mlir::isaac {

/// More ranks than these take a sort.
inline constexpr int64_t maxSelectedRanks = 256;
inline constexpr int64_t maxRankedTerms = INT32_MAX;

using Values = SmallVector<Value>;

/// The most values that these indices take.
double countMost(IndexAnalysis &analysis, ValueRange indices);
/// The product of the extents of `indices`.
Value multiplyExtents(FoldingBuilder &builder, ValueRange indices);
Values getExtents(ValueRange indices);
/// The digits of `number` for these extents, the slowest first.
Values unflatten(FoldingBuilder &builder, Value number, ValueRange extents);
/// Those of `indices` that any of `values` depends on, or with `used=false` that none does.
Values filterIndices(ValueRange indices, ValueRange values, bool used = true);
/// A mask that is never null.
Value orTrue(FoldingBuilder &builder, Value mask);
/// Gives the block of the new `scope` its terminator.
void fillScope(FoldingBuilder &builder, Operation *scope,
               function_ref<Values(ValueRange indices)> buildYielded);
/// `terms`, or where `condition` fails the identities.
Values keepTerms(FoldingBuilder &builder, Value condition, ValueRange terms,
                 ArrayRef<Combiner> combiners);

// Equalities.cpp

/// Removes the summed indices that equalities in the filter determine.
void solveEqualities(FoldingBuilder &builder, ReduceOp reduce);

// Scatters.cpp

/// Makes a reduction of a sum, unless it must cost less than its map's elements do.
void gatherScatter(FoldingBuilder &builder, ScatterOp scatter);
/// Makes a scatter distinct, if need be by sorting its points.
void resolveScatter(FoldingBuilder &builder, ScatterOp scatter);
/// Whether it adds integers, with its points and its places each a part and something in that part.
bool isTally(ScatterOp scatter);

// Ranks.cpp

/// Replaces `rank` by a read of a map that has all the ranks that it may ask for.
void extractRank(FoldingBuilder &builder, RankOp rank);
/// Looks for a few ranks of a long row only in the groups of terms with the largest maxima.
void narrowRank(FoldingBuilder &builder, RankOp rank, int64_t group);

// These say whether `reduce` is of their kind, and wastes more than `waste` as it stands. Unless
// the builder is null they then rewrite it.

bool rewriteScan(FoldingBuilder *builder, ReduceOp reduce, int64_t waste);
bool rewriteKeyed(FoldingBuilder *builder, ReduceOp reduce, int64_t waste);

/// The same for all the grouped products of a kernel, which are changed only with `rewrites`.
struct Grouping {
  int64_t waste, rows;
  bool gathers;
};
bool rewriteGrouped(KernelOp kernel, const Grouping &options, bool rewrites);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_REWRITES_H
