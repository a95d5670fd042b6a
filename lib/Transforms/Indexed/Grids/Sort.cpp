// A stable radix sort of each row, from the lowest digit up.
//
// A row that fits a tile stays in one block. For a longer one, each pass counts the digits in each
// tile, scans the counts, and then sorts each tile by the digit and moves it out in runs.

#include "Transforms/Indexed/Grids/Ordering.h"
#include "dialect/LaneOps.h"

namespace mlir::isaac {
namespace {

constexpr int64_t widestDigit = 9;
/// Up to so many tiles, each block adds up the counts of the others itself.
constexpr int64_t fewTiles = 32;

/// The passes over one word of the entries.
struct Digits {
  int64_t word, shift, bits, count;
};

struct Plan {
  Plan(const Ordering &order, double rows, const Gpu &gpu) {
    int64_t widest = 0;
    for (int64_t first = order.firstBit; first < order.endBit; first = first / 32 * 32 + 32) {
      int64_t bits = std::min(order.endBit, first / 32 * 32 + 32) - first;
      int64_t count = llvm::divideCeilSigned(bits, widestDigit);
      digits.push_back({1 + first / 32, first % 32, llvm::divideCeilSigned(bits, count), count});
      passes += count;
      widest = std::max(widest, digits.back().bits);
    }
    threads = std::max(usualThreads, int64_t(1) << widest);
    int64_t largest = order.getWidth() > 2 ? 2048 : 4096;
    held = std::min(llvm::divideCeilSigned(order.length, threads), largest / threads);
    // Small tiles finish sooner, as long as they don't fill the GPU.
    auto countTiles = [&] { return llvm::divideCeilSigned(order.length, held * threads); };
    while (countTiles() > 1 && held > 2 && 2 * countTiles() <= fewTiles &&
           rows * double(countTiles()) < gpu.multiprocessors)
      held /= 2;
    tiles = countTiles();
  }

  SmallVector<Digits> digits;
  int64_t passes = 0, threads, held, tiles;
};

class Sorter {
public:
  Sorter(ThreadBuilder &builder, RankOp rank, const Gpu &gpu)
      : builder(builder), order(builder.analysis, rank),
        plan(order, countMost(builder.analysis, order.rowIndices), gpu),
        adding(builder, Combiner::Sum, builder.getI32Type()), length(rank.getExtents()[0]),
        rows(multiplyExtents(builder, order.rowIndices)),
        tiles(builder.ceilDiv(length, plan.held * plan.threads)) {}

  void sortInBlocks();
  void sortInPasses();
  bool fitsBlock() const { return plan.tiles == 1; }

private:
  using Entries = SmallVector<Values>;

  /// A thread's places in a tile. Each warp has a stretch, which its lanes take in turns.
  Elements getPlaces(Value start);
  /// Starts a grid with a block for each tile, and reads that.
  Entries startPass();
  Value getDigit(ValueRange entry);
  /// Of the threads' counts, those before this one's.
  Value scanCounts(Value count);
  /// Counts the entries' digits in the warp's `counters`, and gives how many of the warp's earlier
  /// entries have the same digit as each.
  Values rankInWarp(const Entries &entries, Table counters);
  /// Sorts a tile by the digit. Also gives where the digit that is the thread's number starts.
  std::pair<Entries, Value> sortTile(const Entries &entries);
  Value getCountPlace(Value digit, Value ofTile);
  void buildCount();
  /// Where in the row this tile's entries go, whose digit is the thread's number.
  Value findTarget();
  /// To `target`, or if that has no base to the launch's results.
  void buildMove(Table target);

  ThreadBuilder &builder;
  Ordering order;
  Plan plan;
  Combination adding;
  Value length, rows, tiles;

