// Short ranges of terms, each reduced by one thread, and counts in shared memory.

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Indexed/Grids/Grids.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {
namespace {

/// The results of `range` for each of the `count` elements that `outer` has.
SmallVector<Values> reduceRange(ThreadBuilder &builder, const Evaluator &outer, RangeOp range,
                                Value first, Value end, int64_t count) {
  Combination combine(builder, unpackCombiners(range.getKindsAttr()), range.getResultTypes());
  // So many terms are loaded before the first is needed.
  int64_t steps = std::clamp<int64_t>(32 / (count * combine.width), 1, 8);
  steps = std::min<int64_t>(steps, llvm::PowerOf2Ceil(4 * range.getUsual() + 4));
  Values initial;
  for (int64_t element = 0; element < count; ++element)
    initial.append(combine.identity);
  auto split = [&](ValueRange all) {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t element) {
      return Values(all.slice(element * range.getNumResults(), range.getNumResults()));
    });
  };
  return split(builder.loop(first, end, steps, initial, [&](Value start, ValueRange partials) {
    Elements places, inside;
    for (Value place : getRun(builder, start, steps)) {
      places.append(count, place);
      inside.append(count, place == start ? Value() : builder.less(place, end));
    }
    Evaluator inner = outer;
    inner.bind(range.getIndices()[0], places, inside);
    SmallVector<Values> totals = split(partials);
    for (auto [number, term] : llvm::enumerate(inner.get(range.getTerms(), places.size())))
      totals[number % count] =
          combine(totals[number % count], combine.keepIf(inside[number], term));
    Values next;
    for (const Values &total : totals)
      next.append(total);
    return next;
  }));
}

} // namespace

void buildRanges(ThreadBuilder &builder) {
  LaunchOp launch = builder.launch;
  Values indices(launch.getIndices());
  int64_t run = std::max<int64_t>(orderByMemory(builder.analysis, launch, indices), 1);
  // The elements of a thread share their loops.
  for (RangeOp range : launch.getOps<RangeOp>())
    if (run > 1 && Dependences(indices.back()).get(ValueRange{range.getFirst(), range.getEnd()}))
      run = 1;

  constexpr int64_t threads = 128, occupancy = 8;
  Value count = builder.ceilDiv(multiplyExtents(builder, indices), run);
  bool isNarrow = llvm::all_of(launch.getOps<RangeOp>(), [&](RangeOp range) {
    return ThreadBuilder::countWords(range.getResultTypes()) * run <= 8;
  });
  builder.startGrid(builder.ceilDiv(count, threads), threads, isNarrow ? occupancy : 1);
  Value number = builder.add(builder.mul(builder.block, threads), builder.thread);
  builder.when(builder.less(number, count), [&] {
    Evaluator evaluator(builder);
    Values radices = llvm::map_to_vector(llvm::reverse(indices), getIndexExtent);
    if (run > 1)
      radices.front() = builder.floorDiv(radices.front(), run);
    for (auto [index, digit] :
         llvm::zip(llvm::reverse(indices), builder.getDigits(number, radices)))
      evaluator.bind(index, index == indices.back() ? getRun(builder, builder.mul(digit, run), run)
                                                    : Elements{digit});
    for (RangeOp range : launch.getOps<RangeOp>()) {
      evaluator.prepare(range);
      // The clamps change nothing, but show the ranges to later passes.
      auto getBound = [&](Value bound) {
        return builder.max(builder.min(evaluator.get(bound).front(), range.getExtents()[0]),
                           builder.index(0));
      };
      Value first = getBound(range.getFirst()), end = getBound(range.getEnd());
      evaluator.set(range.getResults(), reduceRange(builder, evaluator, range, first, end, run));
    }
    evaluator.write();
  });
  builder.endGrid();
}

/// The scatter's points and places are each a part and something in it, and a block takes a part.
/// Lanes count in different banks, as far as there is room for copies of the counters.
void buildTally(ThreadBuilder &builder, ScatterOp scatter) {
  constexpr int64_t copiedWords = 8192, pointsAtOnce = 16;
  Value zero = builder.index(0), bin = scatter.getPlace().back();
  Value bins = getIndexExtent(bin) ? getIndexExtent(bin) : builder.index(1);
  int64_t mostBins = builder.analysis.getRange(bins).max;
  int64_t words = mostBins * ThreadBuilder::countWords(scatter.getValues().getTypes());
  auto copies = int64_t(std::bit_floor(std::clamp<uint64_t>(copiedWords / words, 1, warpLanes)));
  int64_t threads = words > copiedWords ? 2 * usualThreads : usualThreads;
  builder.startGrid(scatter.getExtents()[0], threads, /*occupancy=*/4 * usualThreads / threads);
  auto tables = llvm::map_to_vector(scatter.getValues().getTypes(), [&](Type type) {
    return builder.allocateShared((mostBins + 1) * copies, ThreadBuilder::countWords(type));
  });
  builder.loop(builder.thread, builder.index((mostBins + 1) * copies), threads, [&](Value entry) {
    for (Table table : tables)
      builder.store(table, entry, Values(table.width, builder.word(0)));
  });
  builder.sync();

  Evaluator outer(builder);
  outer.bind(scatter.getIndices()[0], {builder.block});
  outer.bind(scatter.getPlace()[0], {builder.block});
  int64_t run = std::max<int64_t>(findRun(builder.analysis, scatter, scatter.getIndices()[1]), 1);
  Value length = scatter.getExtents()[1], copy = builder.floorMod(builder.thread, copies);
  builder.loop(zero, length, pointsAtOnce * threads, [&](Value start) {
    Elements places, inside;
    start = builder.add(start, builder.mul(builder.thread, run));
    for (int64_t piece = 0; piece < pointsAtOnce / run; ++piece)
      places.append(getRun(builder, builder.add(start, piece * threads * run), run));
    for (Value place : places)
      inside.push_back(builder.less(place, length));
    Evaluator inner = outer;
    inner.bind(scatter.getIndices()[1], places, inside);
    for (auto [point, isInside] :
         llvm::zip(inner.get(scatter.getYielded(), places.size()), inside)) {
      // A point that is left out goes to a spare counter, which takes less than a branch.
      Value own = builder.select(builder.conjoin(isInside, point.back()),
                                 builder.resize(point.end()[-2], 32), builder.word(mostBins));
      for (auto [table, value] : llvm::zip(tables, point))
        builder.fetchAdd(table, builder.add(builder.mul(builder.resize(own, 64), copies), copy),
                         value);
    }
  });
  builder.sync();

  builder.loop(builder.thread, bins, threads, [&](Value place) {
    Values totals;
    for (auto [table, type] : llvm::zip(tables, scatter.getValues().getTypes())) {
      Value &total = totals.emplace_back(builder.zero(type));
      for (int64_t step = 0; step < copies; ++step) {
        Value entry = builder.add(builder.mul(place, copies),
                                  builder.floorMod(builder.add(place, step), copies));
        total = builder.make<arith::AddIOp>(
            total, builder.fromWords(builder.load(table, entry), type).front());
      }
    }
    Evaluator inner = outer;
    inner.bind(bin, {place});
    inner.set(scatter.getValues(), totals);
    inner.write();
  });
  builder.endGrid();
}

} // namespace mlir::isaac
