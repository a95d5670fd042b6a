// Reductions whose filter bounds their index by one that the terms don't depend on.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Indexed/Rewrites.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {
namespace {

struct Scan {
  /// The terms where the bound holds.
  Values cloneTerms(FoldingBuilder &builder, ValueRange ofRows, Value place) const;
  Values build(FoldingBuilder &builder, ValueRange ofRows, Value place, bool isExclusive);
  void rewrite(FoldingBuilder &builder);

  mutable ReduceOp reduce;
  Value condition, index;
  IndexBound bound;
  /// The indices of the results that the terms depend on, and those that only the bound does.
  Values rows, places;
  /// With other summed indices: their results, for each row and each value of `index`.
  MapOp inner;
};

/// The outer indices that the terms depend on other than through `condition`.
Values findRows(ValueRange terms, ValueRange outer, Value condition) {
  Dependences dependences(outer);
  dependences.addSource(condition, Dependences::maxSources - 1);
  SourceSet set = dependences.get(terms);
  Values rows;
  for (auto [number, index] : llvm::enumerate(outer))
    if (set >> number & 1)
      rows.push_back(index);
  return rows;
}

std::optional<Scan> matchScan(ReduceOp reduce, ValueRange terms, int64_t waste) {
  IndexAnalysis analysis;
  Values outer = getEnclosingIndices(reduce);
  for (Value condition :
       getConjuncts(outer.size() < Dependences::maxSources ? getFilter(reduce) : Value())) {
    Values summed = filterIndices(reduce.getIndices(), condition);
    SmallVector<IndexBound> bounds;
    if (summed.size() == 1)
      bounds = getIndexBounds(analysis, condition, summed.front());
    if (bounds.empty())
      continue;
    Scan scan{reduce, condition, summed.front(), bounds.front(), findRows(terms, outer, condition)};
    scan.places = llvm::filter_to_vector(
        outer, [&](Value index) { return !llvm::is_contained(scan.rows, index); });
    if (!scan.places.empty() &&
        std::min(countMost(analysis, scan.places), countMost(analysis, summed)) > double(waste))
      return scan;
  }
  return std::nullopt;
}

Values Scan::cloneTerms(FoldingBuilder &builder, ValueRange ofRows, Value place) const {
  Cloner cloner(builder, rows, ofRows);
  cloner.mapping.map(condition, orTrue(builder, {}));
  cloner.mapping.map(index, place);
  cloner.keepsInBounds = true;
  Values others = llvm::filter_to_vector(ValueRange(reduce.getIndices()),
                                         [&](Value each) { return each != index; });
  if (others.empty())
    return cloner.clone(reduce.getTerms());
  auto buildTerms = [&](ValueRange indices) {
    cloner.mapping.map(others, indices);
    return cloner.clone(reduce.getTerms());
  };
  return buildReduce(builder, reduce.getCombiners(), getExtents(others), reduce.getResultTypes(),
                     buildTerms)
      .getResults();
}

Values Scan::build(FoldingBuilder &builder, ValueRange ofRows, Value place, bool isExclusive) {
  auto scan = ScanOp::create(builder, reduce.getKindsAttr(), getIndexExtent(index), place,
                             reduce.getResultTypes());
  scan.setReverse(!bound.isUpper);
  scan.setExclusive(isExclusive);
  fillScope(builder, scan, [&](ValueRange own) {
    Values subscripts = ofRows;
    subscripts.push_back(own.front());
    return inner ? readAll(builder, inner, subscripts) : cloneTerms(builder, ofRows, own.front());
  });
  return scan.getResults();
}

void Scan::rewrite(FoldingBuilder &builder) {
  Value length = getIndexExtent(index);
  Values extents = getExtents(rows);
  extents.push_back(length);
  if (reduce.getIndices().size() > 1)
    inner = buildMap(builder, extents, [&](ValueRange indices) {
      return cloneTerms(builder, indices.drop_back(), indices.back());
    });

  // The last term that counts, or in reverse the first, is `form + shift`.
  int64_t shift = bound.slack - bound.isUpper;
  LinearForm distance = LinearForm(bound.form).add(places.front(), -1);
  int64_t skipped = (distance.constant + shift) * (bound.isUpper ? -1 : 1);
  if (places.size() == 1 && distance.isConstant() && getIndexExtent(places.front()) == length &&
      (skipped == 0 || skipped == 1))
    return reduce.replaceAllUsesWith(build(builder, rows, places.front(), skipped == 1));

  MapOp totals = buildMap(builder, extents, [&](ValueRange indices) {
    return build(builder, indices.drop_back(), indices.back(), /*isExclusive=*/false);
  });
  Cloner cloner(builder);
  LinearForm form{{}, bound.form.constant};
  for (auto [atom, factor] : bound.form.terms)
    form.add(builder.form(cloner.clone(atom)), factor);
  // A bound that is read from memory may be any number, so it is clamped before it is shifted.
  Value last =
      builder.add(builder.max(builder.min(builder.materialize(form), builder.add(length, 1)),
                              builder.index(-2)),
                  shift);
  last = bound.isUpper ? builder.min(last, builder.add(length, -1))
                       : builder.max(last, builder.index(0));
  Value hasTerms = builder.isWithin(last, length);
  Values subscripts = rows;
  subscripts.push_back(last);
  reduce.replaceAllUsesWith(keepTerms(
      builder, hasTerms, readAll(builder, totals, subscripts, hasTerms), reduce.getCombiners()));
}

/// In `sum(exp(x[j] - top[i]) for j if j <= i)` the shift changes with the place. The exponentials
/// are scanned about their own maximum, and then moved to it.
bool rewriteExponentials(FoldingBuilder *builder, ReduceOp reduce, int64_t waste) {
  auto choice = reduce.getTerms().front().getDefiningOp<arith::SelectOp>();
  auto power = choice ? choice.getTrueValue().getDefiningOp<math::ExpOp>() : nullptr;
  auto shifted = power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  if (!shifted || reduce.getCombiners() != SmallVector{Combiner::Sum} ||
      !filterIndices(reduce.getIndices(), shifted.getRhs()).empty() ||
      !matchScan(reduce, {choice.getCondition(), shifted.getLhs()}, waste))
    return false;
  if (!builder)
    return true;
  Type type = reduce.getType(0);
  auto buildTerms = [&](ValueRange indices) {
    Cloner cloner(*builder, reduce.getIndices(), indices);
    return keepTerms(*builder, cloner.clone(choice.getCondition()),
                     {cloner.clone(shifted.getLhs()), builder->number(type, 1)}, Combiner::SumExp);
  };
  ReduceOp both =
      buildReduce(*builder, Combiner::SumExp, reduce.getExtents(), {type, type}, buildTerms);
  Cloner ofShift(*builder);
  ofShift.keepsInBounds = true;
  Value top = both.getResult(0);
  Value isInfinite =
      builder->make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, top, builder->number(type, INFINITY));
  reduce.getResult(0).replaceAllUsesWith(
      buildRescaledWeight(*builder, builder->getLoc(), top,
                          builder->select(isInfinite, builder->number(type, 1), both.getResult(1)),
                          ofShift.clone(shifted.getRhs())));
  builder->setInsertionPoint(both);
  return rewriteScan(builder, both, /*waste=*/0);
}

} // namespace

bool rewriteScan(FoldingBuilder *builder, ReduceOp reduce, int64_t waste) {
  std::optional<Scan> scan = matchScan(reduce, reduce.getTerms(), waste);
  if (!scan)
    return rewriteExponentials(builder, reduce, waste);
  if (builder)
    scan->rewrite(*builder);
  return true;
}

} // namespace mlir::isaac
