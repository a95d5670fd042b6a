// Reductions whose filter picks each result's terms by a key.

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Indexed/Buckets.h"

namespace mlir::isaac {
namespace {

/// The most counters, in words, that a block keeps in shared memory.
constexpr int64_t mostCounters = 16384;

/// `key + constant == index`, for an index of the results.
struct KeyTest {
  Value condition, index;
  LinearForm key;
};

class KeyedReduction {
public:
  explicit KeyedReduction(ReduceOp reduce);

  /// About how many times more steps the plain loop takes than there are terms and results.
  double getWaste() {
    return tests.empty() ? 0
                         : std::min(countMost(analysis, keyed),
                                    countMost(analysis, points.indices) /
                                        std::max(countMost(analysis, batch), 1.0));
  }
  void rewrite(FoldingBuilder &builder);

private:
  std::optional<KeyTest> matchTest(Value condition);
  /// A cloner for the terms of a point that counts.
  Cloner getCloner(FoldingBuilder &builder, ValueRange point);
  Value buildOwnKey(FoldingBuilder &builder);
  /// The types of the counters, or none if the terms can't be counted in shared memory.
  SmallVector<Type> chooseCounters(FoldingBuilder &builder, int64_t partLength);
  bool isProduct();

  Values buildTally(FoldingBuilder &builder, Value parts, Value partLength, TypeRange counters);
  Values buildProduct(FoldingBuilder &builder);
  Values buildTotals(FoldingBuilder &builder);

