// Products in which each row picks its weights by a key.
//
// The rows are sorted by key into padded tiles. Each tile then has one matrix of weights, so the
// product is an ordinary batched one, whose epilogue sends each row back to its place.

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Indexed/Buckets.h"

#include <deque>

namespace mlir::isaac {
namespace {

struct Product {
  static std::optional<Product> match(MapOp map, int64_t waste);
  static std::optional<Product> match(ReduceOp reduce, ReadOp weights, Value key);

  /// Whether the terms are the same for all keys below 0, and for all from `keyCount` on.
  bool treatsStrayKeysAlike(IndexAnalysis &analysis) const;

  mutable MapOp map;
  mutable ReduceOp reduce;
  Value key;
  /// Null if the range of the key tells.
  Value keyCount;
  bool mayStray = false;
  Values rows, columns;
  /// The largest parts of the terms that depend on the rows and the summed indices, and on no
  /// column.
  Values factors;
};

std::optional<Product> Product::match(ReduceOp reduce, ReadOp weights, Value key) {
  auto map = cast<MapOp>(reduce->getParentOp());
  Product found{map, reduce, key};
  Operation *op = found.key.getDefiningOp();
  found.rows = filterIndices(map.getIndices(), found.key);
  found.columns = filterIndices(map.getIndices(), found.key, /*used=*/false);
  SetVector<Value> behind;
  behind.insert(found.key);
  for (size_t next = 0; next < behind.size(); ++next)
    if (Operation *source = behind[next].getDefiningOp(); source && !isHostValue(behind[next]))
      behind.insert_range(source->getOperands());
  if (!op || found.rows.empty() || !filterIndices(reduce.getIndices(), found.key).empty() ||
      llvm::none_of(behind, [](Value value) { return value.getDefiningOp<ReadOp>(); }))
    return std::nullopt;

  enum Source : uint8_t { Row, Column, Summed, Key };
  Dependences dependences;
  for (auto [indices, source] : {std::pair(ValueRange(found.rows), Row),
                                 {found.columns, Column},
                                 {reduce.getIndices(), Summed},
                                 {found.key, Key}})
    for (Value index : indices)
      dependences.addSource(index, source);
  constexpr SourceSet ofFactor = 1 << Row | 1 << Summed,
                      ofWeights = 1 << Column | 1 << Summed | 1 << Key;
  if (dependences.get(weights.getResult()) != ofWeights)
    return std::nullopt;
  SetVector<Value, Values> factors;
  for (Operation &user : reduce.getBlock()) {
    SourceSet own = dependences.get(user.getResults());
    if (isa<ReadOp>(user) && (own & ofFactor) == ofFactor && own != ofFactor)
      return std::nullopt;
    for (Value operand : user.getOperands())
      if (own != ofFactor && dependences.get(operand) == ofFactor) {
        while (
            isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(operand.getDefiningOp()))
          operand = operand.getDefiningOp()->getOperand(0);
        if (!operand.getType().isInteger(1))
          factors.insert(operand);
      }
  }
  found.factors = factors.takeVector();
  return found.factors.empty() ? std::nullopt : std::optional(found);
}

bool Product::treatsStrayKeysAlike(IndexAnalysis &analysis) const {
  using enum arith::CmpIPredicate;
  int64_t fewest = analysis.getRange(keyCount).min;
  return llvm::all_of(key.getUses(), [&](OpOperand &use) {
    if (auto read = dyn_cast<ReadOp>(use.getOwner()))
      return getArrayExtents(read.getArray())[use.getOperandNumber() - 1] == keyCount;
    auto test = dyn_cast<arith::CmpIOp>(use.getOwner());
    if (!test)
      return false;
    // Whether it asks if the key is below the other operand, and not if it is at most that.
    bool isLeft = use.getOperandNumber() == 0;
    bool isStrict = llvm::is_contained({slt, sge, ult, uge}, test.getPredicate()) == isLeft;
    bool isEquality = llvm::is_contained({eq, ne}, test.getPredicate());
    Value other = test->getOperand(isLeft);
    if (other == keyCount)
      return isStrict && !isEquality;
    return analysis.getRange(other).isWithin(isStrict || isEquality ? 0 : -1,
                                             fewest - (isEquality || !isStrict));
  });
}

std::optional<Product> Product::match(MapOp map, int64_t waste) {
  constexpr int64_t rowsPerWaste = 4;
  ReduceOp reduce = getReduction(map);
  if (!reduce || !reduce.getOps<IndexScope>().empty() || hasProduct(reduce) ||
      !llvm::equal(getElements(map), reduce.getResults()))
    return std::nullopt;
  IndexAnalysis analysis;
  auto matchKey = [&](ReadOp read, Value key) {
    std::optional<Product> found = match(reduce, read, key);
    return found && countMost(analysis, found->rows) > double(rowsPerWaste) * double(waste)
               ? found
               : std::nullopt;
  };
  for (ReadOp read : reduce.getOps<ReadOp>())
    for (auto [subscript, extent] :
         llvm::zip(read.getSubscripts(), getArrayExtents(read.getArray()))) {
      if (std::optional<Product> found = matchKey(read, subscript)) {
        found->keyCount = extent, found->mayStray = bool(read.getMask());
        if (!found->mayStray || found->treatsStrayKeysAlike(analysis))
          return found;
      }
      // A key with a known range may also pick a block of one dimension.
      for (Value atom : llvm::to_vector(analysis.getForm(subscript).terms.keys()))
        if (analysis.getRange(atom).isWithin(0, analysis.getRange(extent).max))
          if (std::optional<Product> found = matchKey(read, atom))
            return found;
    }
  return std::nullopt;
}

/// A product that was rewritten.
struct Tiled {
  const PaddedTiles *tiles;
  /// Over the tiles, their rows and the columns.
  MapOp map;
  /// Which dimensions of the source's map were the rows.
  SmallVector<bool> isRow;
};

/// Copies the code of a row, and takes the results of an earlier product of the same tiles as they
/// lie.
class RowCloner : public Cloner {
public:
  RowCloner(const PaddedTiles &tiles, const DenseMap<Operation *, Tiled> &earlier, ValueRange rows,
            ValueRange slot)
      : Cloner(tiles.builder), number(tiles.getNumber(slot[0], slot[1])), tiles(tiles),
        earlier(earlier), rows(rows), slot(slot.take_front(2)) {
    mapping.map(rows, tiles.getPoint(number));
  }

