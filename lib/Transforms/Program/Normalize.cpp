#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Indexed/Primitives.h"
#include "Transforms/Passes.h"
#include "Transforms/Program/Chains.h"
#include "Transforms/Program/Filters.h"
#include "Transforms/Program/Indices.h"
#include "Transforms/Program/Phases.h"
#include "Transforms/Program/StridedTaps.h"
#include "Transforms/Program/WideSubscripts.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_NORMALIZE
#include "Transforms/Passes.h.inc"

namespace {

/// Each read of a map copies it, so a limit keeps chains of stencils from growing exponentially.
constexpr size_t maxInlinedOps = 256;

struct Normalizer {
  explicit Normalizer(KernelOp kernel) : builder(&kernel.getBody()->front()) {}

  void rebuild(MapOp map, ReturnOp outputs);
  /// The map that computes `reduce`, over its `freeIndices`.
  MapOp extract(ReduceOp reduce, ValueRange freeIndices);

  FoldingBuilder builder;
  DenseMap<Operation *, MapOp> extracted;
  DenseSet<Operation *> inlinable;
};

/// Copies a statement, inlining the maps that it reads and extracting its reductions.
class StatementCloner : public Cloner {
public:
  /// `kept` is the reduction whose own map is being built.
  StatementCloner(Normalizer &normalizer, ValueRange from, ValueRange to, ReduceOp kept = {})
      : Cloner(normalizer.builder, from, to), normalizer(normalizer), kept(kept) {}

private:
  Value cloneRead(ReadOp read) override {
    auto map = read.getArray().getDefiningOp<MapOp>();
    if (!normalizer.inlinable.contains(map))
      return Cloner::cloneRead(read);
    Cloner inliner(builder, map.getIndices(), clone(read.getSubscripts()));
    inliner.mask = cloneMask(read);
    Value element =
        inliner.clone(getElements(map)[cast<OpResult>(read.getArray()).getResultNumber()]);
    return builder.select(inliner.mask, element, builder.zero(element.getType()));
  }

  SmallVector<Value> cloneReduce(ReduceOp reduce) override {
    if (reduce == kept || reduce.getGuard())
      return Cloner::cloneReduce(reduce);
    SmallVector<Value> indices = getEnclosingIndices(reduce);
    Dependences dependences(indices);
    SourceSet used = dependences.get(reduce.getResults());
    SmallVector<Value> freeIndices;
    for (auto [number, index] : llvm::enumerate(indices))
      if (number >= Dependences::maxSources || (used >> number & 1))
        freeIndices.push_back(index);
    return readAll(builder, normalizer.extract(reduce, freeIndices), clone(freeIndices));
  }

