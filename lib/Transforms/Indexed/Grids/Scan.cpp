// Scans along rows, in one pass, and across them.

#include "Transforms/Indexed/Grids/Grids.h"
#include "dialect/Combiner.h"
#include "dialect/LaneOps.h"
#include "dialect/ThreadOps.h"

namespace mlir::isaac {
namespace {

using Terms = SmallVector<Values>;

/// The words of terms that a thread holds.
constexpr int64_t heldWords = 32;
constexpr int64_t laneBits = 5;

/// How a row's tile lies in a team of threads. Each warp has a stretch of it, which its lanes take
/// in `pieces`, with `run` neighbouring terms each.
struct Shape {
  Shape(int64_t length, int64_t width, int64_t longestRun) : run(std::max<int64_t>(longestRun, 1)) {
    int64_t vectors = llvm::divideCeilSigned(std::max<int64_t>(length, 1), run);
    int64_t most = std::clamp<int64_t>(heldWords / width / run, 1, 16 / (run > 1 ? 2 : 1));
    // Past a warp, a thread first takes a few pieces, which spares barriers.
    team = std::min<int64_t>(llvm::PowerOf2Ceil(vectors), warpLanes);
    while (team < usualThreads && team * std::min<int64_t>(most, 4) < vectors)
      team *= 2;
    pieces = std::min(llvm::divideCeilSigned(vectors, team), most);
  }
  int64_t getTile() const { return team * run * pieces; }

  int64_t run, team, pieces;
};

/// Passes the totals of a row's tiles to the blocks that have its later tiles.
///
/// A tile's total is published at level 0, that of 32 tiles at level 1, and so on. What lies before
/// a tile is then up to 31 totals of each level, which always meet in the same order. No total
/// waits for another of its own level, so there is no long chain of waits.
class Relay {
public:
  /// Builds the grid that clears its memory.
  Relay(const Combination &combine, Value rows, Value tiles);

  /// This block's number in the order in which they start. None waits for a later one.
  Value takeNumber();
  /// These two take the number of a tile among those of all the rows.
  void publishTotal(Value number, ValueRange total);
  /// What comes before the tile. It also waits for the tile's own total, since a write may replace
  /// the terms of that.
  Values gatherBefore(Value number);

private:
  void locate(Value number) {
    row = builder.floorDiv(number, tiles), tile = builder.floorMod(number, tiles);
  }
  Value getGroup(Value level) {
    return builder.make<arith::ShRSIOp>(tile, builder.mul(level, laneBits));
  }
  /// In bytes. Each word of a total has 8, with a mark that it is there.
  Value getOffset(Value level, Value group, int64_t word);
  void publish(Value level, ValueRange total);
  /// The totals of that level that lie before the tile's own, in the group above. At level 0 it
  /// also waits for the own.
  Values gather(Value level);