  Value isUsed() const { return builder.less(builder.index(-1), number); }

  Value number;
  bool readsTiled = false;

private:
  Value cloneRead(ReadOp read) override {
    auto source = earlier.find(read.getArray().getDefiningOp());
    if (source == earlier.end() || source->second.tiles != &tiles)
      return Cloner::cloneRead(read);
    Values ofRows, subscripts = slot;
    for (auto [subscript, isRow] : llvm::zip(read.getSubscripts(), source->second.isRow))
      isRow ? ofRows.push_back(subscript) : subscripts.push_back(clone(subscript));
    // An index with one value is no row of either.
    if (ofRows != rows)
      return Cloner::cloneRead(read);
    readsTiled = true;
    return builder.read(
        source->second.map->getResult(cast<OpResult>(read.getArray()).getResultNumber()),
        subscripts, builder.conjoin(clone(read.getMask()), {}));
  }

  const PaddedTiles &tiles;
  const DenseMap<Operation *, Tiled> &earlier;
  Values rows, slot;
};

class Grouper {
public:
  Grouper(KernelOp kernel, const Grouping &options)
      : kernel(kernel), options(options), builder(&kernel.getBody()->front()) {}

  void run(ArrayRef<Product> products);

private:
  const PaddedTiles &getTiles(const Product &product);
  Values getExtents(const PaddedTiles &tiles, ValueRange others) {
    Values extents{tiles.count, builder.index(tiles.length)};
    extents.append(isaac::getExtents(others));
    return extents;
  }
  /// A map over the tiles, their rows and `others`, of which the tiles in use hold `values`. Null
  /// if those are better gathered where they are needed.
  MapOp storeTiled(const PaddedTiles &tiles, ValueRange rows, ValueRange others, ValueRange values);
  void tile(const Product &product);
  /// Gives each read in `map` of a slice of an earlier product a product of its own. Those can then
  /// share a launch, with `map` as their epilogue.
  void separateSlices(MapOp map);
  /// Replaces the results of `map`, which has the product's indices, by a scatter from the tiles.
  void sendBack(const PaddedTiles &tiles, MapOp map, ValueRange rows);
  void finish(const Product &product);
  /// The uses that an output depends on. Nothing is erased while the builder lives.
  SmallVector<OpOperand *> getLiveUses(MapOp map);