  Normalizer &normalizer;
  ReduceOp kept;
};

MapOp Normalizer::extract(ReduceOp reduce, ValueRange freeIndices) {
  if (MapOp known = extracted.lookup(reduce))
    return known;
  MapOp map =
      buildMap(builder, llvm::map_to_vector(freeIndices, getIndexExtent), [&](auto indices) {
        return StatementCloner(*this, freeIndices, indices, reduce).clone(reduce.getResults());
      });
  return extracted[reduce] = map;
}

/// Whether `map` reads a buffer that it is itself assigned to, or that a scatter updates before
/// `map` is read. A copy of it elsewhere would then need the buffer's old values kept.
bool readsOverwritten(MapOp map, ReturnOp outputs) {
  for (auto [value, buffer] : llvm::zip(outputs.getValues(), outputs.getBuffers())) {
    Operation *writer = value.getDefiningOp();
    auto isLater = [&](Operation *user) {
      return user != outputs &&
             writer->isBeforeInBlock(writer->getBlock()->findAncestorOpInBlock(*user));
    };
    if (writer == map || (getPrimitive(writer) && llvm::any_of(map->getUsers(), isLater)))
      for (ReadOp read : map.getOps<ReadOp>())
        if (read.getArray() == buffer)
          return true;
  }
  return false;
}

/// Whether a reduction walks the elements of `map`, or of a formula of it that is no output.
bool isReduced(MapOp map, ReturnOp outputs) {
  constexpr size_t mostSearched = 32;
  SetVector<Operation *> slice;
  slice.insert(map);
  for (size_t next = 0; next < std::min(slice.size(), mostSearched); ++next) {
    if (next > 0 && llvm::is_contained(slice[next]->getUsers(), outputs))
      continue;
    for (Operation *user : slice[next]->getUsers()) {
      if (auto reduce = dyn_cast<ReduceOp>(user->getParentOp())) {
        if (Dependences(reduce.getIndices()).get(user->getOperands()))
          return true;
      } else if (auto reader = dyn_cast<MapOp>(user->getParentOp());
                 reader && llvm::equal(reader.getExtents(), map.getExtents())) {
        slice.insert(reader);
      }
    }
  }
  return false;
}

/// Whether `map` is an output that a reduction's launch writes, and that another reduction had
/// better read. Its formula would need the first one's wide results in memory too.
bool isReducedEpilogue(MapOp map, ReturnOp outputs) {
  auto isOfReduction = [&](ReadOp read) {
    auto source = read.getArray().getDefiningOp<MapOp>();
    Dependences dependences(map.getIndices());
    return source && getReduction(source) &&
           dependences.get(read.getSubscripts()) == dependences.get(getVarying(map.getIndices()));
  };
  return llvm::is_contained(map->getUsers(), outputs) &&
         llvm::any_of(map.getOps<ReadOp>(), isOfReduction) && isReduced(map, outputs);
}

void Normalizer::rebuild(MapOp map, ReturnOp outputs) {
  builder.setInsertionPoint(map);
  builder.setLoc(map.getLoc());
  MapOp rebuilt = buildMap(builder, map.getExtents(), [&](ValueRange indices) {
    return StatementCloner(*this, map.getIndices(), indices).clone(getElements(map));
  });
  map.replaceAllUsesWith(rebuilt);
  if (rebuilt.getBlock().getOperations().size() <= maxInlinedOps && !getPrimitive(rebuilt) &&
      !readsOverwritten(rebuilt, outputs) && !isReducedEpilogue(rebuilt, outputs))
    inlinable.insert(rebuilt);
}

/// An index with one value would hide which indices a value really depends on.
void dropUnitIndices(KernelOp kernel) {
  OpBuilder builder = OpBuilder::atBlockBegin(kernel.getBody());
  Value zero = arith::ConstantIntOp::create(builder, kernel.getLoc(), 0, 64);
  kernel.walk([&](IndexScope scope) {
    llvm::BitVector isUnit;
    for (auto [index, extent] : llvm::zip(scope.getIndices(), scope.getExtents())) {
      isUnit.push_back(matchInteger(extent) == 1);
      if (isUnit.back())
        index.replaceAllUsesWith(zero);
    }
    auto reduce = dyn_cast<ReduceOp>(scope.getOperation());
    if (!reduce)
      return;
    if (isUnit.all() && reduce.getOps<WeightOp>().empty()) {
      reduce.replaceAllUsesWith(reduce.getTerms());
      reduce.getBlock().back().erase();
      reduce->getBlock()->getOperations().splice(reduce->getIterator(),
                                                 reduce.getBlock().getOperations());
      reduce.erase();
      return;
    }
    for (int number = isUnit.find_last(); number >= 0; number = isUnit.find_prev(number))
      reduce.getExtentsMutable().erase(number);
    reduce.getBlock().eraseArguments(isUnit);
  });
}

void rebuildMaps(KernelOp kernel) {
  auto outputs = cast<ReturnOp>(kernel.getBody()->back());
  Normalizer normalizer(kernel);
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
    normalizer.rebuild(map, outputs);
  eraseDeadOps(kernel);
  mergeEqualOps(kernel);
}

struct NormalizePass : impl::NormalizeBase<NormalizePass> {
  using NormalizeBase::NormalizeBase;

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      // Once it is fused, it has launches in the place of its maps.
      if (kernel.getOps<MapOp>().empty())
        continue;
      exposeIndexing(kernel);
      dropUnitIndices(kernel);
      respellShiftsAndMasks(kernel);
      reverseTaps(kernel);
      rebuildMaps(kernel);
      auto restate = [&](function_ref<bool(KernelOp)> change) {
        bool changed = change(kernel);
        if (changed)
          rebuildMaps(kernel);
        return changed;
      };
      restate(exposeFilters);
      restate(separateSums);
      restate(unrollShortSums);
      if (factor) {
        restate(orderChains);
        if (restate(skipZeroFactors))
          restate(exposeFilters);
      }
      splitPhases(kernel, sharesWindow);
      splitGroupedIndices(kernel);
      clampWideSubscripts(kernel);
      mergeEqualOps(kernel);
    }
  }
};

} // namespace
} // namespace mlir::isaac