  const Combination &combine;
  ThreadBuilder &builder;
  Value tiles, row, tile;
  int64_t levels;
  Table memory;
};

Relay::Relay(const Combination &combine, Value rows, Value tiles)
    : combine(combine), builder(combine.builder), tiles(tiles) {
  int64_t most = std::min<int64_t>(builder.analysis.getRange(tiles).max, INT32_MAX);
  levels = std::max<int64_t>(llvm::divideCeilSigned(llvm::Log2_64_Ceil(most), laneBits), 1);
  Value entries = builder.add(builder.mul(builder.mul(rows, tiles), levels * combine.width), 1);
  memory = builder.allocateWorkspace(entries, 2);
  builder.startGrid(builder.ceilDiv(entries, usualThreads), usualThreads);
  Value entry = builder.add(builder.mul(builder.block, usualThreads), builder.thread);
  builder.store(memory, entry, Values(2, builder.word(0)), builder.less(entry, entries));
  builder.endGrid();
}

Value Relay::takeNumber() {
  Table ticket = builder.allocateShared(1, 1);
  Value zero = builder.index(0), isFirst = builder.equal(builder.thread, zero);
  builder.store(ticket, zero, builder.fetchAdd(memory, zero, builder.word(1), isFirst), isFirst);
  builder.sync();
  return builder.toIndex(builder.load(ticket, zero).front(),
                         builder.analysis.getRange(builder.block).max);
}

Value Relay::getOffset(Value level, Value group, int64_t word) {
  Value entry =
      builder.add(builder.mul(builder.add(builder.mul(row, levels), level), tiles), group);
  return builder.mul(builder.add(builder.mul(entry, combine.width), word + 1), 8);
}

void Relay::publish(Value level, ValueRange total) {
  builder.when(builder.equal(builder.getLane(), builder.index(0)), [&] {
    for (auto [number, word] : llvm::enumerate(builder.toWords(total)))
      PublishOp::create(builder, builder.joinWords(word, builder.word(1)), memory.base,
                        getOffset(level, getGroup(level), int64_t(number)));
  });
}

Values Relay::gather(Value level) {
  Value group = getGroup(level), digit = builder.floorMod(group, warpLanes);
  Value sibling = builder.add(builder.sub(group, digit), builder.getLane());
  Values offsets = llvm::map_to_vector(
      llvm::seq(combine.width), [&](int64_t word) { return getOffset(level, sibling, word); });
  auto await = [&] {
    auto wait =
        scf::WhileOp::create(builder, SmallVector<Type>(combine.width, builder.getI32Type()),
                             ValueRange(), nullptr, nullptr);
    builder.setInsertionPointToEnd(wait.getAfterBody());
    scf::YieldOp::create(builder);
    builder.setInsertionPointToEnd(wait.getBeforeBody());
    Values words;
    Value isMissing = builder.zero(builder.getI1Type());
    for (Value offset : offsets) {
      Values seen = builder.toWords(ObserveOp::create(builder, memory.base, offset).getResult());
      words.push_back(seen[0]);
      isMissing = builder.make<arith::OrIOp>(
          isMissing,
          builder.make<arith::CmpIOp>(arith::CmpIPredicate::eq, seen[1], builder.word(0)));
    }
    scf::ConditionOp::create(builder, isMissing, words);
    builder.setInsertionPointAfter(wait);
    return builder.fromWords(wait.getResults(), combine.types);
  };
  Value awaited =
      builder.select(builder.equal(level, builder.index(0)), builder.add(digit, 1), digit);
  Values totals = builder.when(builder.less(builder.getLane(), awaited), combine.identity, await);
  return combine.combineLanes(combine.keepIf(builder.less(builder.getLane(), digit), totals));
}

void Relay::publishTotal(Value number, ValueRange total) {
  locate(number);
  Value zero = builder.index(0);
  builder.when(builder.equal(builder.getWarp(), builder.index(levels)), [&] {
    publish(zero, total);
    Value ended = zero;
    for (int64_t level = 1; level < levels; ++level) {
      Value rest = builder.floorMod(builder.add(tile, 1), int64_t(1) << laneBits * level);
      ended = builder.select(builder.equal(rest, zero), builder.index(level), ended);
    }
    builder.loop(zero, ended, 1, total, [&](Value level, ValueRange own) {
      Values whole = combine(gather(level), own);
      publish(builder.add(level, 1), whole);
      return whole;
    });
  });
}

Values Relay::gatherBefore(Value number) {
  locate(number);
  Table earlier = builder.allocateShared(levels, combine.width);
  Value warp = builder.getWarp(), zero = builder.index(0);
  builder.when(builder.less(warp, builder.index(levels)), [&] {
    combine.store(earlier, warp, gather(warp), builder.equal(builder.getLane(), zero));
  });
  builder.sync();
  Values before = combine.identity;
  for (int64_t level = 0; level < levels; ++level)
    before = combine(combine.load(earlier, builder.index(level)), before);
  return before;
}

/// Replaces `terms` by their scan, and gives their total.
Values scanInThread(const Combination &combine, MutableArrayRef<Values> terms, bool isExclusive) {
  Values total = combine.identity;
  for (Values &term : terms) {
    Values before = std::exchange(total, combine(total, term));
    term = isExclusive ? before : total;
  }
  return total;
}

void prepend(const Combination &combine, ValueRange before, MutableArrayRef<Values> terms) {
  for (Values &term : terms)
    term = combine(before, term);
}

/// Rows whose terms lie side by side.
struct RowScan {
  /// Each row stays in one block.
  void build() const;
  /// Each tile has a block of its own.
  void buildRelayed() const;
  /// Scans a tile's `terms` within their warps. Gives what lies before this warp, and the total.
  std::pair<Values, Values> scanTile(Terms &terms) const;
  /// Of this thread's terms in the tile.
  Elements getPlaces(Value start) const;

