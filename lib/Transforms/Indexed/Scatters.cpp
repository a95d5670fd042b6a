// Scatters become reductions, or else distinct, so that their points can be written in any order.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Indexed/Buckets.h"

namespace mlir::isaac {
namespace {

/// Whether `terms` are digits of their sum, which then determines them all.
bool areDigits(IndexAnalysis &analysis, SmallVector<std::pair<Value, int64_t>> terms) {
  llvm::sort(terms, [](auto a, auto b) {
    return llvm::AbsoluteValue(a.second) < llvm::AbsoluteValue(b.second);
  });
  double span = 0;
  for (auto [index, factor] : terms) {
    auto step = double(llvm::AbsoluteValue(factor));
    if (step <= span)
      return false;
    span += step * double(analysis.getRange(index).max);
  }
  return span < 0x1p52;
}

/// Whether the subscripts determine every index of the points.
bool isDistinct(IndexAnalysis &analysis, ScatterOp scatter) {
  Values open = getVarying(scatter.getIndices());
  for (size_t before = SIZE_MAX; open.size() < std::exchange(before, open.size());)
    for (Value subscript : scatter.getSubscripts()) {
      LinearForm form = analysis.getForm(subscript);
      auto terms = llvm::filter_to_vector(
          form.terms, [&](auto term) { return !filterIndices(open, term.first).empty(); });
      if (llvm::all_of(terms, [&](auto term) { return llvm::is_contained(open, term.first); }) &&
          areDigits(analysis, {terms.begin(), terms.end()}))
        llvm::erase_if(open, [&](Value index) { return form.terms.contains(index); });
    }
  return open.empty();
}

/// Sorts the points by the elements that they name, and leaves one point for each of those. A
/// dimension whose subscript is an index that nothing else needs stays out of the sort.
class Resolver {
public:
  Resolver(FoldingBuilder &builder, ScatterOp scatter);
  void run();

private:
  Values cloneValues(ValueRange point, ValueRange ofColumns, Value mask);
  /// The sums, at the last position of each key.
  MapOp buildSums(Buckets &buckets);

