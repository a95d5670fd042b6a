#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Passes.h"
#include "Transforms/Program/JointFolds.h"
#include "Transforms/Program/Products.h"
#include "dialect/Combiner.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_REWRITE
#include "Transforms/Passes.h.inc"

namespace {

constexpr int64_t maxParts = 1 << 16;

/// By one choice, which can become the mask of a read.
Value zeroUnless(FoldingBuilder &builder, Value condition, Value factor) {
  auto choice = factor.getDefiningOp<arith::SelectOp>();
  if (choice && isZero(choice.getFalseValue()))
    condition = builder.conjoin(condition, choice.getCondition()), factor = choice.getTrueValue();
  return builder.select(condition, factor, builder.zero(factor.getType()));
}

/// The terms of `reduce`, or ones that change nothing unless they are `inside`.
SmallVector<Value> cloneMaskedTerms(FoldingBuilder &builder, Cloner &cloner, ReduceOp reduce,
                                    Value inside) {
  Value exponent;
  // TMA checks the bounds of a read, but no other mask. A length that took one would also differ
  // from term to term.
  cloner.keepsInBounds = inside && hasProduct(reduce);
  cloner.mask = hasProduct(reduce) ? Value() : inside;
  if (WeightOp weight = getWeight(reduce)) {
    exponent = weight.getExponent();
    Value mask = getMask(weight), kept = mask ? exponent.getDefiningOp()->getOperand(1) : exponent;
    cloner.mapping.map(exponent, builder.select(builder.conjoin(inside, cloner.clone(mask)),
                                                cloner.clone(kept),
                                                builder.number(kept.getType(), -INFINITY)));
  }
  for (ProductOp product : reduce.getOps<ProductOp>()) {
    SmallVector<Value> operands = cloner.clone(product.getOperands());
    for (Value &factor : MutableArrayRef(operands).take_front(2))
      factor = zeroUnless(builder, inside, factor);
    cloner.mapping.map(product.getResult(), builder.remake(product, operands));
  }
  std::optional<Contraction> products =
      hasProduct(reduce) ? Contraction::match(reduce, /*mayBeVector=*/true) : std::nullopt;
  SmallVector<Value> terms = cloner.clone(reduce.getTerms());
  for (auto [number, term, identity] :
       llvm::enumerate(terms, getIdentities(reduce.getCombiners(), reduce.getResultTypes())))
    if ((!products || number >= products->sums.size()) && reduce.getTerms()[number] != exponent)
      term = builder.select(inside, term, builder.constant(identity));
  return terms;
}

/// The terms by which the `partials` of `reduce` meet: those of one `part`, with its sums weighed
/// by its maximum.
SmallVector<Value> readPart(FoldingBuilder &builder, ReduceOp reduce, MapOp partials, Value part) {
  SmallVector<Value> terms;
  for (Value array : partials.getResults()) {
    SmallVector<Value> subscripts{part};
    for (Value index : reduce->getParentOfType<MapOp>().getIndices())
      subscripts.push_back(getUsedDimensions(array) >> subscripts.size() & 1 ? index
                                                                             : builder.index(0));
    terms.push_back(builder.read(array, subscripts));
  }
  if (WeightOp weight = getWeight(reduce)) {
    Value scale = builder.remake(weight, terms[*findTop(weight)]);
    Dependences onWeight(weight.getResult());
    for (auto [term, old] : llvm::zip(terms, reduce.getTerms()))
      term = onWeight.get(old) ? builder.make<arith::MulFOp>(term, scale) : term;
  }
  return terms;
}

/// Where pieces of `cut` would be shallower than an instruction, moves it to another of the
/// `extents` that some number a little below `parts` divides, and gives that number.
std::optional<int64_t> findEvenCut(MutableArrayRef<Value> extents, Value *&cut, int64_t parts) {
  constexpr int64_t leastDepth = 16;
  if (matchInteger(*cut).value_or(INT64_MAX) / parts >= leastDepth)
    return std::nullopt;
  for (int64_t count = parts; 2 * count > parts; --count)
    for (Value &extent : extents)
      if (&extent != cut && matchInteger(extent).value_or(1) % count == 0)
        return cut = &extent, count;
  return std::nullopt;
}

/// Cuts the longest index of `map`'s reduction into about `parts` pieces.
void cutReduction(FoldingBuilder &builder, MapOp map, int64_t parts, bool cutsEvenly) {
  ReduceOp reduce = getReduction(map);
  builder.setInsertionPoint(reduce);
  auto longest = [&](Value extent) { return builder.analysis.getRange(extent).max; };
  SmallVector<Value> extents = reduce.getExtents();
  // The outermost index that is long enough leaves the contiguous ones whole.
  Value *cut = llvm::find_if(extents, [&](Value extent) { return longest(extent) >= 8 * parts; });
  if (cut == extents.end())
    cut = llvm::max_element(extents, [&](Value a, Value b) { return longest(a) < longest(b); });
  if (std::optional<int64_t> even = cutsEvenly ? findEvenCut(extents, cut, parts) : std::nullopt)
    parts = *even;
  Value whole = *cut;
  // Pieces that are a multiple of a power of two keep accesses aligned and tiles full.
  uint64_t length = std::max<int64_t>(longest(whole) / parts, 1);
  auto multiple =
      int64_t(cutsEvenly && matchInteger(whole) == int64_t(length) * parts ? 1
              : hasProduct(reduce) ? std::min<uint64_t>(std::bit_floor(length), 128)
                                   : std::bit_floor(std::clamp<uint64_t>(length / 8, 1, 4096)));
  *cut = builder.mul(builder.ceilDiv(whole, parts * multiple), multiple);
  std::optional<int64_t> piece = matchInteger(*cut);
  Value count = piece ? builder.ceilDiv(whole, *piece) : builder.index(parts);

  SmallVector<Value> outer{count};
  llvm::append_range(outer, map.getExtents());
  MapOp partials = buildMap(builder, outer, [&](ValueRange indices) -> SmallVector<Value> {
    auto buildTerms = [&](ValueRange inner) {
      Cloner cloner(builder, map.getIndices(), indices.drop_front());
      cloner.mapping.map(reduce.getIndices(), inner);
      size_t number = cut - extents.begin();
      Value index = builder.add(builder.mul(indices.front(), *cut), inner[number]);
      cloner.mapping.map(reduce.getIndices()[number], index);
      return cloneMaskedTerms(builder, cloner, reduce,
                              builder.conjoin(builder.less(index, whole), {}));
    };
    return buildReduce(builder, reduce.getCombiners(), extents, reduce.getResultTypes(), buildTerms)
        .getResults();
  });
  partials->setDiscardableAttr(storedAttrName, builder.getUnitAttr());

  auto readPartials = [&](ValueRange part) { return readPart(builder, reduce, partials, part[0]); };
  reduce.replaceAllUsesWith(
      buildReduce(builder, reduce.getCombiners(), count, reduce.getResultTypes(), readPartials));
}

/// Gives the readers of `map`, which are all its users, one whose dimensions are in this `order`.
MapOp permuteMap(FoldingBuilder &builder, MapOp map, ArrayRef<size_t> order) {
  auto permute = [&](ValueRange values) {
    return llvm::map_to_vector(order, [&](size_t dimension) { return values[dimension]; });
  };
  builder.setInsertionPoint(map);
  MapOp permuted = buildMap(builder, permute(map.getExtents()), [&](ValueRange indices) {
    return Cloner(builder, permute(map.getIndices()), indices).clone(getElements(map));
  });
  for (auto [old, array] : llvm::zip(map.getResults(), permuted.getResults()))
    for (Operation *user : llvm::to_vector(old.getUsers())) {
      auto read = cast<ReadOp>(user);
      builder.setInsertionPoint(read);
      read.replaceAllUsesWith(builder.read(array, permute(read.getSubscripts()), read.getMask()));
    }
  return permuted;
}

/// The taps of a tile are then the same rows of channels, at other places in one patch.
void moveChannelLast(FoldingBuilder &builder, MapOp map) {
  Value channel = findWindowChannel(map);
  if (!channel || !llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
    return;
  auto order = llvm::to_vector(llvm::seq(map.getIndices().size()));
  std::ranges::stable_partition(order, [&](size_t at) { return map.getIndices()[at] != channel; });
  permuteMap(builder, map, order);
}

/// A block makes one matrix of a batch. If the results interleave the matrices, it would write
/// single elements, so they go to memory with the batch first and another launch transposes them.
void storeBatchFirst(FoldingBuilder &builder, MapOp map) {
  std::optional<Contraction> contraction = Contraction::match(getReduction(map));
  size_t rank = map.getIndices().size();
  if (!contraction || !contraction->isRaised() || getWeight(contraction->reduce) ||
      ((contraction->rows | contraction->columns) >> (rank - 1) & 1) ||
      !llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
    return;
  auto order = llvm::to_vector(llvm::seq(rank));
  std::rotate(order.begin(), order.end() - 1, order.end());
  permuteMap(builder, map, order)->setDiscardableAttr(storedAttrName, builder.getUnitAttr());
}

struct RewritePass : impl::RewriteBase<RewritePass> {
  using RewriteBase::RewriteBase;

  /// Gives `rewrite` each reduction's map in turn, and a builder that has seen no erased op.
  static void forEachReduction(KernelOp kernel,
                               function_ref<void(FoldingBuilder &, MapOp)> rewrite) {
    FoldingBuilder builder(&kernel.getBody()->front());
    for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>())) {
      builder.setLoc(map.getLoc());
      if (getReduction(map))
        rewrite(builder, map);
    }
    eraseDeadOps(kernel);
  }

  void runOnOperation() override {
    if (llvm::any_of(parts, [](int64_t count) { return count < 1 || count > maxParts; })) {
      getOperation().emitError("a reduction has 1 to ") << maxParts << " parts";
      return signalPassFailure();
    }
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (band)
        forEachReduction(kernel, [](FoldingBuilder &builder, MapOp map) {
          if (!getWeight(getReduction(map)))
            spreadFilter(builder, getReduction(map));
        });
      if (splitF32)
        forEachReduction(kernel, [](FoldingBuilder &builder, MapOp map) {
          if (std::optional<SumOfProducts> sum = SumOfProducts::match(getReduction(map)))
            splitF32Products(builder, *sum);
        });
      if (foldsTaps)
        forEachReduction(kernel, [](FoldingBuilder &builder, MapOp map) {
          if (!getWeight(getReduction(map)))
            foldTaps(builder, getReduction(map));
        });
      if (tapsFirst)
        forEachReduction(kernel, moveChannelLast);
      if (repack != Repack::None)
        forEachReduction(kernel, [&](FoldingBuilder &builder, MapOp map) {
          repackFactors(builder, getReduction(map), repack != Repack::Rhs, repack != Repack::Lhs,
                        tapsFirst);
        });
      if (repack == Repack::Both)
        forEachReduction(kernel, storeBatchFirst);
      joinWeighedFolds(kernel);
      size_t number = 0;
      forEachReduction(kernel, [&](FoldingBuilder &builder, MapOp map) {
        WeightOp weight = getWeight(getReduction(map));
        if (number < parts.size() && parts[number] > 1 && !getReduction(map).getExtents().empty() &&
            (!weight || findTop(weight)))
          cutReduction(builder, map, parts[number], tapsFirst && findWindowChannel(map));
        ++number;
      });
      // Two products may have repacked the same operand.
      mergeEqualOps(kernel);
    }
  }
};

} // namespace
} // namespace mlir::isaac
