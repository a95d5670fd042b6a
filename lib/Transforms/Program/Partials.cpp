#include "Transforms/Program/Partials.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "dialect/PartialOps.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

namespace mlir::isaac {

SmallVector<Value> Partial::getKept(ValueRange values) const {
  SmallVector<Value> kept;
  for (auto [dimension, value] : llvm::enumerate(values))
    if (!(combined >> dimension & 1))
      kept.push_back(value);
  return kept;
}

namespace {

/// A reduction, and a map with a point for each of its terms.
struct Rider {
  ReduceOp reduce;
  MapOp host;
  /// Those of the reduction and of its map, in the order of the host's.
  SmallVector<Value> indices;

  SmallVector<Value> getExtents() const { return llvm::map_to_vector(indices, getIndexExtent); }
  SourceSet getCombined() const {
    return Dependences(indices).get(ValueRange(ReduceOp(reduce).getIndices()));
  }
  bool canShareParts(const Rider &other) const {
    return host == other.host && getExtents() == other.getExtents() &&
           getCombined() == other.getCombined() && !getWeight(reduce) && !getWeight(other.reduce);
  }
};

/// The `indices` in the order in which `read` uses them, if it uses all.
std::optional<SmallVector<Value>> orderBy(ReadOp read, ArrayRef<Value> indices) {
  Dependences dependences(indices);
  SetVector<Value, SmallVector<Value>> ordered;
  for (Value subscript : read.getSubscripts())
    for (int64_t number : getMembers(dependences.get(subscript)))
      ordered.insert(indices[number]);
  if (read.getMask() || ordered.size() != indices.size())
    return std::nullopt;
  return ordered.takeVector();
}

/// Whether `reduce` gives just the maximum and the sum of its weights, as for a softmax.
bool isSumOfWeights(ReduceOp reduce) {
  WeightOp weight = getWeight(reduce);
  std::optional<unsigned> top = findTop(weight);
  return top && reduce.getNumResults() == 2 && reduce.getTerms()[1 - *top] == weight &&
         weight.getType().isF32();
}

class RiderFinder {
public:
  explicit RiderFinder(KernelOp kernel) {
    for (MapOp map : kernel.getOps<MapOp>()) {
      // One that waits for another's result comes too late for its host.
      if (llvm::any_of(riders,
                       [&](Rider &rider) { return needs(map, rider.reduce->getParentOp()); }))
        continue;
      if (std::optional<Rider> rider = match(map))
        riders.push_back(*rider);
    }
  }

  SmallVector<Rider> riders;

private:
  std::optional<Rider> match(MapOp map) {
    ReduceOp reduce = getReduction(map);
    if (!reduce || hasProduct(reduce) || (getWeight(reduce) && !isSumOfWeights(reduce)) ||
        getPrimitive(map) || map->hasAttr(storedAttrName) ||
        !llvm::hasSingleElement(map.getOps<IndexScope>()) || !reduce.getOps<IndexScope>().empty() ||
        countPoints(analysis, map.getIndices()) < 1 ||
        countPoints(analysis, reduce.getIndices()) < leastRidingTerms ||
        llvm::any_of(reduce.getResultTypes(), [](Type type) { return type.isInteger(1); }))
      return std::nullopt;
    SmallVector<Value> indices = getVarying(getEnclosingIndices(&reduce.getBlock().back()));
    SmallVector<Rider> found;
    for (ReadOp read : reduce.getOps<ReadOp>()) {
      std::optional<SmallVector<Value>> ordered = orderBy(read, indices);
      if (!ordered)
        continue;
      if (auto source = read.getArray().getDefiningOp<MapOp>()) {
        if (!getPrimitive(source) && !source->hasAttr(storedAttrName))
          return Rider{reduce, source, *ordered};
      } else if (!isRow(reduce, read)) {
        for (Operation *user : read.getArray().getUsers())
          if (std::optional<Rider> rider = matchSibling(reduce, read, dyn_cast<ReadOp>(user)))
            found.push_back(*rider);
      }
    }
    // The order of a value's users is no part of the program.
    auto *first = llvm::min_element(
        found, [](Rider &a, Rider &b) { return a.host->isBeforeInBlock(b.host); });
    return first == found.end() ? std::nullopt : std::optional(*first);
  }

  bool isRow(ReduceOp reduce, ReadOp read) {
    LinearForm address = Access::of(read)->estimateAddress(analysis);
    return countPoints(analysis, reduce.getIndices()) <= longestWholeRow &&
           llvm::any_of(reduce.getIndices(),
                        [&](Value index) { return address.terms.lookup(index) == 1; });
  }