  const Combination &combine;
  Value rows, length;
  Shape shape;
  bool isExclusive;
  /// These take rows and places past the last too, whose terms are the identity.
  function_ref<Terms(Value row, const Elements &places)> read;
  function_ref<void(Value row, const Elements &places, const Terms &)> write;
};

Elements RowScan::getPlaces(Value start) const {
  ThreadBuilder &builder = combine.builder;
  int64_t lanes = std::min(shape.team, warpLanes), warps = shape.team / lanes;
  Value stretch = builder.floorMod(builder.getWarp(), warps);
  start = builder.add(start, builder.mul(stretch, shape.getTile() / warps));
  start = builder.add(start, builder.mul(builder.floorMod(builder.thread, lanes), shape.run));
  Elements places;
  for (int64_t piece = 0; piece < shape.pieces; ++piece)
    places.append(getRun(builder, builder.add(start, piece * lanes * shape.run), shape.run));
  return places;
}

std::pair<Values, Values> RowScan::scanTile(Terms &terms) const {
  int64_t lanes = std::min(shape.team, warpLanes), warps = shape.team / lanes;
  Values soFar = combine.identity;
  for (int64_t piece = 0; piece < shape.pieces; ++piece) {
    MutableArrayRef<Values> run = MutableArrayRef(terms).slice(piece * shape.run, shape.run);
    auto [before, all] = combine.scanLanes(scanInThread(combine, run, isExclusive), lanes);
    prepend(combine, combine(soFar, before), run);
    soFar = combine(soFar, all);
  }
  return combine.scanWarps(soFar, warps);
}

/// A block finds the total of one tile, and scans one that lies so far back that the totals before
/// it are there. That tile is still in the L2 cache.
void RowScan::buildRelayed() const {
  ThreadBuilder &builder = combine.builder;
  constexpr int64_t occupancy = 3, longestLag = 128, cachedTiles = 1024;
  Value tiles = builder.ceilDiv(length, shape.getTile()), count = builder.mul(rows, tiles),
        lag = builder.min(count, builder.index(longestLag));
  Relay relay(combine, rows, tiles);
  builder.startGrid(builder.add(count, lag), usualThreads, combine.width > 1 ? 2 : occupancy);
  auto locate = [&](Value number) {
    return std::pair(builder.floorDiv(number, tiles),
                     getPlaces(builder.mul(builder.floorMod(number, tiles), shape.getTile())));
  };
  Value number = relay.takeNumber();
  builder.when(builder.less(number, count), [&] {
    Value ahead = builder.min(number, builder.add(count, -1));
    auto [row, places] = locate(ahead);
    Terms terms = read(row, places);
    relay.publishTotal(ahead, scanTile(terms).second);
  });
  builder.when(builder.less(lag, builder.add(number, 1)), [&] {
    Value behind = builder.max(builder.sub(number, lag), builder.index(0));
    auto [row, places] = locate(behind);
    Terms terms = read(row, places);
    Values before = relay.gatherBefore(behind);
    prepend(combine, combine(before, scanTile(terms).first), terms);
    write(row, places, terms);
    // Results that the L2 cache can't hold anyway shouldn't push out what is read again.
    for (StoreOp store : builder.getInsertionBlock()->getOps<StoreOp>())
      store.setStreamed(isa<MemoryType>(store.getBase().getType()) &&
                        builder.analysis.getRange(count).min > cachedTiles);
  });
  builder.endGrid();
}

void RowScan::build() const {
  ThreadBuilder &builder = combine.builder;
  bool hasOneTile = builder.analysis.getRange(length).max <= shape.getTile();
  int64_t teams = usualThreads / shape.team;
  builder.startGrid(builder.ceilDiv(rows, teams), usualThreads, hasOneTile ? 1 : 2);
  Value row =
      builder.add(builder.mul(builder.block, teams), builder.floorDiv(builder.thread, shape.team));
  auto buildStep = [&](Value start, ValueRange before) {
    Elements places = getPlaces(start);
    Terms terms = read(row, places);
    auto [inTile, total] = scanTile(terms);
    prepend(combine, combine(before, inTile), terms);
    write(row, places, terms);
    if (!hasOneTile)
      builder.sync();
    return combine(before, total);
  };
  if (hasOneTile)
    buildStep(builder.index(0), combine.identity);
  else
    builder.loop(builder.index(0), length, shape.getTile(), combine.identity, buildStep);
  builder.endGrid();
}

/// How the launch of a scan is carried out.
struct Plan {
  Plan(IndexAnalysis &analysis, ScanOp scan, const Gpu &gpu)
      : rows(getRowIndices(scan, scan.getPlace())),
        length(analysis.getRange(scan.getExtents()[0]).max),
        shape(length, ThreadBuilder::countWords(scan.getResultTypes()),
              findRun(analysis, scan, scan.getIndices()[0])) {
    auto launch = cast<LaunchOp>(scan->getParentOp());
    int64_t run = orderByMemory(analysis, launch, rows);
    // With the fewest rows that there may be, since a long row must never be left to one block.
    double fewest = 1;
    for (Value index : rows)
      fewest *= double(std::max<int64_t>(analysis.getRange(getIndexExtent(index)).min, 1));
    if (run == 0 || findRun(analysis, scan, scan.getIndices()[0]) > 0 ||
        countMost(analysis, rows.back()) < 8) {
      relays = length > 2 * shape.getTile() && fewest < 4 * gpu.multiprocessors;
      return;
    }
    double wanted = 256.0 * gpu.multiprocessors;
    columnRun = fewest / double(run) >= wanted || length > 1024 ? run : 1;
    if (double threads = fewest / double(columnRun); 2 * threads < wanted && length > 128)
      chunks = std::min(int64_t(4 * wanted / threads), length / 32);
  }

