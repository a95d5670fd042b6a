// Restates neighbouring reductions so that isaac-fuse gives them one launch.

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Regions/Passes.h"
#include "Transforms/Regions/Steps.h"
#include "dialect/TileOps.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_COMBINEPASS
#include "Transforms/Regions/Passes.h.inc"

namespace {

/// The reduction of `map`, if it has no other loop.
ReduceOp getBareReduction(MapOp map) {
  ReduceOp reduce = getReduction(map);
  return reduce && llvm::hasSingleElement(map.getOps<IndexScope>()) &&
                 reduce.getOps<IndexScope>().empty()
             ? reduce
             : nullptr;
}

bool areSiblingProducts(MapOp first, MapOp second) {
  ReduceOp one = getBareReduction(first), other = getBareReduction(second);
  return one && other && hasProduct(one) && hasProduct(other) &&
         first.getNumResults() + second.getNumResults() <= maxSiblingProducts &&
         llvm::equal(getElements(first), one.getResults()) &&
         llvm::equal(getElements(second), other.getResults()) &&
         llvm::equal(first.getExtents(), second.getExtents()) &&
         llvm::equal(one.getExtents(), other.getExtents()) &&
         first->hasAttr(storedAttrName) == second->hasAttr(storedAttrName) &&
         !needs(first, second) && !needs(second, first);
}

/// The addition of the elements of two maps at one place, if that is the only use of both.
arith::AddFOp findOnlySum(MapOp first, MapOp second) {
  auto getOnlyRead = [](MapOp map) {
    auto read = map->hasOneUse() && map.getNumResults() == 1 ? dyn_cast<ReadOp>(*map->user_begin())
                                                             : nullptr;
    return read && read->hasOneUse() && !read.getMask() ? read : nullptr;
  };
  ReadOp one = getOnlyRead(first), other = getOnlyRead(second);
  return one && other && *one->user_begin() == *other->user_begin() &&
                 llvm::equal(one.getSubscripts(), other.getSubscripts())
             ? dyn_cast<arith::AddFOp>(*one->user_begin())
             : nullptr;
}

/// Gives both one loop if they have the factors of one side in common, and one sum if they are only
/// added.
bool joinProducts(MapOp first, MapOp second) {
  FoldingBuilder builder(second);
  arith::AddFOp sum = findOnlySum(first, second);
  SmallVector<Type> types(getReduction(first).getResultTypes());
  if (!sum)
    llvm::append_range(types, getReduction(second).getResultTypes());
  MapOp both = buildMap(builder, first.getExtents(), [&](ValueRange outer) -> SmallVector<Value> {
    auto buildTerms = [&](ValueRange inner) {
      SmallVector<Value> terms;
      for (MapOp map : {first, second}) {
        Cloner cloner(builder, map.getIndices(), outer);
        cloner.mapping.map(getReduction(map).getIndices(), inner);
        terms.append(cloner.clone(getReduction(map).getTerms()));
      }
      if (sum)
        terms = {builder.make<arith::AddFOp>(terms[0], terms[1])};
      return terms;
    };
    return buildReduce(builder, SmallVector<Combiner>(types.size(), Combiner::Sum),
                       getReduction(first).getExtents(), types, buildTerms)
        .getResults();
  });
  std::optional<Contraction> joint = Contraction::match(getReduction(both));
  if (!joint || !Contraction::match(getReduction(first)) ||
      !Contraction::match(getReduction(second)) ||
      (sum ? joint->getDepthLimit() != 0
           : std::min(joint->getFactors(/*left=*/true).size(),
                      joint->getFactors(/*left=*/false).size()) > 1) ||
      !llvm::all_equal(
          llvm::map_range(getReduction(both).getOps<ProductOp>(),
                          [](ProductOp product) { return product->getOperand(0).getType(); }))) {
    both.erase();
    return false;
  }
  both->setDiscardableAttrs(first->getDiscardableAttrDictionary());
  first.replaceAllUsesWith(both.getResults().take_front(first.getNumResults()));
  second.replaceAllUsesWith(both.getResults().take_back(second.getNumResults()));
  if (sum)
    sum.replaceAllUsesWith(sum.getLhs());
  first.erase();
  second.erase();
  sortTopologically(both->getBlock());
  return true;
}

bool joinOnePair(KernelOp kernel) {
  auto products =
      llvm::filter_to_vector(kernel.getOps<MapOp>(), [](MapOp map) { return hasProduct(map); });
  for (auto [number, first] : llvm::enumerate(products))
    for (MapOp second : llvm::drop_begin(products, number + 1))
      if (areSiblingProducts(first, second) && joinProducts(first, second))
        return true;
  return false;
}

/// Whether `map` is a short ordinary reduction to one value, as the norm of one row is.
bool isStatistic(IndexAnalysis &analysis, MapOp map) {
  ReduceOp reduce = map ? getBareReduction(map) : nullptr;
  return reduce && !hasProduct(reduce) && getVarying(map.getIndices()).empty() &&
         countPoints(analysis, reduce.getIndices()) <= maxRepeatedTerms;
}

/// Has the reduction of `map` read a copy of each statistic that has the map's own indices. The two
/// can then share a launch, in which every block finds the statistic for itself.
void repeatStatistics(FoldingBuilder &builder, MapOp map, int depth = 2) {
  SmallVector<ReadOp> reads;
  map.walk([&](ReadOp read) {
    if (isStatistic(builder.analysis, read.getArray().getDefiningOp<MapOp>()))
      reads.push_back(read);
  });
  for (ReadOp read : reads) {
    auto statistic = read.getArray().getDefiningOp<MapOp>();
    builder.setInsertionPoint(read);
    builder.setLoc(read.getLoc());
    MapOp copy = buildMap(builder, map.getExtents(), [&](ValueRange) {
      SmallVector<Value> origin(statistic.getIndices().size(), builder.index(0));
      return Cloner(builder, statistic.getIndices(), origin).clone(getElements(statistic));
    });
    // A variance needs its mean.
    if (depth > 1)
      repeatStatistics(builder, copy, depth - 1);
    builder.setInsertionPoint(read);
    Value array = copy.getResult(cast<OpResult>(read.getArray()).getResultNumber());
    read.replaceAllUsesWith(builder.read(array, map.getIndices(), read.getMask()));
  }
}

struct CombinePass : impl::CombinePassBase<CombinePass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      FoldingBuilder builder(&kernel.getBody()->front());
      for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
        if (getBareReduction(map) && !hasProduct(map) && !getVarying(map.getIndices()).empty())
          repeatStatistics(builder, map);
      mergeEqualOps(kernel);
      while (joinOnePair(kernel))
        mergeEqualOps(kernel);
    }
  }
};

} // namespace
} // namespace mlir::isaac
