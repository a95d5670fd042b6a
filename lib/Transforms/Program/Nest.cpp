// Moves a reduction into the one that consumes it, so that its results never reach memory.

#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Program/Groups.h"

namespace mlir::isaac {
namespace {

/// Whether `read` takes each element of its array about once, as `indices` run.
bool readsEachOnce(IndexAnalysis &analysis, ReadOp read, ArrayRef<Value> indices) {
  auto array = read.getArray().getDefiningOp<MapOp>();
  SmallVector<Value> unused(indices);
  bool isPlain = true;
  for (auto [subscript, extent] : llvm::zip(read.getSubscripts(), array.getExtents())) {
    isPlain &= getIndexExtent(subscript) == extent;
    for (Value atom : llvm::to_vector(analysis.getForm(subscript).terms.keys())) {
      if (!llvm::is_contained(unused, atom))
        return false;
      llvm::erase(unused, atom);
    }
  }
  return getVarying(unused).empty() &&
         (isPlain ||
          countPoints(analysis, indices) <= 1.25 * countPoints(analysis, array.getIndices()));
}

/// Whether it is one product of 16-bit factors, over one index.
bool isSimple(const Contraction &contraction) {
  return contraction.isOneProduct() &&
         contraction.sums[0][0].lhs.getType().getIntOrFloatBitWidth() == 16 &&
         llvm::has_single_bit(contraction.depth);
}

/// Whether the product that `read` takes can be left in registers, as an operand of `outer`. One of
/// its sides must be the depth of `outer`.
bool canChain(IndexAnalysis &analysis, ReadOp read, const Contraction &outer) {
  std::optional<Contraction> inner =
      Contraction::match(getReduction(read.getArray().getDefiningOp<MapOp>()));
  if (!inner || !isSimple(*inner) || !isSimple(outer))
    return false;
  SourceSet alongDepth = 0;
  for (auto [dimension, subscript] : llvm::enumerate(read.getSubscripts()))
    alongDepth |= SourceSet(subscript == outer.indices.back()) << dimension;
  Dependences onRead(read.getResult());
  bool isLeft = onRead.get(outer.sums[0][0].lhs);
  SmallVector<Value> indices =
      outer.getIndices(outer.batch | outer.depth | (isLeft ? outer.rows : outer.columns));
  return isLeft != bool(onRead.get(outer.sums[0][0].rhs)) &&
         llvm::is_contained({inner->rows, inner->columns}, alongDepth) &&
         readsEachOnce(analysis, read, indices);
}

/// Whether a copy of the reduction can take the place of `reads`, which are all in one scope.
bool canNest(IndexAnalysis &analysis, ArrayRef<ReadOp> reads, bool chain) {
  ReadOp first = reads.front();
  auto outer = dyn_cast<ReduceOp>(first->getParentOp());
  auto isLikeFirst = [&](ReadOp read) {
    return read.getMask() == first.getMask() &&
           llvm::equal(read.getSubscripts(), first.getSubscripts());
  };
  if (!outer || !isa<MapOp>(outer->getParentOp()) || !llvm::all_of(reads, isLikeFirst) ||
      LoopKind::of(outer->getParentOfType<MapOp>()).isNested)
    return false;
  if (outer.getGuard())
    return chain;
  if (std::optional<Contraction> contraction = Contraction::match(outer))
    return chain && canChain(analysis, first, *contraction);
  return readsEachOnce(analysis, first, getEnclosingIndices(first));
}

void nest(FoldingBuilder &builder, MapOp map, ArrayRef<ReadOp> reads) {
  ReadOp first =
      *llvm::min_element(reads, [](ReadOp a, ReadOp b) { return a->isBeforeInBlock(b); });
  builder.setInsertionPoint(first);
  Cloner cloner(builder, map.getIndices(), first.getSubscripts());
  cloner.keepsInBounds = bool(first.getMask());
  cloner.widensProducts = bool(cast<ReduceOp>(first->getParentOp()).getGuard());
  SmallVector<Value> elements = cloner.clone(getElements(map));
  for (ReadOp read : reads) {
    Value element = elements[cast<OpResult>(read.getArray()).getResultNumber()];
    read.replaceAllUsesWith(
        builder.select(first.getMask(), element, builder.zero(element.getType())));
  }
}

} // namespace

void nestReductions(KernelOp kernel, bool chain) {
  FoldingBuilder builder(&kernel.getBody()->front());
  for (MapOp map : kernel.getOps<MapOp>()) {
    if (!getReduction(map) || map->hasAttr(storedAttrName) || LoopKind::of(map).isNested ||
        !llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
      continue;
    llvm::MapVector<Operation *, SmallVector<ReadOp>> byScope;
    for (Operation *read : map->getUsers())
      byScope[read->getParentOp()].push_back(cast<ReadOp>(read));
    bool chains = chain && hasProduct(map);
    auto scopes = llvm::make_second_range(byScope);
    if ((chains || byScope.size() == 1) && llvm::all_of(scopes, [&](ArrayRef<ReadOp> reads) {
          return canNest(builder.analysis, reads, chains);
        }))
      for (ArrayRef<ReadOp> reads : scopes)
        nest(builder, map, reads);
  }
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