  FoldingBuilder &builder;
  ScatterOp scatter;
  Points points;
  Values columns, columnConditions;
};

Resolver::Resolver(FoldingBuilder &builder, ScatterOp scatter)
    : builder(builder), scatter(scatter) {
  OperandRange subscripts = scatter.getSubscripts();
  Values conditions = getConjuncts(scatter.getMask());
  auto isColumn = [&](Value index) {
    auto uses = [&](Value value) { return !filterIndices(index, value).empty(); };
    return llvm::is_contained(subscripts, index) && llvm::count_if(subscripts, uses) == 1 &&
           llvm::all_of(conditions, [&](Value condition) {
             return !uses(condition) || filterIndices(scatter.getIndices(), condition).size() == 1;
           });
  };
  for (Value index : scatter.getIndices())
    (isColumn(index) ? columns : points.indices).push_back(index);
  for (Value condition : conditions)
    (filterIndices(columns, condition).empty() ? points.conditions : columnConditions)
        .push_back(condition);
  for (auto [subscript, extent] :
       llvm::zip(subscripts, scatter->getParentOfType<MapOp>().getExtents()))
    if (!llvm::is_contained(columns, subscript))
      points.keys.push_back(subscript), points.keyExtents.push_back(extent);
}

Values Resolver::cloneValues(ValueRange point, ValueRange ofColumns, Value mask) {
  Cloner cloner(builder, points.indices, point);
  cloner.mapping.map(columns, ofColumns);
  cloner.mask = mask;
  return cloner.clone(scatter.getPointValues());
}

MapOp Resolver::buildSums(Buckets &buckets) {
  Value count = buckets.pointCount;
  MapOp runs = buildMap(builder, count, [&](ValueRange position) -> Values {
    Value key = buckets.getKey(position.front());
    return {packIndex(builder, buckets.findStart(key), count),
            packIndex(builder, buckets.findStart(builder.add(key, 1)), count)};
  });
  runs->setDiscardableAttr(storedAttrName, builder.getUnitAttr());
  auto getRange = [&](Value position) {
    return std::pair(readIndex(builder, runs.getResult(0), position, count),
                     readIndex(builder, runs.getResult(1), position, count));
  };
  auto buildTerms = [&](Value, Value position, Value, ValueRange ofColumns) {
    return cloneValues(buckets.getPoint(position), ofColumns, /*mask=*/{});
  };
  SmallVector<Type> types(scatter.getValues().getTypes());
  RangeTotals totals(buckets, {SmallVector<Combiner>(types.size(), Combiner::Sum), types,
                               getExtents(columns), builder.index(1), buildTerms, getRange});
  Values extents{count};
  extents.append(getExtents(columns));
  return buildMap(builder, extents, [&](ValueRange indices) {
    Value key = buckets.getKey(indices.front());
    auto [first, end] = getRange(indices.front());
    Value isLast = builder.conjoin(builder.equal(builder.add(indices.front(), 1), end),
                                   builder.less(key, buckets.keyCount));
    return totals.build(key, first, builder.select(isLast, end, first), indices.drop_front(),
                        /*usual=*/1);
  });
}

void Resolver::run() {
  Buckets buckets(builder, points);
  MapOp sums = scatter.getAdd() ? buildSums(buckets) : MapOp();
  Values extents{buckets.pointCount};
  extents.append(getExtents(columns));
  auto resolved = ScatterOp::create(builder, extents, scatter.getPlace(),
                                    scatter.getValues().getTypes(), /*add=*/false);
  resolved.setDistinct(true);
  fillScope(builder, resolved, [&](ValueRange indices) {
    Value position = indices.front(), next = builder.add(position, 1);
    Value key = buckets.getKey(position), hasNext = builder.less(next, buckets.pointCount);
    Value isLast =
        builder.less(key, builder.select(hasNext, buckets.getKey(next, hasNext), buckets.keyCount));
    Cloner cloner(builder, columns, indices.drop_front());
    Value mask = builder.conjoin(isLast, builder.conjoinAll(cloner.clone(columnConditions)));
    Values yielded = sums ? readAll(builder, sums, indices)
                          : cloneValues(buckets.getPoint(position), indices.drop_front(), mask);
    Values digits = unflatten(builder, key, points.keyExtents);
    const Value *digit = digits.begin();
    for (Value subscript : scatter.getSubscripts())
      yielded.push_back(llvm::is_contained(columns, subscript) ? cloner.clone(subscript)
                                                               : *digit++);
    yielded.push_back(orTrue(builder, mask));
    return yielded;
  });
  scatter.replaceAllUsesWith(resolved);
}

} // namespace

bool isTally(ScatterOp scatter) {
  return scatter.getAdd() && scatter.getExtents().size() == 2 && scatter.getPlace().size() == 2 &&
         scatter.getNamed().use_empty() && scatter.getSubscripts()[0] == scatter.getIndices()[0] &&
         llvm::all_of(scatter.getValues().getTypes(),
                      [](Type type) { return type.isInteger(32) || type.isInteger(64); });
}

void gatherScatter(FoldingBuilder &builder, ScatterOp scatter) {
  auto map = scatter->getParentOfType<MapOp>();
  bool keepsOthers = !scatter.getNamed().use_empty();
  double fewestPoints = 1;
  for (Value extent : scatter.getExtents())
    fewestPoints *= double(builder.analysis.getRange(extent).min);
  if (!scatter.getAdd() ||
      (keepsOthers && (countMost(builder.analysis, map.getIndices()) > 2 * fewestPoints ||
                       isDistinct(builder.analysis, scatter))))
    return;
  SmallVector<Type> types(scatter.getValues().getTypes());
  SmallVector<Combiner> combiners(types.size(), Combiner::Sum);
  // An integer that gains 0 keeps its bits.
  bool findsNamed = keepsOthers && !types.front().isInteger();
  if (findsNamed)
    types.push_back(builder.getI1Type()), combiners.push_back(Combiner::Any);
  auto buildTerms = [&](ValueRange indices) {
    Cloner cloner(builder, scatter.getIndices(), indices);
    cloner.keepsInBounds = true;
    // The equalities imply that the subscripts are within their extents.
    SmallVector<LinearForm> bounds;
    for (auto [subscript, extent] : llvm::zip(scatter.getSubscripts(), map.getExtents()))
      bounds.append(getBoundsForms(builder.analysis, subscript, extent));
    for (Value condition : getConjuncts(scatter.getMask()))
      if (hasFormAmong(builder.analysis, condition, bounds))
        cloner.mapping.map(condition, orTrue(builder, {}));
    Value filter = builder.conjoin(cloner.clone(scatter.getMask()), {});
    for (auto [subscript, place] : llvm::zip(scatter.getSubscripts(), scatter.getPlace()))
      filter = builder.conjoin(filter, builder.equal(cloner.clone(subscript), place));
    Values terms = cloner.clone(scatter.getPointValues());
    terms = keepTerms(builder, filter, terms, ArrayRef(combiners).take_front(terms.size()));
    if (findsNamed)
      terms.push_back(orTrue(builder, filter));
    return terms;
  };
  Values results =
      buildReduce(builder, combiners, scatter.getExtents(), types, buildTerms).getResults();
  if (!findsNamed)
    results.push_back(orTrue(builder, {}));
  scatter.replaceAllUsesWith(results);
}

void resolveScatter(FoldingBuilder &builder, ScatterOp scatter) {
  scatter->getParentOp()->setDiscardableAttr(storedAttrName, builder.getUnitAttr());
  if (scatter.getDistinct() || isDistinct(builder.analysis, scatter))
    scatter.setDistinct(true);
  else
    Resolver(builder, scatter).run();
}

} // namespace mlir::isaac
