// The first K ranks of a row, in one pass over it.
//
// Each thread of a team finds the best of its entries. At least K entries are as good as the K-th
// of those, and seldom many more. These finalists get their ranks by counting who precedes them.

#include "Transforms/Indexed/Grids/Ordering.h"

namespace mlir::isaac {
namespace {

/// The entries that a thread holds, and those that it compares with in one step.
constexpr int64_t mostHeld = 16, comparedAtOnce = 8;

struct Shape {
  explicit Shape(const Ordering &order) {
    auto wanted = int64_t(llvm::PowerOf2Ceil(llvm::divideCeilSigned(order.length, mostHeld)));
    team = std::max<int64_t>(std::min(wanted, usualThreads), llvm::PowerOf2Ceil(2 * order.ranks));
    team = std::min<int64_t>(team, llvm::PowerOf2Ceil(order.length));
    held = std::min(llvm::divideCeilSigned(order.length, team),
                    order.getWidth() > 2 ? mostHeld / 2 : mostHeld);
  }

  int64_t team, held;
};

class Selection {
public:
  Selection(ThreadBuilder &builder, RankOp rank)
      : builder(builder), order(builder.analysis, rank), shape(order), rank(rank) {}

  void build();

private:
  /// How many of the `count` entries from `first` on precede `entry`. With `step`, that many are
  /// loaded at once.
  Value countPreceding(Table table, Value first, Value count, int64_t step, ValueRange entry);
  /// The rank of `entry` among those of the team's threads.
  Value rankInTeam(ValueRange entry);
  /// Gives the entry whose rank among the team's `entries` is the thread's number in the team.
  Values keepBest(ArrayRef<Values> entries);