  ReduceOp reduce;
  IndexAnalysis analysis;
  Values outer;
  SmallVector<KeyTest> tests;
  /// The indices of the results that a key picks, and those that the keys depend on. The rest are
  /// columns.
  Values keyed, batch, columns;
  /// The summed indices that no key depends on.
  Values inner;
  Points points;
};

std::optional<KeyTest> KeyedReduction::matchTest(Value condition) {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !test.getLhs().getType().isInteger(64) ||
      filterIndices(reduce.getIndices(), condition).empty())
    return std::nullopt;
  LinearForm form = analysis.getForm(test.getLhs()).add(analysis.getForm(test.getRhs()), -1);
  for (Value index : llvm::reverse(outer)) {
    int64_t factor = form.terms.lookup(index);
    LinearForm key = LinearForm().add(form, -factor).add(index, 1);
    Values atoms(key.terms.keys());
    if (std::abs(factor) == 1 && !llvm::is_contained(keyed, index) &&
        !llvm::is_contained(batch, index) && filterIndices(index, atoms).empty() &&
        filterIndices(keyed, atoms).empty())
      return KeyTest{condition, index, key};
  }
  return std::nullopt;
}

KeyedReduction::KeyedReduction(ReduceOp reduce)
    : reduce(reduce), outer(getEnclosingIndices(reduce)) {
  Values conjuncts = getConjuncts(getFilter(reduce)), atoms;
  for (Value condition : conjuncts)
    if (std::optional<KeyTest> test = matchTest(condition)) {
      keyed.push_back(test->index);
      llvm::append_range(atoms, test->key.terms.keys());
      batch = filterIndices(outer, atoms);
      tests.push_back(*test);
    }
  if (tests.empty())
    return;
  points.indices = batch;
  points.indices.append(filterIndices(reduce.getIndices(), atoms));
  inner = filterIndices(reduce.getIndices(), atoms, /*used=*/false);
  columns = llvm::filter_to_vector(outer, [&](Value index) {
    return !llvm::is_contained(keyed, index) && !llvm::is_contained(batch, index);
  });
  Values others = llvm::to_vector(llvm::concat<Value>(keyed, columns, inner));
  points.conditions = llvm::filter_to_vector(
      conjuncts, [&](Value condition) { return filterIndices(others, condition).empty(); });
}

Cloner KeyedReduction::getCloner(FoldingBuilder &builder, ValueRange point) {
  Cloner cloner(builder, points.indices, point);
  for (const KeyTest &test : tests)
    cloner.mapping.map(test.condition, orTrue(builder, {}));
  for (Value condition : points.conditions)
    cloner.mapping.map(condition, orTrue(builder, {}));
  return cloner;
}

Value KeyedReduction::buildOwnKey(FoldingBuilder &builder) {
  Value key = builder.index(0);
  for (Value index : llvm::concat<Value>(batch, keyed))
    key = builder.add(builder.mul(key, getIndexExtent(index)), index);
  return key;
}

SmallVector<Type> KeyedReduction::chooseCounters(FoldingBuilder &builder, int64_t partLength) {
  SmallVector<Type> counters;
  double words = 0;
  for (auto [combiner, term] : llvm::zip(reduce.getCombiners(), reduce.getTerms())) {
    if (combiner != Combiner::Sum || !term.getType().isInteger() || !columns.empty() ||
        !inner.empty())
      return {};
    int64_t limit = INT32_MAX / partLength;
    bool isNarrow = term.getType().isInteger(32) || analysis.getRange(term).isWithin(-limit, limit);
    counters.push_back(builder.getIntegerType(isNarrow ? 32 : 64));
    words += (isNarrow ? 1 : 2) * countMost(analysis, outer);
  }
  return words <= mostCounters ? counters : SmallVector<Type>();
}

/// Each block counts a part of the points, and an ordinary sum adds up the parts.
Values KeyedReduction::buildTally(FoldingBuilder &builder, Value parts, Value partLength,
                                  TypeRange counters) {
  auto convert = [&](Value value, Type type) {
    if (value.getType() == type)
      return value;
    return type.isInteger(32) ? builder.make<arith::TruncIOp>(type, value)
                              : builder.make<arith::ExtSIOp>(type, value);
  };
  auto buildPoint = [&](ValueRange indices) {
    Value number = builder.add(builder.mul(indices[0], partLength), indices[1]);
    Value inside = builder.less(number, multiplyExtents(builder, points.indices));
    Values point = unflatten(builder, number, getExtents(points.indices));
    Cloner cloner(builder, points.indices, point);
    cloner.mask = builder.conjoin(inside, {});
    auto [key, counts] = points.buildKey(cloner, builder);
    counts = builder.conjoin(cloner.mask, counts);
    // A read that relies on the filter must now be kept in bounds by itself.
    Cloner ofTerms = getCloner(builder, point);
    ofTerms.mapping.map(keyed, cloner.clone(ValueRange(points.keys).drop_front(batch.size())));
    ofTerms.mask = cloner.mask;
    ofTerms.keepsInBounds = true;
    Values yielded;
    for (auto [term, type] : llvm::zip(reduce.getTerms(), counters))
      yielded.push_back(convert(ofTerms.clone(term), type));
    yielded.append({indices[0], key, orTrue(builder, counts)});
    return yielded;
  };
  MapOp tally =
      buildMap(builder, {parts, points.countKeys(builder)}, [&](ValueRange place) -> Values {
        auto scatter = ScatterOp::create(builder, ValueRange{parts, partLength}, place, counters,
                                         /*add=*/true);
        fillScope(builder, scatter, buildPoint);
        return scatter.getValues();
      });
  tally->setDiscardableAttr(storedAttrName, builder.getUnitAttr());
  auto readParts = [&](ValueRange part) {
    Values totals = readAll(builder, tally, {part.front(), buildOwnKey(builder)});
    for (auto [total, type] : llvm::zip(totals, reduce.getResultTypes()))
      total = convert(total, type);
    return totals;
  };
  return buildReduce(builder, reduce.getCombiners(), parts, reduce.getResultTypes(), readParts)
      .getResults();
}

/// Whether each key has a matrix product that is worth the tensor cores.
bool KeyedReduction::isProduct() {
  constexpr double leastSide = 16;
  auto choice = reduce.getTerms().front().getDefiningOp<arith::SelectOp>();
  if (!choice || reduce.getNumResults() != 1 || !inner.empty())
    return false;
  SmallVector<SignedProduct> products = getProducts(choice.getTrueValue());
  auto countOwn = [&](Value factor, Value other) {
    return countMost(analysis,
                     filterIndices(filterIndices(columns, factor), other, /*used=*/false));
  };
  return products.size() == 1 && countOwn(products[0].lhs, products[0].rhs) >= leastSide &&
         countOwn(products[0].rhs, products[0].lhs) >= leastSide;
}

/// A product over a range of the sorted points.
Values KeyedReduction::buildProduct(FoldingBuilder &builder) {
  Buckets buckets(builder, points);
  Value key = buildOwnKey(builder), first = buckets.getStart(key),
        end = buckets.getStart(builder.add(key, 1));
  auto buildTerms = [&](ValueRange position) {
    Value inside = builder.conjoin(builder.less(builder.add(first, -1), position.front()),
                                   builder.less(position.front(), end));
    Cloner cloner = getCloner(builder, buckets.getPoint(position.front()));
    cloner.keepsInBounds = true;
    return keepTerms(builder, inside, cloner.clone(reduce.getTerms()), reduce.getCombiners());
  };
  return buildReduce(builder, reduce.getCombiners(), buckets.pointCount, reduce.getResultTypes(),
                     buildTerms)
      .getResults();
}

Values KeyedReduction::buildTotals(FoldingBuilder &builder) {
  Buckets buckets(builder, points);
  Value key = buildOwnKey(builder), first = buckets.getStart(key),
        end = buckets.getStart(builder.add(key, 1));
  auto buildTerms = [&](Value ofKey, Value position, Value step, ValueRange ofColumns) {
    Cloner cloner = getCloner(builder, buckets.getPoint(position));
    cloner.mapping.map(
        keyed, ValueRange(unflatten(builder, ofKey, points.keyExtents)).drop_front(batch.size()));
    cloner.mapping.map(inner, unflatten(builder, step, getExtents(inner)));
    cloner.mapping.map(columns, ofColumns);
    return cloner.clone(reduce.getTerms());
  };
  auto getRange = [&](Value position) {
    Value own = buckets.getKey(position);
    return std::pair(buckets.getStart(own),
                     buckets.getStart(builder.add(own, 1), builder.less(own, buckets.keyCount)));
  };
  RangeTotals totals(buckets,
                     {reduce.getCombiners(), SmallVector<Type>(reduce.getResultTypes()),
                      getExtents(columns), multiplyExtents(builder, inner), buildTerms, getRange});
  double keys = countMost(analysis, batch) * countMost(analysis, keyed);
  return totals.build(key, first, end, columns, countMost(analysis, points.indices) / keys);
}

void KeyedReduction::rewrite(FoldingBuilder &builder) {
  points.keys = batch;
  builder.setInsertionPoint(&reduce.getBlock().back());
  for (const KeyTest &test : tests)
    points.keys.push_back(builder.materialize(test.key));
  points.keyExtents = getExtents(llvm::to_vector(llvm::concat<Value>(batch, keyed)));
  builder.setInsertionPoint(reduce);

  // Enough parts to fill a large GPU, but each with many more points than counters.
  constexpr double mostParts = 528, grain = 1024;
  Value count = multiplyExtents(builder, points.indices);
  auto most = double(builder.analysis.getRange(count).max);
  auto parts = int64_t(
      std::clamp(most / std::max(4 * grain, 8 * countMost(analysis, outer)), 1.0, mostParts));
  Value partLength = builder.mul(builder.ceilDiv(count, parts * int64_t(grain)), int64_t(grain));
  SmallVector<Type> counters =
      chooseCounters(builder, std::max<int64_t>(builder.analysis.getRange(partLength).max, 1));
  reduce.replaceAllUsesWith(!counters.empty()
                                ? buildTally(builder, builder.index(parts), partLength, counters)
                            : isProduct() ? buildProduct(builder)
                                          : buildTotals(builder));
}

} // namespace

bool rewriteKeyed(FoldingBuilder *builder, ReduceOp reduce, int64_t waste) {
  KeyedReduction reduction(reduce);
  if (reduction.getWaste() <= double(waste))
    return false;
  if (builder)
    reduction.rewrite(*builder);
  return true;
}

} // namespace mlir::isaac