  Values rows;
  int64_t length;
  Shape shape;
  bool relays = false;
  /// Where neighbouring rows lie side by side, a thread walks along so many of them, in one of
  /// `chunks` parts.
  int64_t columnRun = 0, chunks = 1;
};

/// Runs the scalar code of a scan's launch. Places count in the direction of the scan.
class ScanBody {
public:
  ScanBody(const Combination &combine, ScanOp scan, const Plan &plan)
      : combine(combine), builder(combine.builder), scan(scan), plan(plan) {
    int64_t run = plan.columnRun ? 1 : plan.shape.run;
    padded = builder.mul(builder.ceilDiv(scan.getExtents()[0], run), run);
  }

  Terms read(const Elements &rows, const Elements &places) {
    Evaluator evaluator(builder);
    Elements inside = bind(evaluator, scan.getIndices()[0], rows, places);
    Terms terms = evaluator.get(scan.getTerms(), places.size());
    for (auto [term, isInside] : llvm::zip(terms, inside))
      term = combine.keepIf(isInside, term);
    return terms;
  }

  void write(const Elements &rows, const Elements &places, const Terms &results) {
    Evaluator evaluator(builder);
    bind(evaluator, scan.getPlace(), rows, places);
    evaluator.set(scan.getResults(), results);
    evaluator.write();
  }

  void buildColumns();

  /// The length in whole runs, so that they stay aligned in reverse too.
  Value padded;

private:
  Elements bind(Evaluator &evaluator, Value index, const Elements &rows, Elements places) {
    Elements inside;
    for (Value &place : places) {
      Value mask = builder.less(place, padded);
      if (scan.getReverse())
        place = builder.sub(builder.add(padded, -1), place);
      inside.push_back(builder.conjoin(mask, builder.less(place, scan.getExtents()[0])));
    }
    evaluator.bindFlat(plan.rows, rows);
    evaluator.bind(index, std::move(places), inside);
    return inside;
  }

