// What a filter spares a loop: the steps that it rules out, and the masks of those that it doesn't
// cut.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Builders/Folds.h"
#include "Transforms/Launch/Staging.h"
#include "Transforms/Launch/Tiler.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::isaac {

/// The extreme of a bound that is read from memory, over the rows of the tile. Each thread reads
/// them all, so that the producers can too. Null unless one index has those rows.
Value Tiler::scanHull(const IndexBound &bound) {
  constexpr int64_t loadsInFlight = 16;
  SmallVector<Value> atoms = llvm::to_vector(bound.form.terms.keys());
  Cloner start(builder);
  Value walker, corner;
  for (auto [index, axis] : axes.axisOf) {
    if (!Dependences(index).get(atoms))
      continue;
    Value first = builder.materialize(getCorner(builder.form(tiles.at(index))));
    if (!getShape(first).empty() || (sizes[axis] > 1 && std::exchange(walker, index)))
      return nullptr;
    corner = sizes[axis] > 1 ? first : corner;
    start.mapping.map(index, first);
  }
  if (!walker || !llvm::all_of(get(atoms), Relayout::isRecomputable))
    return nullptr;

  int64_t size = sizes[axes.axisOf.lookup(walker)], run = std::gcd(size, loadsInFlight);
  auto buildTerm = [&](ValueRange indices) {
    Value extreme;
    for (int64_t place : llvm::seq(run)) {
      Cloner cloner = start;
      cloner.keepsInBounds = true;
      cloner.mapping.map(
          walker, builder.min(builder.add(corner, builder.add(builder.mul(indices[0], run), place)),
                              builder.add(getIndexExtent(walker), -1)));
      LinearForm form{{}, bound.form.constant};
      for (auto [atom, factor] : bound.form.terms)
        form.add(builder.form(cloner.clone(atom)), factor);
      Value own = builder.materialize(form);
      extreme = !extreme        ? own
                : bound.isUpper ? builder.max(extreme, own)
                                : builder.min(extreme, own);
    }
    return SmallVector{extreme};
  };
  return buildReduce(builder, bound.isUpper ? Combiner::Max : Combiner::Min,
                     builder.index(size / run), builder.getI64Type(), buildTerm)
      .getResult(0);
}

/// The bound that holds for all the elements of this thread or, if `isUniform`, of the whole block.
/// Null if there is none.
Value Tiler::buildHull(const IndexBound &bound, bool isUniform) {
  Value tile = builder.index(bound.form.constant);
  for (auto [atom, factor] : bound.form.terms)
    tile = builder.apply<arith::AddIOp>(
        {tile, builder.apply<arith::MulIOp>({get(atom), builder.index(factor)})});
  if (!isa<RankedTensorType>(tile.getType()))
    return tile;
  if (!isUniform)
    return builder.make<HullOp>(tile, /*lowest=*/!bound.isUpper);
  LinearForm form = builder.form(tile), corner = getCorner(form);
  // A bound that wraps has its extremes inside the tile.
  if (llvm::any_of(corner.terms.keys(), [](Value atom) { return !getShape(atom).empty(); }) ||
      !builder.analysis.getRange(form).isWithin(INT64_MIN / 2, INT64_MAX / 2))
    return realigner ? nullptr : scanHull(bound);
  Interval places = builder.analysis.getRange(form.add(corner, -1));
  return builder.add(builder.materialize(corner), bound.isUpper ? places.max : places.min);
}

void Tiler::shortenByFilter(ReduceOp reduce, Steps &steps) {
  if (steps.most == 1 || reduce.getIndices().empty())
    return;
  // Threads that meet in the loop must agree on its bounds.
  bool isUniform = hasProduct(reduce) || !reduce.getOps<ReduceOp>().empty();
  auto [first, end] = buildKeptRange(
      builder, reduce, [&](const IndexBound &bound) { return buildHull(bound, isUniform); });
  int64_t size = sizes[axes.axisOf.lookup(reduce.getIndices()[0])];
  Value inner = builder.index(1);
  for (Value count : llvm::drop_begin(steps.counts))
    inner = builder.mul(inner, count);
  if (end != reduce.getExtents()[0])
    steps.end = builder.min(steps.end, builder.mul(countTiles(reduce.getIndices()[0], end), inner));
  if (!isZero(first))
    steps.first = builder.max(steps.first, builder.mul(builder.floorDiv(first, size), inner));
}

/// A scalar that is true only if `condition` is for all this thread's elements, or null if that
/// takes as long to find.
Value Tiler::holdsThroughout(Value condition) {
  if (getShape(condition).empty())
    return condition;
  std::optional<LinearForm> form = getConditionForm(builder.analysis, condition);
  if (!form)
    return nullptr;
  LinearForm highest{{}, form->constant};
  for (auto [atom, factor] : form->terms) {
    if (getShape(atom).empty())
      highest.add(atom, factor);
    else if (atom.getDefiningOp<IotaOp>())
      highest.add({{}, factor > 0 ? builder.analysis.getRange(atom).max : 0}, factor);
    else if (getShape(atom) != getShape(condition))
      highest.add(builder.make<HullOp>(atom, /*lowest=*/factor < 0), factor);
    else
      return nullptr;
  }
  return builder.less(builder.materialize(highest), builder.index(0));
}

Value Tiler::chooseWhereCut(Value mask, Value kept, Value otherwise) {
  constexpr int64_t leastElements = 512;
  if (!mask || countElements(getShape(kept)) < leastElements || !holdsProduct ||
      !isa<scf::ForOp>(builder.getInsertionBlock()->getParentOp()) ||
      Relayout::isRecomputable(kept))
    return builder.choose(mask, kept, otherwise);
  // Narrow values are converted in pairs, which a branch would part.
  if (auto narrow = kept.getDefiningOp<arith::TruncFOp>(); narrow && isZero(otherwise)) {
    Value zero = builder.zero(getElementTypeOrSelf(narrow.getIn()));
    return builder.remake(narrow, chooseWhereCut(mask, narrow.getIn(), zero));
  }

  Value bounds, isWhole, others;
  for (Value condition : getConjuncts(mask)) {
    Value holds = holdsThroughout(condition);
    if (!holds || matchInteger(holds) == 0) {
      others = builder.both(others, condition);
      continue;
    }
    bounds = builder.both(bounds, condition);
    isWhole = builder.conjoin(isWhole, holds);
  }
  if (isWhole) {
    kept = builder.unify({kept, bounds}).front();
    kept = builder.changeUnless(isWhole, kept,
                                [&] { return builder.choose(bounds, kept, otherwise); });
  }
  return builder.choose(others, kept, otherwise);
}

} // namespace mlir::isaac
