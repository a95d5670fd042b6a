// The K best terms of a row lie in the K groups of neighbouring terms that have the best maxima.
// The maxima are an ordinary reduction, which runs at the memory's speed or in a product's
// epilogue. Only the terms of those groups are then computed again, and ranked.

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Indexed/Buckets.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {
namespace {

/// What one block ranks at once.
constexpr int64_t shortRow = 4096;

/// Computes again the results of the reductions that only one rank reads, for some of its terms.
class CandidateCloner : public Cloner {
public:
  CandidateCloner(FoldingBuilder &builder, const DenseSet<Operation *> &recomputed)
      : Cloner(builder), recomputed(recomputed) {}

private:
  Value cloneRead(ReadOp read) override {
    auto source = read.getArray().getDefiningOp<MapOp>();
    if (!recomputed.contains(source))
      return Cloner::cloneRead(read);
    Values subscripts = clone(read.getSubscripts());
    Values indices = filterIndices(getEnclosingIndices(builder), subscripts);
    MapOp copy = buildMap(builder, getExtents(indices), [&](ValueRange own) {
      Cloner cloner(builder, source.getIndices(), Cloner(builder, indices, own).clone(subscripts));
      cloner.keepsInBounds = true;
      return cloner.clone(getElements(source));
    });
    return builder.read(copy.getResult(cast<OpResult>(read.getArray()).getResultNumber()), indices,
                        builder.conjoin(clone(read.getMask()), {}));
  }

  static Values getEnclosingIndices(OpBuilder &builder) {
    Values indices = isaac::getEnclosingIndices(builder.getInsertionBlock()->getParentOp());
    llvm::append_range(indices, builder.getInsertionBlock()->getArguments());
    return indices;
  }

  const DenseSet<Operation *> &recomputed;
};

class Narrowing {
public:
  Narrowing(FoldingBuilder &builder, RankOp rank)
      : builder(builder), rank(rank), length(rank.getExtents()[0]),
        rows(filterIndices(getEnclosingIndices(rank), {rank.getTerm(), rank.getFilter()})),
        ranks(getIndexExtent(rank.getRank()) ? getIndexExtent(rank.getRank()) : builder.index(1)),
        isFiltered(matchInteger(rank.getFilter()) != 1) {
    for (ReadOp read : rank.getOps<ReadOp>())
      if (auto source = read.getArray().getDefiningOp<MapOp>();
          source && getReduction(source) && llvm::hasSingleElement(source->getUsers()) &&
          !filterIndices(rank.getIndices(), read.getResult()).empty())
        recomputed.insert(source);
  }

  void run(int64_t wantedGroup, int depth);

private:
  /// Also whether each group has a term, where a filter may leave none.
  MapOp buildMaxima(Value groups);
  /// The term at `place`, and whether it counts.
  std::pair<Value, Value> cloneTerm(Cloner &cloner, ValueRange ofRows, Value place, Value mask);
  /// The place of a `member` of the group that `best` has at `subscripts`, and whether there is
  /// one.
  std::pair<Value, Value> locate(MapOp best, ValueRange subscripts, Value member);
  /// Ranks the terms of the groups in `best`.
  RankOp rankCandidates(MapOp best);

  FoldingBuilder &builder;
  RankOp rank;
  Value length;
  Values rows;
  Value ranks;
  bool isFiltered;
  DenseSet<Operation *> recomputed;
  int64_t group = 0;
};

std::pair<Value, Value> Narrowing::cloneTerm(Cloner &cloner, ValueRange ofRows, Value place,
                                             Value mask) {
  cloner.mapping.map(rows, ofRows);
  cloner.mapping.map(rank.getIndices()[0], place);
  cloner.mask = mask;
  return {cloner.clone(rank.getTerm()), builder.conjoin(mask, cloner.clone(rank.getFilter()))};
}

MapOp Narrowing::buildMaxima(Value groups) {
  Values extents = getExtents(rows);
  extents.push_back(groups);
  SmallVector<Combiner> combiners{Combiner::Max};
  SmallVector<Type> types{rank.getValue().getType()};
  if (isFiltered)
    combiners.push_back(Combiner::Any), types.push_back(builder.getI1Type());
  return buildMap(builder, extents, [&](ValueRange indices) -> Values {
    auto buildTerms = [&](ValueRange member) {
      Value place = builder.add(builder.mul(indices.back(), group), member.front());
      Cloner cloner(builder);
      auto [term, counts] = cloneTerm(cloner, indices.drop_back(), place,
                                      builder.conjoin(builder.less(place, length), {}));
      Values terms = keepTerms(builder, counts, term, Combiner::Max);
      if (isFiltered)
        terms.push_back(orTrue(builder, counts));
      return terms;
    };
    return buildReduce(builder, combiners, builder.index(group), types, buildTerms).getResults();
  });
}

std::pair<Value, Value> Narrowing::locate(MapOp best, ValueRange subscripts, Value member) {
  Value chosen = readIndex(builder, best.getResult(0), subscripts,
                           builder.add(builder.ceilDiv(length, group), -1), /*mask=*/{},
                           /*least=*/-int64_t(isFiltered));
  Value place = builder.add(builder.mul(builder.max(chosen, builder.index(0)), group), member);
  return {place,
          builder.conjoin(builder.less(builder.index(-1), chosen), builder.less(place, length))};
}

RankOp Narrowing::rankCandidates(MapOp best) {
  auto buildTerm = [&](ValueRange subscripts, Value member) -> Values {
    auto [place, exists] = locate(best, subscripts, member);
    CandidateCloner cloner(builder, recomputed);
    auto [term, counts] = cloneTerm(cloner, subscripts.drop_back(), place, exists);
    return {term, orTrue(builder, counts), place};
  };
  // With the group and the member as two indices, the candidates of a product are a grouped one.
  Values extents = best.getExtents();
  extents.push_back(builder.index(group));
  MapOp stored;
  if (!recomputed.empty())
    stored = buildMap(builder, extents, [&](ValueRange indices) {
      Values parts = buildTerm(indices.drop_back(), indices.back());
      parts.resize(isFiltered ? 2 : 1);
      return parts;
    });
  auto last = RankOp::create(builder, builder.mul(best.getExtents().back(), group), rank.getRank(),
                             rank.getValue().getType());
  fillScope(builder, last, [&](ValueRange candidate) -> Values {
    Values subscripts = rows;
    subscripts.push_back(builder.floorDiv(candidate.front(), group));
    Value member = builder.floorMod(candidate.front(), group);
    if (!stored)
      return buildTerm(subscripts, member);
    auto [place, exists] = locate(best, subscripts, member);
    subscripts.push_back(member);
    Values parts = readAll(builder, stored, subscripts);
    return {parts.front(), isFiltered ? parts.back() : orTrue(builder, exists), place};
  });
  return last;
}

void Narrowing::run(int64_t wantedGroup, int depth) {
  constexpr int maxDepth = 3;
  int64_t most = builder.analysis.getRange(length).max,
          wanted = builder.analysis.getRange(ranks).max;
  if (wanted > maxSelectedRanks || wanted < 1 || depth == maxDepth ||
      rank.getLabel() != rank.getIndices()[0] ||
      (most <= shortRow && (recomputed.empty() || most < 256 * wanted)))
    return;
  // The two later rankings then have about as many terms. A product's group is a tile's columns.
  group = std::clamp<int64_t>(llvm::PowerOf2Ceil(int64_t(std::sqrt(most / wanted))), 16, 256);
  if (!recomputed.empty())
    group = std::clamp<int64_t>(std::bit_floor<uint64_t>(most / wanted / 8), 16, 128);
  group = wantedGroup ? wantedGroup : group;
  if (4 * wanted * group > most)
    return;
  Value groups = builder.ceilDiv(length, group), kept = builder.min(ranks, groups);
  MapOp maxima = buildMaxima(groups);

  Values extents = getExtents(rows);
  extents.push_back(kept);
  RankOp ofMaxima;
  MapOp best = buildMap(builder, extents, [&](ValueRange indices) -> Values {
    ofMaxima = RankOp::create(builder, groups, indices.back(), rank.getValue().getType());
    fillScope(builder, ofMaxima, [&](ValueRange own) {
      Values subscripts = indices;
      subscripts.back() = own.front();
      Values yielded = readAll(builder, maxima, subscripts);
      yielded.resize(2, orTrue(builder, {}));
      return yielded;
    });
    return {builder.make<arith::TruncIOp>(builder.getI32Type(), ofMaxima.getIndex())};
  });

  rank.replaceAllUsesWith(rankCandidates(best));
  builder.setInsertionPoint(ofMaxima);
  Narrowing again(builder, ofMaxima);
  again.recomputed.clear();
  again.run(/*wantedGroup=*/0, depth + 1);
}

} // namespace

void narrowRank(FoldingBuilder &builder, RankOp rank, int64_t group) {
  Narrowing(builder, rank).run(group, /*depth=*/0);
}

void extractRank(FoldingBuilder &builder, RankOp rank) {
  Value length = rank.getExtents()[0], wanted = rank.getRank();
  Values yielded = rank.getBlock().back().getOperands();
  Values rows = filterIndices(getEnclosingIndices(rank), yielded), subscripts = rows;
  subscripts.push_back(wanted);
  Value count = getIndexExtent(wanted);
  if (!count)
    count = builder.index(
        std::clamp<int64_t>(builder.analysis.getRange(wanted).max, 0, INT64_MAX - 1) + 1);
  Values extents = getExtents(rows);
  extents.push_back(builder.min(count, length));
  MapOp all = buildMap(builder, extents, [&](ValueRange indices) -> Values {
    Cloner cloner(builder, rows, indices.drop_back());
    auto copy = RankOp::create(builder, length, indices.back(), rank.getValue().getType());
    fillScope(builder, copy, [&](ValueRange index) {
      cloner.mapping.map(rank.getIndices(), index);
      return cloner.clone(yielded);
    });
    return copy.getResults();
  });
  Value exists = builder.isWithin(wanted, extents.back());
  Values found = readAll(builder, all, subscripts, exists);
  rank.replaceAllUsesWith(ValueRange{keepTerms(builder, exists, found[0], Combiner::Max).front(),
                                     builder.select(exists, found[1], builder.index(-1))});
}

} // namespace mlir::isaac