  const Combination &combine;
  ThreadBuilder &builder;
  ScanOp scan;
  const Plan &plan;
};

/// With several chunks, a first walk finds their totals, and those are scanned.
void ScanBody::buildColumns() {
  int64_t run = plan.columnRun, steps = std::clamp<int64_t>(heldWords / combine.width / run, 1, 8);
  Value rows = multiplyExtents(builder, plan.rows), perChunk = builder.ceilDiv(rows, run);
  Value chunkLength = builder.mul(builder.ceilDiv(padded, plan.chunks * steps), steps);
  Table totals;
  if (plan.chunks > 1)
    totals = builder.allocateWorkspace(builder.mul(rows, plan.chunks), combine.width);
  auto walk = [&](bool writes) {
    constexpr int64_t threads = 128;
    Value count = builder.mul(perChunk, plan.chunks);
    builder.startGrid(builder.ceilDiv(count, threads), threads);
    Value number = builder.add(builder.mul(builder.block, threads), builder.thread);
    builder.when(builder.less(number, count), [&] {
      Value chunk = builder.floorDiv(number, perChunk), first = builder.mul(chunk, chunkLength);
      Elements own = getRun(builder, builder.mul(builder.floorMod(number, perChunk), run), run);
      auto getEntry = [&](Value row) { return builder.add(builder.mul(row, plan.chunks), chunk); };
      Values carried;
      for (Value row : own)
        carried.append(writes && totals.base ? combine.load(totals, getEntry(row))
                                             : combine.identity);
      auto getPart = [&](ValueRange all, int64_t row) {
        return all.slice(row * combine.types.size(), combine.types.size());
      };
      auto buildStep = [&](Value start, ValueRange before) {
        Elements places;
        for (Value place : getRun(builder, start, steps))
          places.append(run, place);
        Terms terms = read(own, places);
        Values after;
        for (int64_t row = 0; row < run; ++row) {
          Terms column = llvm::map_to_vector(llvm::seq(steps),
                                             [&](int64_t step) { return terms[step * run + row]; });
          Values total = scanInThread(combine, column, scan.getExclusive());
          for (int64_t step = 0; step < steps; ++step)
            terms[step * run + row] = combine(getPart(before, row), column[step]);
          after.append(combine(getPart(before, row), total));
        }
        if (writes)
          write(own, places, terms);
        return after;
      };
      carried = builder.loop(first, builder.add(first, chunkLength), steps, carried, buildStep);
      for (int64_t row = 0; row < run && !writes; ++row)
        combine.store(totals, getEntry(own[row]), getPart(carried, row));
    });
    builder.endGrid();
  };
  if (totals.base) {
    walk(/*writes=*/false);
    scanTable(combine, totals, rows, builder.index(plan.chunks), /*isExclusive=*/true);
  }
  walk(/*writes=*/true);
}

} // namespace

void scanTable(const Combination &combine, Table table, Value rows, Value length,
               bool isExclusive) {
  ThreadBuilder &builder = combine.builder;
  auto locate = [&](Value row, Value place) {
    return std::pair(builder.add(builder.mul(row, length), place),
                     builder.conjoin(builder.less(row, rows), builder.less(place, length)));
  };
  auto read = [&](Value row, const Elements &places) -> Terms {
    return llvm::map_to_vector(places, [&](Value place) {
      auto [entry, inside] = locate(row, place);
      return combine.load(table, entry, inside);
    });
  };
  auto write = [&](Value row, const Elements &places, const Terms &results) {
    for (auto [place, result] : llvm::zip(places, results)) {
      auto [entry, inside] = locate(row, place);
      combine.store(table, entry, result, inside);
    }
  };
  Shape shape(builder.analysis.getRange(length).max, combine.width, /*longestRun=*/1);
  RowScan{combine, rows, length, shape, isExclusive, read, write}.build();
}

void buildScan(ThreadBuilder &builder, ScanOp scan, const Gpu &gpu) {
  Plan plan(builder.analysis, scan, gpu);
  Combination combine(builder, unpackCombiners(scan.getKindsAttr()), scan.getResultTypes());
  ScanBody body(combine, scan, plan);
  if (plan.columnRun)
    return body.buildColumns();
  auto read = [&](Value row, const Elements &places) { return body.read({row}, places); };
  auto write = [&](Value row, const Elements &places, const Terms &results) {
    body.write({row}, places, results);
  };
  Value rows = multiplyExtents(builder, plan.rows);
  RowScan rowScan{combine, rows, body.padded, plan.shape, scan.getExclusive(), read, write};
  plan.relays ? rowScan.buildRelayed() : rowScan.build();
}

Effort estimateScan(IndexAnalysis &analysis, ScanOp scan, const Gpu &gpu) {
  Plan plan(analysis, scan, gpu);
  double words = countMost(analysis, plan.rows) * double(plan.length) *
                 double(ThreadBuilder::countWords(scan.getResultTypes()));
  if (plan.chunks > 1)
    return {6 * words, 4 * words, 4 * gridMicroseconds};
  // Each step of a thread or a block waits for its loads.
  double steps = double(plan.length) / double(plan.columnRun ? 8 : plan.shape.getTile());
  return {(4 + 16.0 / double(plan.columnRun ? 8 : plan.shape.run)) * words, 0,
          plan.relays ? 3 * gridMicroseconds : gridMicroseconds + 0.5 * steps};
}

} // namespace mlir::isaac
