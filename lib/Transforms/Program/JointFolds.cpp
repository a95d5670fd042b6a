// The joint map has the indices of the widest. For attention those are (i, d), and the maximum and
// the total are results that don't vary along `d`.

#include "Transforms/Program/JointFolds.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Groups.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

namespace mlir::isaac {
namespace {

bool isSameExtent(Value lhs, Value rhs) {
  return lhs == rhs || (matchInteger(lhs) && matchInteger(lhs) == matchInteger(rhs));
}

class Joiner {
public:
  explicit Joiner(ReadOp anchor) : anchor(anchor), host(anchor->getParentOfType<MapOp>()) {
    siblings[host] = SmallVector<Value>(host.getIndices());
  }

  LogicalResult addReader(ReadOp read);
  LogicalResult run();

private:
  /// Takes what a sibling reads of another from the joint loop.
  struct SiblingCloner : Cloner {
    SiblingCloner(FoldingBuilder &builder, DenseMap<Value, Value> &elements)
        : Cloner(builder), elements(elements) {}
    Value cloneRead(ReadOp read) override {
      Value element = elements.lookup(read.getArray());
      return element ? element : Cloner::cloneRead(read);
    }
    DenseMap<Value, Value> &elements;
  };

  bool hasSameLoop(MapOp map);
  /// The host's indices that these of `map` are. A null stands for anything else.
  SmallVector<Value> translate(MapOp map, ValueRange indices);
  LogicalResult addFinishers();
  bool isCircular();
  SmallVector<Value> buildElements(FoldingBuilder &builder, ValueRange indices);
  void redirect(FoldingBuilder &builder, MapOp sibling, ValueRange arrays);

