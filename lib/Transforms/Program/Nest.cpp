// Moves a reduction into those that consume it, so that its results never reach memory.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Grouping.h"
#include "Transforms/Program/JointFolds.h"
#include "dialect/Combiner.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
namespace {

/// The reads of a map, by the op that holds them.
using Scopes = llvm::MapVector<Operation *, SmallVector<ReadOp>>;

/// Empty if the reduction of `map` has to stay where it is.
Scopes getScopes(MapOp map) {
  Scopes scopes;
  if (getReduction(map) && !map->hasAttr(storedAttrName) && !LoopKind::of(map).isNested &&
      llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
    for (Operation *read : map->getUsers())
      scopes[read->getParentOp()].push_back(cast<ReadOp>(read));
  return scopes;
}

bool isRepair(Operation *scope) { return isa<ReduceOp>(scope) && cast<ReduceOp>(scope).getGuard(); }

/// Whether `read` takes each element of its array about once, as `indices` run.
bool readsEachOnce(IndexAnalysis &analysis, ReadOp read, ArrayRef<Value> indices) {
  auto array = read.getArray().getDefiningOp<MapOp>();
  SmallVector<Value> unused(indices);
  bool isPlain = true;
  for (auto [subscript, extent] : llvm::zip(read.getSubscripts(), array.getExtents())) {
    isPlain &= getIndexExtent(subscript) == extent;
    for (Value atom : llvm::to_vector(analysis.getForm(subscript).terms.keys())) {
      if (arith::MulIOp scaled = matchScaledIndex(atom))
        atom = scaled.getLhs();
      if (!llvm::is_contained(unused, atom))
        return false;
      llvm::erase(unused, atom);
    }
  }
  return getVarying(unused).empty() &&
         (isPlain ||
          countPoints(analysis, indices) <= 1.25 * countPoints(analysis, array.getIndices()));
}

/// Whether the product that `read` takes can be left in registers, as an operand of `outer`. One of
/// its sides must be the depth of `outer`. Only 16-bit operands lie in the lanes as results do.
bool canChain(IndexAnalysis &analysis, ReadOp read, const Contraction &outer) {
  std::optional<Contraction> inner = Contraction::match(
      getReduction(read.getArray().getDefiningOp<MapOp>()), /*mayBeVector=*/true);
  auto isHalf = [](const Contraction &contraction) {
    return contraction.isRaised() &&
           contraction.sums[0][0].lhs.getType().getIntOrFloatBitWidth() == 16;
  };
  if (!inner || !isHalf(*inner) || !isHalf(outer) || !llvm::has_single_bit(inner->depth))
    return false;
  SourceSet alongDepth = 0;
  for (auto [dimension, subscript] : llvm::enumerate(read.getSubscripts()))
    alongDepth |= SourceSet(bool(Dependences(outer.getIndices(outer.depth)).get(subscript)))
                  << dimension;
  Dependences onRead(read.getResult());
  bool isLeft = onRead.get(outer.getFactors(/*left=*/true));
  SmallVector<Value> indices =
      outer.getIndices(outer.batch | outer.depth | (isLeft ? outer.rows : outer.columns));
  return isLeft != bool(onRead.get(outer.getFactors(/*left=*/false))) &&
         llvm::is_contained({inner->rows, inner->columns}, alongDepth) &&
         readsEachOnce(analysis, read, indices);
}

/// A repair computes the product by scalar code, which rounds otherwise. So it may not be set
/// directly against what another loop has found of the same product, such as its maximum.
bool comparesWithOtherCopy(ReadOp read, const Scopes &scopes) {
  auto isOfOtherCopy = [&](Value value) {
    auto other = value.getDefiningOp<ReadOp>();
    return other && llvm::any_of(scopes.keys(), [&](Operation *scope) {
             return scope->getParentOp() == other.getArray().getDefiningOp();
           });
  };
  return llvm::any_of(*read->getBlock(), [&](Operation &op) {
    return isa<arith::SubFOp, arith::CmpFOp>(op) && llvm::any_of(op.getOperands(), isOfOtherCopy);
  });
}

/// Whether a copy of the reduction can take the place of `reads`, which are all in one scope.
bool canNest(IndexAnalysis &analysis, ArrayRef<ReadOp> reads, const Scopes &scopes, bool chain) {
  ReadOp first = reads.front();
  auto outer = dyn_cast<ReduceOp>(first->getParentOp());
  auto isLikeFirst = [&](ReadOp read) {
    return read.getMask() == first.getMask() &&
           llvm::equal(read.getSubscripts(), first.getSubscripts());
  };
  if (!outer || !isa<MapOp>(outer->getParentOp()) || !llvm::all_of(reads, isLikeFirst))
    return false;
  if (outer.getGuard())
    return chain && !comparesWithOtherCopy(first, scopes);
  if (std::optional<Contraction> contraction = Contraction::match(outer, /*mayBeVector=*/true))
    return chain && canChain(analysis, first, *contraction);
  return !LoopKind::of(outer->getParentOfType<MapOp>()).isNested &&
         readsEachOnce(analysis, first, getEnclosingIndices(first));
}

/// If `read` picks one element from each row that `loop` walks, the dimension of those rows.
std::optional<size_t> findPicked(ReadOp read, ReadOp loop) {
  auto map = dyn_cast<MapOp>(read->getParentOp());
  auto reduce = cast<ReduceOp>(loop->getParentOp());
  size_t picked =
      llvm::find(loop.getSubscripts(), reduce.getIndices().front()) - loop.getSubscripts().begin();
  if (!map || picked == loop.getSubscripts().size() || reduce.getIndices().size() != 1 ||
      hasProduct(reduce))
    return std::nullopt;
  SmallVector<Value> others = read.getSubscripts(), extents = getArrayExtents(read.getArray());
  others.erase(others.begin() + picked), extents.erase(extents.begin() + picked);
  return llvm::equal(others, map.getIndices()) && llvm::equal(extents, map.getExtents())
             ? std::optional(picked)
             : std::nullopt;
}

/// Makes a reduction of a read that picks an element, such as a loss's `z[m, label[m]]`. In the
/// loop of the row's other reductions it has the very value that they see. Gives its own read.
ReadOp pickByReduction(ReadOp read, size_t picked) {
  FoldingBuilder builder(read);
  auto map = cast<MapOp>(read->getParentOp());
  Value term, never = builder.constant(getIdentities(Combiner::Max, read.getType()).front());
  MapOp picks = buildMap(builder, map.getExtents(), [&](ValueRange indices) {
    auto buildTerm = [&](ValueRange along) {
      SmallVector<Value> at =
          Cloner(builder, map.getIndices(), indices).clone(read.getSubscripts());
      Value isPicked = builder.equal(along.front(), std::exchange(at[picked], along.front()));
      return SmallVector{builder.select(isPicked, term = builder.read(read.getArray(), at), never)};
    };
    return SmallVector<Value>(buildReduce(builder, Combiner::Max,
                                          getArrayExtents(read.getArray())[picked], read.getType(),
                                          buildTerm)
                                  .getResults());
  });
  Value element = builder.read(picks.getResult(0), map.getIndices());
  read.replaceAllUsesWith(builder.select(read.getMask(), element, builder.zero(read.getType())));
  read.erase();
  return term.getDefiningOp<ReadOp>();
}

/// Gives the reductions that walk the results of `map` alike one loop, if it can then move into
/// them.
void joinConsumers(MapOp map, bool chain) {
  IndexAnalysis analysis;
  Scopes scopes = getScopes(map);
  // By the dimensions that are summed over.
  llvm::MapVector<SourceSet, SmallVector<ReadOp>> loops;
  SmallVector<ReadOp> others;
  for (auto &[scope, reads] : scopes) {
    if (!canNest(analysis, reads, scopes, chain)) {
      others.append(reads);
    } else if (!isRepair(scope)) {
      SourceSet summed = 0;
      for (auto [dimension, subscript] : llvm::enumerate(reads.front().getSubscripts()))
        summed |= SourceSet(bool(Dependences(cast<ReduceOp>(scope).getIndices()).get(subscript)))
                  << dimension;
      loops[summed].push_back(reads.front());
    }
  }
  if (loops.empty() || (loops.size() > 1 && (!chain || !others.empty())) || others.size() > 1)
    return;
  if (!others.empty()) {
    SmallVector<ReadOp> &reads = loops.front().second;
    std::optional<size_t> picked = findPicked(others.front(), reads.front());
    // A subscript that another map gives might wait for the loop.
    if (!picked || reads.size() > 1 || others.front().getType().isInteger(1) ||
        llvm::any_of(others.front()->getBlock()->getOps<ReadOp>(), [&](ReadOp read) {
          return read.getArray().getDefiningOp<MapOp>() &&
                 Dependences(read.getResult()).get(others.front().getSubscripts());
        }))
      return;
    if (ReadOp own = pickByReduction(others.front(), *picked))
      reads.push_back(own);
  }
  for (ArrayRef<ReadOp> reads : llvm::make_second_range(loops))
    if (reads.size() > 1)
      (void)joinReaders(reads);
}

void nest(FoldingBuilder &builder, MapOp map, ArrayRef<ReadOp> reads) {
  ReadOp first =
      *llvm::min_element(reads, [](ReadOp a, ReadOp b) { return a->isBeforeInBlock(b); });
  builder.setInsertionPoint(first);
  Cloner cloner(builder, map.getIndices(), first.getSubscripts());
  cloner.keepsInBounds = bool(first.getMask());
  cloner.widensProducts = isRepair(first->getParentOp());
  SmallVector<Value> elements = cloner.clone(getElements(map));
  for (ReadOp read : reads) {
    Value element = elements[cast<OpResult>(read.getArray()).getResultNumber()];
    read.replaceAllUsesWith(
        builder.select(first.getMask(), element, builder.zero(element.getType())));
  }
}

} // namespace

void nestReductions(KernelOp kernel, bool chain) {
  // Joining erases later maps, and may move any.
  DenseSet<Operation *> seen;
  for (bool isDone = false; !std::exchange(isDone, true);)
    for (Operation *op = &kernel.getBody()->front(); op; op = op->getNextNode())
      if (auto map = dyn_cast<MapOp>(op); map && seen.insert(op).second) {
        joinConsumers(map, chain && hasProduct(map));
        isDone = false;
      }
  mergeEqualOps(kernel);

  FoldingBuilder builder(&kernel.getBody()->front());
  for (MapOp map : kernel.getOps<MapOp>()) {
    Scopes scopes = getScopes(map);
    bool chains = chain && hasProduct(map);
    bool isRepeated = llvm::count_if(scopes.keys(), std::not_fn(isRepair)) > 1;
    if (scopes.empty() || (!chains && scopes.size() > 1) ||
        (isRepeated && getReduction(map).getIndices().size() > 1) ||
        !llvm::all_of(llvm::make_second_range(scopes), [&](ArrayRef<ReadOp> reads) {
          return canNest(builder.analysis, reads, scopes, chains);
        }))
      continue;
    map.walk([&](ProductOp product) { product.setRepeated(isRepeated); });
    for (ArrayRef<ReadOp> reads : llvm::make_second_range(scopes))
      nest(builder, map, reads);
  }
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