  ThreadBuilder &builder;
  Ordering order;
  Shape shape;
  RankOp rank;
  Value team, member;
};

Value Selection::countPreceding(Table table, Value first, Value count, int64_t step,
                                ValueRange entry) {
  auto buildStep = [&](Value place, ValueRange soFar) {
    Values words = builder.load(table, builder.add(first, place), /*mask=*/{}, step);
    Value total = soFar.front();
    for (ValueRange rest = words; !rest.empty(); rest = rest.drop_front(table.width))
      total = builder.make<arith::AddIOp>(
          total,
          builder.resize(Ordering::precedes(builder, rest.take_front(table.width), entry), 32));
    return Values{total};
  };
  Value total = builder.loop(builder.index(0), count, step, builder.word(0), buildStep).front();
  return builder.toIndex(total, builder.analysis.getRange(count).max);
}

Value Selection::rankInTeam(ValueRange entry) {
  Table table = builder.allocateShared(builder.threads, order.getWidth());
  builder.store(table, builder.thread, entry);
  builder.sync();
  return countPreceding(table, builder.mul(team, shape.team), builder.index(shape.team),
                        std::min(shape.team, comparedAtOnce), entry);
}

Values Selection::keepBest(ArrayRef<Values> entries) {
  constexpr int64_t step = 4;
  int64_t teams = builder.threads / shape.team, width = order.getWidth();
  auto room = int64_t(llvm::alignTo(order.ranks * entries.size(), step));
  Table bounds = builder.allocateShared(teams, width), counts = builder.allocateShared(teams, 1);
  Table finalists = builder.allocateShared(teams * room, width);
  Table best = builder.allocateShared(builder.threads, width);
  Values blank = order.getBlank(builder), own = entries.front();
  Value zero = builder.index(0), isFirst = builder.equal(member, zero);
  Value first = builder.mul(team, room), ranks = builder.index(order.ranks);

  builder.store(bounds, team, blank, isFirst);
  builder.store(counts, team, builder.word(0), isFirst);
  builder.store(best, builder.thread, blank);
  for (const Values &entry : entries.drop_front())
    own = builder.choose(Ordering::precedes(builder, entry, own), entry, own);
  Value isBound = builder.equal(rankInTeam(own), builder.index(order.ranks - 1));
  builder.store(bounds, team, own, builder.conjoin(isBound, Ordering::isFilled(builder, own)));
  builder.sync();

  Values bound = builder.load(bounds, team), qualifies;
  Value count = builder.word(0);
  for (const Values &entry : entries) {
    Value loses = Ordering::precedes(builder, bound, entry);
    qualifies.push_back(builder.conjoin(builder.make<arith::XOrIOp>(loses, builder.truth({})),
                                        Ordering::isFilled(builder, entry)));
    count = builder.make<arith::AddIOp>(count, builder.resize(qualifies.back(), 32));
  }
  Value isAny = builder.make<arith::CmpIOp>(arith::CmpIPredicate::ne, count, builder.word(0));
  Value next =
      builder.add(first, builder.toIndex(builder.fetchAdd(counts, team, count, isAny), room));
  for (auto [entry, mask] : llvm::zip(entries, qualifies)) {
    builder.store(finalists, next, entry, mask);
    next = builder.add(next, builder.resize(mask, 64));
  }
  builder.sync();

  // Blanks make the finalists a whole number of steps.
  count = builder.toIndex(builder.load(counts, team).front(), room);
  builder.loop(builder.add(count, member), builder.mul(builder.ceilDiv(count, step), step),
               shape.team,
               [&](Value place) { builder.store(finalists, builder.add(first, place), blank); });
  builder.sync();
  builder.loop(member, count, shape.team, [&](Value place) {
    Values entry = builder.load(finalists, builder.add(first, place));
    Value found = countPreceding(finalists, first, count, step, entry);
    builder.store(best, builder.add(builder.mul(team, shape.team), found), entry,
                  builder.less(found, ranks));
  });
  builder.sync();
  return builder.load(best, builder.thread);
}

void Selection::build() {
  int64_t threads = std::max<int64_t>(shape.team, 128), teams = threads / shape.team;
  builder.startGrid(builder.ceilDiv(multiplyExtents(builder, order.rowIndices), teams), threads);
  team = builder.floorDiv(builder.thread, shape.team);
  member = builder.floorMod(builder.thread, shape.team);
  Value row = builder.add(builder.mul(builder.block, teams), team), zero = builder.index(0);
  int64_t run = std::max<int64_t>(findRun(builder.analysis, rank, rank.getIndices()[0]), 1);
  while (shape.held % run != 0)
    run /= 2;
  auto read = [&](Value start) {
    Elements places;
    start = builder.add(start, builder.mul(member, run));
    for (int64_t piece = 0; piece < shape.held; piece += run)
      places.append(getRun(builder, builder.add(start, piece * shape.team), run));
    return order.read(builder, row, places);
  };

  if (shape.held == 1) {
    Values entry = read(zero).front();
    order.write(builder, row, {rankInTeam(entry)}, entry, {Ordering::isFilled(builder, entry)});
  } else if (int64_t tile = shape.team * shape.held; order.length <= tile) {
    order.write(builder, row, {member}, keepBest(read(zero)));
  } else {
    Values best = builder.loop(zero, rank.getExtents()[0], tile, order.getBlank(builder),
                               [&](Value start, ValueRange soFar) {
                                 SmallVector<Values> entries = read(start);
                                 entries.emplace_back(soFar);
                                 builder.sync();
                                 return keepBest(entries);
                               });
    order.write(builder, row, {member}, best);
  }
  builder.endGrid();
}

} // namespace

void buildSelection(ThreadBuilder &builder, RankOp rank) { Selection(builder, rank).build(); }

Effort estimateSelection(IndexAnalysis &analysis, RankOp rank) {
  Ordering order(analysis, rank);
  Shape shape(order);
  auto tiles = double(llvm::divideCeilSigned(order.length, shape.team * shape.held));
  auto perThread = double(order.getWidth() * (12 * shape.held + 2 * shape.team + 2 * order.ranks));
  return {countMost(analysis, order.rowIndices) * double(shape.team) * tiles * perThread, 0,
          gridMicroseconds + tiles * (0.5 + perThread / 500)};
}

} // namespace mlir::isaac