  // The pass being built.
  int64_t word = 0, bits = 0, bins = 0;
  Value shift, row, tile;
  /// The first pass has no source.
  Table source, counts;
};

Elements Sorter::getPlaces(Value start) {
  start = builder.add(start, builder.mul(builder.getWarp(), plan.held * warpLanes));
  start = builder.add(start, builder.getLane());
  return llvm::map_to_vector(llvm::seq(plan.held),
                             [&](int64_t turn) { return builder.add(start, turn * warpLanes); });
}

Sorter::Entries Sorter::startPass() {
  builder.startGrid(builder.mul(rows, tiles), plan.threads,
                    plan.held > 8 ? 2 : 4 * usualThreads / plan.threads);
  row = builder.floorDiv(builder.block, tiles), tile = builder.floorMod(builder.block, tiles);
  Elements places = getPlaces(builder.mul(tile, plan.held * plan.threads));
  if (!source.base)
    return order.read(builder, row, places);
  return llvm::map_to_vector(places, [&](Value place) {
    Value inside = builder.less(place, length);
    return builder.choose(
        inside, builder.load(source, builder.add(builder.mul(row, length), place), inside),
        order.getBlank(builder));
  });
}

Value Sorter::getDigit(ValueRange entry) {
  return builder.toIndex(builder.make<arith::ShRUIOp>(entry[word], shift), bins - 1);
}

Value Sorter::scanCounts(Value count) {
  auto [before, all] = adding.scanLanes(count, warpLanes);
  return adding(adding.scanWarps(all, plan.threads / warpLanes).first, before).front();
}

Values Sorter::rankInWarp(const Entries &entries, Table counters) {
  Value one = builder.word(1), none = builder.word(0), all = builder.word(-1);
  auto getBelow = [&](Value bit) { return builder.make<arith::SubIOp>(bit, one); };
  Value below = getBelow(builder.make<arith::ShLIOp>(one, builder.resize(builder.getLane(), 32)));
  return llvm::map_to_vector(entries, [&](const Values &entry) {
    Value digit = getDigit(entry), peers = all;
    for (int64_t bit = 0; bit < bits; ++bit) {
      Value isSet = builder.make<arith::CmpIOp>(
          arith::CmpIPredicate::ne,
          builder.make<arith::AndIOp>(builder.resize(digit, 32), builder.word(1 << bit)), none);
      Value alike = builder.make<arith::XOrIOp>(BallotOp::create(builder, isSet).getResult(),
                                                builder.select(isSet, none, all));
      peers = builder.make<arith::AndIOp>(peers, alike);
    }
    // The first of the lanes with this digit counts for all.
    Value earlier = builder.make<CountBitsOp>(builder.make<arith::AndIOp>(peers, below));
    Value soFar =
        builder.fetchAdd(counters, builder.add(builder.mul(builder.getWarp(), bins), digit),
                         builder.make<CountBitsOp>(peers),
                         builder.make<arith::CmpIOp>(arith::CmpIPredicate::eq, earlier, none));
    Value first = builder.make<CountBitsOp>(
        builder.make<arith::AndIOp>(getBelow(peers), builder.make<arith::XOrIOp>(peers, all)));
    return builder.make<arith::AddIOp>(builder.fromLane(soFar, first).front(), earlier);
  });
}

std::pair<Sorter::Entries, Value> Sorter::sortTile(const Entries &entries) {
  int64_t warps = plan.threads / warpLanes, size = plan.held * plan.threads;
  Table counters = builder.allocateShared(warps * bins, 1);
  Table sorted = builder.allocateShared(size, order.getWidth());
  Value hasDigit = builder.less(builder.thread, builder.index(bins));
  auto getCounter = [&](int64_t warp) { return builder.add(builder.thread, warp * bins); };
  for (int64_t warp = 0; warp < warps; ++warp)
    builder.store(counters, getCounter(warp), builder.word(0), hasDigit);
  builder.sync();
  Values ranks = rankInWarp(entries, counters);
  builder.sync();

  Values inEarlierWarps{builder.word(0)};
  for (int64_t warp = 0; warp < warps; ++warp)
    inEarlierWarps.append(
        adding(inEarlierWarps.back(), builder.load(counters, getCounter(warp), hasDigit)));
  Value start = scanCounts(inEarlierWarps.back());
  for (int64_t warp = 0; warp < warps; ++warp)
    builder.store(counters, getCounter(warp), adding(start, inEarlierWarps[warp]), hasDigit);
  builder.sync();

  for (auto [entry, rank] : llvm::zip(entries, ranks)) {
    Value counter = builder.add(builder.mul(builder.getWarp(), bins), getDigit(entry));
    rank = adding(builder.load(counters, counter), rank).front();
  }
  for (auto [entry, rank] : llvm::zip(entries, ranks))
    builder.store(sorted, builder.toIndex(rank, size - 1), entry);
  builder.sync();
  return {llvm::map_to_vector(getPlaces(builder.index(0)),
                              [&](Value place) { return builder.load(sorted, place); }),
          start};
}

void Sorter::sortInBlocks() {
  Entries entries = startPass();
  auto flatten = [](const Entries &all) {
    Values words;
    for (const Values &entry : all)
      words.append(entry);
    return words;
  };
  auto setEntries = [&](ValueRange words) {
    for (auto [number, entry] : llvm::enumerate(entries))
      entry = words.slice(number * entry.size(), entry.size());
  };
  for (const Digits &digits : plan.digits) {
    word = digits.word, bits = digits.bits, bins = int64_t(1) << bits;
    setEntries(builder.loop(builder.index(digits.shift),
                            builder.index(digits.shift + digits.count * bits), bits,
                            flatten(entries), [&](Value place, ValueRange words) {
                              shift = builder.resize(place, 32);
                              setEntries(words);
                              return flatten(sortTile(entries).first);
                            }));
    builder.sync();
  }
  order.write(builder, row, getPlaces(builder.index(0)), entries);
  builder.endGrid();
}

/// Counts lie as they are next read: by digit for a scan, and else by tile.
Value Sorter::getCountPlace(Value digit, Value ofTile) {
  if (plan.tiles > fewTiles)
    return builder.add(builder.mul(builder.add(builder.mul(row, bins), digit), tiles), ofTile);
  return builder.add(builder.mul(builder.add(builder.mul(row, tiles), ofTile), bins), digit);
}

void Sorter::buildCount() {
  Entries entries = startPass();
  Table counters = builder.allocateShared(plan.threads, 1);
  builder.store(counters, builder.thread, builder.word(0));
  builder.sync();
  for (const Values &entry : entries)
    builder.fetchAdd(counters, getDigit(entry), builder.word(1),
                     Ordering::isFilled(builder, entry));
  builder.sync();
  builder.store(counts, getCountPlace(builder.thread, tile), builder.load(counters, builder.thread),
                builder.less(builder.thread, builder.index(bins)));
  builder.endGrid();
  if (plan.tiles > fewTiles)
    scanTable(adding, counts, builder.mul(rows, bins), tiles, /*isExclusive=*/false);
}

Value Sorter::findTarget() {
  Value hasDigit = builder.less(builder.thread, builder.index(bins));
  auto loadCount = [&](Value ofTile) {
    return builder.load(counts, getCountPlace(builder.thread, ofTile),
                        builder.conjoin(hasDigit, builder.isWithin(ofTile, tiles)));
  };
  Values before = adding.identity, all = before;
  if (plan.tiles > fewTiles)
    before = loadCount(builder.add(tile, -1)), all = loadCount(builder.add(tiles, -1));
  else
    for (int64_t other = 0; other < plan.tiles; ++other) {
      before = builder.choose(builder.equal(tile, builder.index(other)), all, before);
      all = adding(all, loadCount(builder.index(other)));
    }
  return adding(scanCounts(all.front()), before).front();
}

void Sorter::buildMove(Table target) {
  Entries unsorted = startPass();
  Table distances = builder.allocateShared(plan.threads, 1);
  Value first = findTarget();
  auto [entries, start] = sortTile(unsorted);
  builder.store(distances, builder.thread, builder.make<arith::SubIOp>(first, start));
  builder.sync();
  Elements places = getPlaces(builder.index(0)), filled;
  for (auto [place, entry] : llvm::zip(places, entries)) {
    Values moved = adding(builder.load(distances, getDigit(entry)), builder.resize(place, 32));
    place = builder.toIndex(moved.front(), order.length);
    filled.push_back(Ordering::isFilled(builder, entry));
    if (target.base)
      builder.store(target, builder.add(builder.mul(row, length), place), entry, filled.back());
  }
  if (!target.base)
    order.write(builder, row, places, entries, filled);
  builder.endGrid();
}

void Sorter::sortInPasses() {
  counts = builder.allocateWorkspace(builder.mul(builder.mul(rows, tiles), plan.threads), 1);
  Table spare;
  int64_t left = plan.passes;
  for (const Digits &digits : plan.digits)
    for (int64_t pass = 0; pass < digits.count; ++pass) {
      word = digits.word, bits = digits.bits, bins = int64_t(1) << bits;
      shift = builder.word(digits.shift + pass * bits);
      if (--left > 0 && !spare.base)
        spare = builder.allocateWorkspace(builder.mul(rows, length), order.getWidth());
      buildCount();
      buildMove(left > 0 ? spare : Table());
      std::swap(source, spare);
    }
}

} // namespace

void buildSort(ThreadBuilder &builder, RankOp rank, const Gpu &gpu) {
  Sorter sorter(builder, rank, gpu);
  if (sorter.fitsBlock())
    sorter.sortInBlocks();
  else
    sorter.sortInPasses();
}

Effort estimateSort(IndexAnalysis &analysis, RankOp rank, const Gpu &gpu) {
  Ordering order(analysis, rank);
  double rows = countMost(analysis, order.rowIndices);
  Plan plan(order, rows, gpu);
  auto passes = double(plan.passes);
  double moves = rows * double(plan.tiles * plan.held * plan.threads) * passes;
  double grids = plan.tiles == 1 ? 1 : passes * (plan.tiles > fewTiles ? 3 : 2);
  constexpr double instructionsPerMove = 110;
  return {instructionsPerMove * moves, plan.tiles == 1 ? 0 : 12 * double(order.getWidth()) * moves,
          grids * gridMicroseconds + passes * (0.5 + 0.1 * double(plan.held))};
}

} // namespace mlir::isaac