  /// The host is the map of `theirs`, if that is elementwise and reads what `own` does.
  std::optional<Rider> matchSibling(ReduceOp reduce, ReadOp own, ReadOp theirs) {
    auto host = theirs ? dyn_cast<MapOp>(theirs->getParentOp()) : nullptr;
    if (!host || !host.getOps<IndexScope>().empty() || needs(host, reduce->getParentOp()))
      return std::nullopt;
    SetVector<Value, SmallVector<Value>> indices;
    for (Value index : getVarying(host.getIndices())) {
      auto place = llvm::find(theirs.getSubscripts(), index);
      Value same = place == theirs.getSubscripts().end()
                       ? Value()
                       : own.getSubscripts()[place - theirs.getSubscripts().begin()];
      if (!same || getIndexExtent(same) != getIndexExtent(index) || !indices.insert(same))
        return std::nullopt;
    }
    if (indices.size() != getVarying(getEnclosingIndices(own)).size())
      return std::nullopt;
    return Rider{reduce, host, indices.takeVector()};
  }

  IndexAnalysis analysis;
};

/// A product's tile has about a hundred rows, and an ordinary launch a few hundred blocks at once.
Value buildParts(FoldingBuilder &builder, Rider &rider) {
  constexpr double tileRows = 128, blocks = 512, mostSplit = 16, typicalTerms = 1 << 20;
  double terms = countPoints(builder.analysis, rider.reduce.getIndices());
  double usual =
      std::ceil(std::min(terms, typicalTerms) / (hasProduct(rider.host) ? tileRows : 32));
  return PartsOp::create(builder, int64_t(hasProduct(rider.host) ? usual : std::min(usual, blocks)),
                         int64_t(std::min(mostSplit * terms, double(int64_t(1) << 40))));
}

/// The `riders` can share their parts.
void separate(FoldingBuilder &builder, MutableArrayRef<Rider> riders, Partials &partials) {
  Rider &first = riders.front();
  builder.setLoc(first.reduce.getLoc());
  builder.setInsertionPoint(first.reduce->getParentOp());
  Partial partial{.combined = first.getCombined(), .parts = buildParts(builder, first)};
  WeightOp weight = getWeight(first.reduce);
  MapOp terms =
      buildMap(builder, first.getExtents(), [&](ValueRange indices) -> SmallVector<Value> {
        SmallVector<Value> all;
        for (Rider &rider : riders) {
          Cloner cloner(builder, rider.indices, indices);
          for (Value index : getEnclosingIndices(&rider.reduce.getBlock().back()))
            if (!cloner.mapping.contains(index))
              cloner.mapping.map(index, builder.index(0));
          if (weight) {
            partial.combiners = {Combiner::Max, Combiner::Sum}, partial.rate = weight.getRateAttr();
            return {cloner.clone(weight.getExponent()), builder.number(weight.getType(), 1)};
          }
          all.append(cloner.clone(rider.reduce.getTerms()));
          partial.combiners.append(rider.reduce.getCombiners());
        }
        return all;
      });
  terms->setDiscardableAttr(storedAttrName, builder.getUnitAttr());
  terms->setDiscardableAttr(termsAttrName, builder.getIndexAttr(partials.size()));

  MapOp totals = buildMap(builder, partial.getKept(first.getExtents()), [&](ValueRange kept) {
    auto readPart = [&](ValueRange part) {
      SmallVector<Value> subscripts;
      for (size_t dimension = 0, next = 0; dimension < first.indices.size(); ++dimension)
        subscripts.push_back(partial.combined >> dimension & 1 ? part[0] : kept[next++]);
      SmallVector<Value> own = readAll(builder, terms, subscripts);
      if (weight)
        own[1] = builder.make<arith::MulFOp>(own[1], builder.remake(weight, own[0]));
      return own;
    };
    return SmallVector<Value>(buildReduce(builder, partial.combiners, partial.parts,
                                          getElements(terms).getTypes(), readPart)
                                  .getResults());
  });
  size_t next = 0;
  for (Rider &rider : riders) {
    builder.setInsertionPoint(rider.reduce);
    SmallVector<Value> results = rider.reduce.getResults();
    if (weight)
      std::swap(results[0], results[*findTop(weight)]);
    for (Value result : results)
      result.replaceAllUsesWith(
          builder.read(totals.getResult(next++), partial.getKept(rider.indices)));
  }
  partials[terms] = partial;
}

} // namespace

bool hasRiders(KernelOp kernel) { return !RiderFinder(kernel).riders.empty(); }

Partials separatePartials(KernelOp kernel) {
  SmallVector<SmallVector<Rider>> families;
  for (Rider &rider : RiderFinder(kernel).riders) {
    auto *family =
        llvm::find_if(families, [&](auto &known) { return known[0].canShareParts(rider); });
    (family == families.end() ? families.emplace_back() : *family).push_back(rider);
  }
  Partials partials;
  FoldingBuilder builder(&kernel.getBody()->front());
  for (MutableArrayRef<Rider> family : families)
    separate(builder, family, partials);
  sortTopologically(kernel.getBody(), kernel.getBody()->without_terminator());
  eraseDeadOps(kernel);
  return partials;
}

} // namespace mlir::isaac