  ReadOp anchor;
  MapOp host;
  /// For each map, the host's index that each of its own is.
  llvm::MapVector<MapOp, SmallVector<Value>> siblings;
  /// As the kernel has them.
  SmallVector<MapOp> ordered;
};

/// Beside a product, other states must lack some of its indices, and so lie along one of its sides.
bool Joiner::hasSameLoop(MapOp map) {
  ReduceOp own = getReduction(host), other = getReduction(map);
  if (!other || !llvm::equal(own.getExtents(), other.getExtents(), isSameExtent) ||
      map->hasAttr(storedAttrName) || LoopKind::of(map).isNested ||
      !llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
    return false;
  if (!hasProduct(other))
    return !hasProduct(own) || map.getIndices().size() < host.getIndices().size();
  return map.getIndices().size() == host.getIndices().size() &&
         LoopKind::of(map).operandType == LoopKind::of(host).operandType;
}

SmallVector<Value> Joiner::translate(MapOp map, ValueRange indices) {
  return llvm::map_to_vector(indices, [&](Value index) {
    size_t place = llvm::find(map.getIndices(), index) - map.getIndices().begin();
    return place < map.getIndices().size() ? siblings[map][place] : Value();
  });
}

LogicalResult Joiner::addReader(ReadOp read) {
  auto map = read->getParentOfType<MapOp>();
  if (!hasSameLoop(map))
    return failure();
  if (map == host)
    return success();
  SmallVector<Value> at(map.getIndices().size()), unused(host.getIndices());
  for (auto [own, theirs] : llvm::zip(read.getSubscripts(), anchor.getSubscripts())) {
    auto index = dyn_cast<BlockArgument>(own), other = dyn_cast<BlockArgument>(theirs);
    if (!index || !other)
      return failure();
    if (index.getOwner() != &map.getBlock()) {
      if (other.getOwner() == &host.getBlock() || index.getArgNumber() != other.getArgNumber())
        return failure();
    } else if (llvm::is_contained(unused, theirs)) {
      at[index.getArgNumber()] = theirs;
      llvm::erase(unused, theirs);
    } else {
      return failure();
    }
  }
  // The other indices pair up in order.
  for (auto [index, extent] : llvm::zip(at, map.getExtents())) {
    if (!index && !unused.empty()) {
      index = unused.front();
      unused.erase(unused.begin());
    }
    if (!index || !isSameExtent(getIndexExtent(index), extent))
      return failure();
  }
  siblings[map] = at;
  return success();
}

/// Fails if a sibling reads another anywhere but after its loop, at the element at hand.
LogicalResult Joiner::addFinishers() {
  for (size_t next = 0; next < siblings.size(); ++next) {
    MapOp map = siblings.begin()[next].first;
    for (ReadOp read : map.getOps<ReadOp>()) {
      auto source = read.getArray().getDefiningOp<MapOp>();
      SmallVector<Value> at = translate(map, read.getSubscripts());
      if (source && !read.getMask() && !llvm::is_contained(at, Value()) &&
          llvm::equal(llvm::map_range(at, getIndexExtent), source.getExtents(), isSameExtent) &&
          llvm::SmallDenseSet<Value>(at.begin(), at.end()).size() == at.size() &&
          getWeight(getReduction(host)) && hasSameLoop(source) && !hasProduct(source))
        siblings.try_emplace(source, at);
    }
  }
  for (MapOp map : siblings.keys())
    for (Operation *user : map->getUsers()) {
      auto reader = user->getParentOfType<MapOp>();
      auto read = cast<ReadOp>(user);
      if (siblings.contains(reader) &&
          (user->getParentOp() != reader || read.getMask() ||
           translate(reader, read.getSubscripts()) != siblings[map] ||
           Dependences(read.getResult()).get(getReduction(reader).getTerms())))
        return failure();
    }
  return success();
}

/// Whether a sibling needs another by way of some other map.
bool Joiner::isCircular() {
  SetVector<MapOp> slice(ordered.begin(), ordered.end());
  for (size_t next = 0; next < slice.size(); ++next)
    for (Value input : getInputs(slice[next]))
      if (auto map = input.getDefiningOp<MapOp>(); map && !map->isBeforeInBlock(ordered.front())) {
        if (next >= ordered.size() && siblings.contains(map))
          return true;
        slice.insert(map);
      }
  return false;
}

SmallVector<Value> Joiner::buildElements(FoldingBuilder &builder, ValueRange indices) {
  DenseMap<Value, Value> elements;
  std::map<MapOp, SiblingCloner> cloners;
  for (auto &[map, at] : siblings) {
    Cloner &cloner = cloners.try_emplace(map, builder, elements).first->second;
    for (auto [own, index] : llvm::zip(MapOp(map).getIndices(), at))
      cloner.mapping.map(own, indices[cast<BlockArgument>(index).getArgNumber()]);
  }

  // Products come first, which is where a contraction is looked for.
  SmallVector<MapOp> byWidth = ordered;
  llvm::stable_sort(byWidth,
                    [](MapOp a, MapOp b) { return a.getIndices().size() > b.getIndices().size(); });
  SmallVector<Combiner> combiners;
  SmallVector<Type> types;
  for (MapOp map : byWidth) {
    combiners.append(getReduction(map).getCombiners());
    llvm::append_range(types, getReduction(map).getResultTypes());
  }
  auto buildTerms = [&](ValueRange inner) {
    SmallVector<Value> terms;
    for (MapOp map : byWidth) {
      Cloner cloner = cloners.at(map);
      cloner.mapping.map(getReduction(map).getIndices(), inner);
      terms.append(cloner.clone(getReduction(map).getTerms()));
    }
    return terms;
  };
  ValueRange results =
      buildReduce(builder, combiners, getReduction(host).getExtents(), types, buildTerms)
          .getResults();
  for (MapOp map : byWidth) {
    cloners.at(map).mapping.map(getReduction(map).getResults(), results);
    results = results.drop_front(getReduction(map).getNumResults());
  }

  SmallVector<Value> all;
  for (MapOp map : ordered)
    for (auto [array, element] : llvm::zip(map.getResults(), getElements(map)))
      all.push_back(elements[array] = Value(cloners.at(map).clone(element)));
  return all;
}

void Joiner::redirect(FoldingBuilder &builder, MapOp sibling, ValueRange arrays) {
  for (auto [old, array] : llvm::zip(sibling.getResults(), arrays))
    for (Operation *user : llvm::to_vector(old.getUsers())) {
      auto read = cast<ReadOp>(user);
      if (siblings.contains(read->getParentOfType<MapOp>()))
        continue;
      SmallVector<Value> subscripts(host.getIndices().size(), builder.index(0));
      for (auto [index, subscript] : llvm::zip(siblings[sibling], read.getSubscripts()))
        subscripts[cast<BlockArgument>(index).getArgNumber()] = subscript;
      read.getArrayMutable().set(array);
      read.getSubscriptsMutable().assign(subscripts);
    }
}

LogicalResult Joiner::run() {
  if (failed(addFinishers()) || siblings.size() == 1)
    return failure();
  ordered = llvm::to_vector(siblings.keys());
  llvm::sort(ordered, [](MapOp a, MapOp b) { return a->isBeforeInBlock(b); });
  if (isCircular())
    return failure();

  FoldingBuilder builder(ordered.back());
  builder.setLoc(host.getLoc());
  MapOp joint = buildMap(builder, host.getExtents(),
                         [&](ValueRange indices) { return buildElements(builder, indices); });
  ReduceOp reduce = getReduction(joint);
  std::optional<Contraction> contraction = Contraction::match(reduce, /*mayBeVector=*/true);
  size_t products = 0;
  for (MapOp map : ordered)
    products += hasProduct(map) ? getReduction(map).getNumResults() : 0;
  if (llvm::range_size(reduce.getOps<WeightOp>()) > 1 ||
      (products && (!contraction || contraction->sums.size() != products))) {
    joint.erase();
    return failure();
  }

  ValueRange arrays = joint.getResults();
  for (MapOp map : ordered) {
    redirect(builder, map, arrays);
    arrays = arrays.drop_front(map.getNumResults());
  }
  for (MapOp map : llvm::reverse(ordered))
    map.erase();
  if (llvm::any_of(joint->getUsers(), [&](Operation *user) {
        return joint->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(joint);
      }))
    sortTopologically(joint->getBlock());
  return success();
}

ReadOp findWidest(ArrayRef<ReadOp> reads) {
  return *std::ranges::max_element(reads, {}, [](ReadOp read) {
    auto map = read->getParentOfType<MapOp>();
    return std::pair(map.getIndices().size(), hasProduct(map));
  });
}

} // namespace

LogicalResult joinReaders(ArrayRef<ReadOp> reads) {
  Joiner joiner(findWidest(reads));
  for (ReadOp read : reads)
    if (failed(joiner.addReader(read)))
      return failure();
  return joiner.run();
}

void joinWeighedFolds(KernelOp kernel) {
  // Each sum reads its maximum after its loop, which no other reduction's map does.
  llvm::MapVector<Value, SmallVector<ReadOp>> families;
  for (MapOp map : kernel.getOps<MapOp>()) {
    ReduceOp reduce = getReduction(map);
    if (!reduce || !getWeight(reduce) || findTop(getWeight(reduce)))
      continue;
    auto reads = map.getOps<ReadOp>();
    auto top = llvm::find_if(reads, [](ReadOp read) {
      auto source = read.getArray().getDefiningOp<MapOp>();
      return source && getReduction(source) &&
             getReduction(source).getCombiners() == SmallVector{Combiner::Max};
    });
    if (top != reads.end())
      families[(*top).getArray()].push_back(*top);
  }
  for (ArrayRef<ReadOp> reads : llvm::make_second_range(families)) {
    // One that can't join still has a maximum of its own.
    ReadOp widest = findWidest(reads);
    Joiner joiner(widest);
    if (failed(joiner.addReader(widest)))
      continue;
    for (ReadOp read : reads)
      (void)joiner.addReader(read);
    (void)joiner.run();
  }
  if (!families.empty())
    mergeEqualOps(kernel);
}

} // namespace mlir::isaac
