// The steps of isaac-partition, in their order. docs/architecture.md gives the reasons.

#ifndef ISAAC_TRANSFORMS_REGIONS_STEPS_H
#define ISAAC_TRANSFORMS_REGIONS_STEPS_H

#include "Transforms/Builders/FoldingBuilder.h"
#include "Transforms/Regions/Flow.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

/// What isaac-combine can bring into one launch, and so what isaac-partition keeps in one region:
/// so many products with a common operand, and a statistic of so many terms with its reader.
inline constexpr size_t maxSiblingProducts = 3;
inline constexpr double maxRepeatedTerms = 1 << 14;

/// Inlines the maps that only move elements, and assigns outputs from behind them.
void removeViews(KernelOp kernel);

/// Has each `f32` map that only picks among narrower numbers give those, as a concatenation does.
void narrowElements(KernelOp kernel);

/// Gives a map of its own to each factor that a product rounds from the results of other maps.
void separateOperands(KernelOp kernel);

/// Also gives a filter that lies otherwise a copy in the order that its reader wants.
DimensionOrders chooseDimensionOrders(KernelOp kernel);

/// Maps that start a region together.
using Cluster = SmallVector<Node *>;

/// Marks the transient nodes, and clusters the other loops, in an order in which they can run.
std::vector<Cluster> formClusters(Flow &flow);

/// The maps that a region computes, and those of them whose results it stores.
struct RegionMaps {
  SetVector<Node *> computed, stored;
};

/// Gives the regions in an order in which they can run. A map is stored by at most one.
std::vector<RegionMaps> chooseStores(Flow &flow, ArrayRef<Cluster> clusters);

/// A map's result that is a block of a concatenation.
struct Piece {
  Value array;
  /// For each of its dimensions, the concatenation's.
  SmallVector<unsigned> dimensions;
  /// Where in the concatenation it starts.
  SmallVector<int64_t> origin;
};

/// None unless `map` only joins the results of other maps. It may leave dead ops.
SmallVector<Piece> findPieces(FoldingBuilder &builder, MapOp map);

/// Replaces the maps of `kernel` by calls.
void outlineRegions(KernelOp kernel, ArrayRef<RegionMaps> regions, const DimensionOrders &orders);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_REGIONS_STEPS_H