  KernelOp kernel;
  Grouping options;
  FoldingBuilder builder;
  std::deque<PaddedTiles> allTiles;
  DenseMap<Operation *, Tiled> tiled;
  SmallVector<MapOp> epilogues;
};

const PaddedTiles &Grouper::getTiles(const Product &product) {
  // Keys out of range get a bucket before the others, and one after them.
  Value keyCount = product.keyCount ? builder.add(product.keyCount, product.mayStray ? 2 : 0)
                                    : builder.index(builder.analysis.getRange(product.key).max + 1);
  Values extents = isaac::getExtents(product.rows);
  Buckets buckets(builder, extents, keyCount, [&](Value number) {
    Value key =
        Cloner(builder, product.rows, unflatten(builder, number, extents)).clone(product.key);
    return product.mayStray
               ? builder.add(builder.max(builder.min(key, product.keyCount), builder.index(-1)), 1)
               : key;
  });
  buckets.sorted = cast<MapOp>(builder.share(buckets.sorted));
  for (const PaddedTiles &known : allTiles)
    if (known.buckets.sorted == buckets.sorted && known.buckets.pointExtents == extents)
      return known;
  // Most keys then fill one tile, if they are spread evenly.
  double usual = countMost(builder.analysis, product.rows) /
                 double(std::max<int64_t>(builder.analysis.getRange(keyCount).max, 1));
  auto length = int64_t(llvm::PowerOf2Ceil(uint64_t(std::clamp(1.5 * usual, 16.0, 128.0))));
  return allTiles.emplace_back(buckets, options.rows ? options.rows : length);
}

MapOp Grouper::storeTiled(const PaddedTiles &tiles, ValueRange rows, ValueRange others,
                          ValueRange values) {
  Values extents = getExtents(tiles, others);
  bool readsTiled = false;
  auto buildValues = [&](ValueRange indices, bool masks) {
    RowCloner cloner(tiles, tiled, rows, indices);
    cloner.mapping.map(others, indices.drop_front(2));
    cloner.mask = masks ? cloner.isUsed() : Value();
    Values copies = cloner.clone(values);
    readsTiled = cloner.readsTiled;
    return copies;
  };
  // What follows from an earlier product is a map of its own, which can be its epilogue.
  MapOp epilogue =
      buildMap(builder, extents, [&](ValueRange indices) { return buildValues(indices, false); });
  if (readsTiled)
    epilogues.push_back(epilogue);
  else if (options.gathers)
    return {};
  return scatterTiles(tiles, extents, extents, values.getTypes(), [&](ValueRange indices) {
    Values yielded = readsTiled ? readAll(builder, epilogue, indices) : buildValues(indices, true);
    llvm::append_range(yielded, indices);
    yielded.push_back(orTrue(builder, {}));
    return yielded;
  });
}

void Grouper::tile(const Product &product) {
  builder.setInsertionPoint(product.map);
  builder.setLoc(product.map.getLoc());
  const PaddedTiles &tiles = getTiles(product);
  Values summed = filterIndices(product.reduce.getIndices(), product.factors);
  MapOp factors = storeTiled(tiles, product.rows, summed, product.factors);
  MapOp map =
      buildMap(builder, getExtents(tiles, product.columns), [&](ValueRange indices) -> Values {
        auto buildTerms = [&](ValueRange own) {
          RowCloner cloner(tiles, tiled, product.rows, indices);
          cloner.mapping.map(product.columns, indices.drop_front(2));
          cloner.mapping.map(product.reduce.getIndices(), own);
          cloner.mapping.map(product.key,
                             builder.add(tiles.getKey(indices[0]), -int64_t(product.mayStray)));
          Values subscripts = indices.take_front(2);
          subscripts.append(cloner.clone(summed));
          if (factors)
            cloner.mapping.map(product.factors, readAll(builder, factors, subscripts));
          return cloner.clone(product.reduce.getTerms());
        };
        return buildReduce(builder, product.reduce.getCombiners(), product.reduce.getExtents(),
                           product.reduce.getResultTypes(), buildTerms)
            .getResults();
      });
  tiled[product.map] = {&tiles, map,
                        llvm::map_to_vector(product.map.getIndices(), [&](Value index) {
                          return llvm::is_contained(product.rows, index);
                        })};
}

SmallVector<OpOperand *> Grouper::getLiveUses(MapOp map) {
  SmallVector<OpOperand *> uses;
  SetVector<Operation *> live;
  live.insert(&kernel.getBody()->back());
  for (size_t next = 0; next < live.size(); ++next) {
    for (Region &region : live[next]->getRegions())
      live.insert(&region.front().back());
    for (OpOperand &use : live[next]->getOpOperands())
      if (Operation *source = use.get().getDefiningOp()) {
        live.insert(source);
        if (source == map)
          uses.push_back(&use);
      }
  }
  return uses;
}

void Grouper::separateSlices(MapOp map) {
  llvm::MapVector<Operation *, SmallVector<ReadOp>> slices;
  for (ReadOp read : map.getOps<ReadOp>())
    if (auto source = read.getArray().getDefiningOp<MapOp>(); source && getReduction(source))
      slices[source].push_back(read);
  for (auto &[op, reads] : slices) {
    auto source = cast<MapOp>(op);
    if (reads.size() != getLiveUses(source).size() ||
        double(reads.size()) * countMost(builder.analysis, map.getIndices()) >
            countMost(builder.analysis, source.getIndices()))
      continue;
    for (ReadOp read : reads) {
      if (read.getMask() ||
          filterIndices(map.getIndices(), read.getSubscripts()).size() != map.getIndices().size())
        continue;
      builder.setInsertionPoint(read);
      MapOp slice = buildMap(builder, map.getExtents(), [&](ValueRange indices) {
        Values subscripts = Cloner(builder, map.getIndices(), indices).clone(read.getSubscripts());
        return Cloner(builder, source.getIndices(), subscripts).clone(getElements(source));
      });
      read.replaceAllUsesWith(builder.read(
          slice.getResult(cast<OpResult>(read.getArray()).getResultNumber()), map.getIndices()));
    }
  }
}

void Grouper::sendBack(const PaddedTiles &tiles, MapOp map, ValueRange rows) {
  builder.setInsertionPoint(map);
  Values columns = llvm::filter_to_vector(
      ValueRange(map.getIndices()), [&](Value index) { return !llvm::is_contained(rows, index); });
  Values extents = getExtents(tiles, columns);
  MapOp values = buildMap(builder, extents, [&](ValueRange indices) {
    RowCloner cloner(tiles, tiled, rows, indices);
    cloner.mapping.map(columns, indices.drop_front(2));
    return cloner.clone(getElements(map));
  });
  map.replaceAllUsesWith(scatterTiles(tiles, map.getExtents(), extents, getElements(map).getTypes(),
                                      [&](ValueRange indices) {
                                        RowCloner cloner(tiles, tiled, rows, indices);
                                        cloner.mapping.map(columns, indices.drop_front(2));
                                        Values yielded = readAll(builder, values, indices);
                                        yielded.append(cloner.clone(map.getIndices()));
                                        yielded.push_back(cloner.isUsed());
                                        return yielded;
                                      }));
}

/// What still reads the source's map gets its rows back in their order, after all of the epilogue
/// that can be done before.
void Grouper::finish(const Product &product) {
  MapOp map = product.map;
  const Tiled &own = tiled[map];
  SmallVector<OpOperand *> uses = getLiveUses(map);
  auto reads =
      llvm::map_to_vector(uses, [](OpOperand *use) { return dyn_cast<ReadOp>(use->getOwner()); });
  if (reads.empty())
    return;
  auto reader = reads.front() ? dyn_cast<MapOp>(reads.front()->getParentOp()) : MapOp();
  auto isAligned = [&](ReadOp read) {
    return read && read->getParentOp() == reader &&
           llvm::equal(read.getSubscripts(), reads.front().getSubscripts()) &&
           read.getSubscripts().size() == reader.getIndices().size() &&
           llvm::all_of_zip(read.getSubscripts(), map.getExtents(),
                            [&](Value subscript, Value extent) {
                              return getIndexExtent(subscript) == extent &&
                                     llvm::count(read.getSubscripts(), subscript) == 1;
                            });
  };
  if (reader && reader.getOps<IndexScope>().empty() && llvm::all_of(reads, isAligned)) {
    Values rows;
    for (auto [subscript, isRow] : llvm::zip(reads.front().getSubscripts(), own.isRow))
      if (isRow)
        rows.push_back(subscript);
    return sendBack(*own.tiles, reader, rows);
  }

  auto getRounding = [](ReadOp read) {
    return read && read->hasOneUse() ? dyn_cast<arith::TruncFOp>(*read->user_begin()) : nullptr;
  };
  arith::TruncFOp rounding = map.getNumResults() == 1 ? getRounding(reads.front()) : nullptr;
  bool rounds = rounding && llvm::all_of(reads, [&](ReadOp read) {
                  return getRounding(read) && getRounding(read).getType() == rounding.getType();
                });
  // The columns come last, so that the epilogue writes whole runs.
  auto order = llvm::to_vector(llvm::seq<int64_t>(map.getIndices().size()));
  if (!llvm::is_contained(reads, ReadOp()))
    llvm::sort(order, [&](int64_t a, int64_t b) {
      return std::pair(!own.isRow[a], a) < std::pair(!own.isRow[b], b);
    });
  auto permute = [&](ValueRange values, ArrayRef<int64_t> places) {
    return Values(llvm::map_range(places, [&](int64_t place) { return values[place]; }));
  };
  builder.setInsertionPointAfter(map);
  MapOp copy = buildMap(builder, permute(map.getExtents(), order), [&](ValueRange indices) {
    Values subscripts(indices.size());
    for (auto [dimension, index] : llvm::zip(order, indices))
      subscripts[dimension] = index;
    Values elements = readAll(builder, map, subscripts);
    return rounds ? Values{builder.remake(rounding, elements)} : elements;
  });
  for (auto [use, read] : llvm::zip(uses, reads)) {
    Value array = copy.getResult(cast<OpResult>(use->get()).getResultNumber());
    if (!read) {
      use->set(array);
      continue;
    }
    builder.setInsertionPoint(read);
    Operation *replaced = rounds ? getRounding(read).getOperation() : read.getOperation();
    replaced->getResult(0).replaceAllUsesWith(
        builder.read(array, permute(read.getSubscripts(), order), read.getMask()));
  }
  Values rows;
  for (auto [index, dimension] : llvm::zip(copy.getIndices(), order))
    if (own.isRow[dimension])
      rows.push_back(index);
  sendBack(*own.tiles, copy, rows);
}

void Grouper::run(ArrayRef<Product> products) {
  for (const Product &product : products)
    tile(product);
  for (const Product &product : llvm::reverse(products))
    finish(product);
  for (MapOp map : epilogues)
    separateSlices(map);
}

} // namespace

bool rewriteGrouped(KernelOp kernel, const Grouping &options, bool rewrites) {
  SmallVector<Product, 0> products;
  for (MapOp map : kernel.getOps<MapOp>())
    if (std::optional<Product> product = Product::match(map, options.waste))
      products.push_back(*product);
  if (rewrites && !products.empty()) {
    Grouper(kernel, options).run(products);
    eraseDeadOps(kernel);
  }
  return !products.empty();
}

} // namespace mlir::isaac
