// The loop of a reduction, which GEMM, convolution and attention share with every other.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Signedness.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Launch/Tiler.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

/// A sum's rounding error grows with the terms that are added one after another.
constexpr int64_t stepsPerBlock = 32;

bool feedsLoop(ReduceOp reduce) {
  Dependences dependences(reduce.getResults());
  return llvm::any_of(reduce->getBlock()->getOps<IndexScope>(), [&](IndexScope scope) {
    auto other = dyn_cast<ReduceOp>(*scope);
    return !(other && other.getGuard()) && dependences.get(getInputs(scope));
  });
}

/// It carries a tile for each result: first those of the products, if there are any. A weight adds
/// its maximum, unless that is a result.
class Tiler::Fold {
public:
  Fold(Tiler &tiler, ReduceOp reduce);

  SmallVector<Value> build();

private:
  using Partials = SmallVector<Value>;

  bool isOwnIndex(Value term) { return llvm::equal(reduce.getIndices(), ArrayRef(term)); }
  size_t countProducts() const { return products ? products->sums.size() : 0; }
  /// The states that are neither products nor the weight's maximum.
  SmallVector<State> getPlainStates();
  Value getTermTile(size_t slot, Value term);

  SmallVector<int64_t> getBlockLengths();
  Partials buildSteps(const Steps &range, ArrayRef<int64_t> blocks, const Partials &initial);
  Partials buildStep(Partials partials);
  void accumulate(ArrayRef<State> states, ArrayRef<Value> tiles, Partials &partials);
  void accumulateTerms(Partials &partials);
  void accumulateProducts(Partials &partials);
  void merge(ArrayRef<State> states, Partials &partials, bool inCluster, bool isWritten);
  void mergeAll(Partials &partials);

  /// Moves the sums that are weighed from one level to another.
  void rescale(Partials &partials, Value from, Value to, bool isSeldom = false);
  void raiseTop(Partials &partials, Value top) {
    rescale(partials, std::exchange(partials[topState.first], top), top);
  }
  bool gainsByLooseLevel();
  void weighStep(Partials &partials);

  Tiler &tiler;
  TileBuilder &builder;
  ReduceOp reduce;
  std::optional<Contraction> products;
  WeightOp weight;
  /// Of the weight's maximum.
  State topState{};
  /// Whether the weights are relative to a level that follows the maximum loosely. It is carried
  /// last.
  bool isLoose = false;

  SmallVector<Combiner> combiners;
  SmallVector<Value> terms;
  Partials identities;
  Steps steps;
};

Tiler::Fold::Fold(Tiler &tiler, ReduceOp reduce)
    : tiler(tiler), builder(tiler.builder), reduce(reduce), products(Contraction::match(reduce)),
      weight(getWeight(reduce)), combiners(reduce.getCombiners()), terms(reduce.getTerms()),
      steps(tiler.planSteps(reduce)) {
  if (products && !products->isRaised())
    products.reset();
  // A product's threads agree on the steps that its filter leaves, so a split can share out those.
  if (!products)
    tiler.shareSteps(reduce, steps);
  tiler.shortenByFilter(reduce, steps);
  if (products)
    tiler.shareSteps(reduce, steps);
  if (weight) {
    topState = {Combiner::Max, findTop(weight).value_or(terms.size()), 1};
    if (topState.first == terms.size())
      combiners.push_back(Combiner::Max), terms.push_back(weight.getExponent());
  }

  SmallVector<Value> outer = getEnclosingIndices(reduce);
  Dependences onOuter(outer);
  SmallVector<TypedAttr> values = getIdentities(combiners, ValueRange(terms).getTypes());
  for (State state : getStates(combiners)) {
    // A state beside a product lacks its columns, and so does a product that feeds one. Other
    // states have one shape, so that they are merged together.
    SourceSet used = onOuter.get(
        products || weight ? ArrayRef(terms).slice(state.first, state.width) : ArrayRef(terms));
    // A realigned index starts at another place in each row, whatever the terms use.
    SmallVector<Value> indices = llvm::filter_to_vector(
        outer, [&](Value index) { return tiler.realigner || (used & onOuter.get(index)); });
    for (TypedAttr value : ArrayRef(values).slice(state.first, state.width))
      identities.push_back(builder.broadcast(builder.constant(value), tiler.getShapeOver(indices)));
  }
}

SmallVector<State> Tiler::Fold::getPlainStates() {
  return llvm::filter_to_vector(getStates(combiners), [&](State state) {
    return state.first >= countProducts() && !(weight && state.first == topState.first);
  });
}

/// `term` over the axes of the state in `slot`, and the reduction's own.
Value Tiler::Fold::getTermTile(size_t slot, Value term) {
  Position shape = tiler.getShapeOver(reduce.getIndices());
  for (auto [size, own] : llvm::zip(shape, getShape(identities[slot])))
    size = std::max(size, own);
  return builder.broadcast(term, shape);
}

//===------------------------------------------------------------------------------------------===//
// Weights
//===------------------------------------------------------------------------------------------===//

void Tiler::Fold::rescale(Partials &partials, Value from, Value to, bool isSeldom) {
  Dependences onWeight(weight.getResult());
  for (auto [partial, term] : llvm::zip(partials, terms))
    if (onWeight.get(term) && !isZero(partial))
      partial = tiler.rescale(partial, tiler.weigh(weight.getRateAttr(), from, to), isSeldom);
}

/// It spares most steps a multiplication of every sum, for a branch in each and one after the last.
bool Tiler::Fold::gainsByLooseLevel() {
  constexpr int64_t leastSteps = 4, leastColumns = 80;
  return steps.most >= leastSteps &&
         countElements(tiler.getShapeOver(products->getIndices(products->columns))) >= leastColumns;
}

void Tiler::Fold::weighStep(Partials &partials) {
  Value mask = getMask(weight), exponent = weight.getExponent();
  Value kept = tiler.get(mask ? exponent.getDefiningOp()->getOperand(1) : exponent);
  Value tile = tiler.chooseWhereCut(
      builder.both(tiler.get(mask), tiler.getInside(reduce.getIndices())),
      getTermTile(topState.first, kept), builder.number(weight.getType(), -INFINITY));
  Partials raised = partials;
  accumulate(topState, tile, raised);
  // The sums of a product's row lie in several threads, which must weigh them alike.
  if (products)
    merge(topState, raised, /*inCluster=*/false, /*isWritten=*/false);
  Value level = raised[topState.first];
  if (isLoose) {
    partials[topState.first] = level;
    level = tiler.followLoosely(weight.getRateAttr(), partials.back(), level);
    rescale(partials, std::exchange(partials.back(), level), level, /*isSeldom=*/true);
  } else {
    raiseTop(partials, level);
  }
  tiler.tiles[weight] = tiler.weigh(weight.getRateAttr(), tile, level);
}

//===------------------------------------------------------------------------------------------===//
// A step
//===------------------------------------------------------------------------------------------===//

/// `tiles` has a term for each value of `states`.
void Tiler::Fold::accumulate(ArrayRef<State> states, ArrayRef<Value> tiles, Partials &partials) {
  for (State state : states) {
    MutableArrayRef<Value> own = MutableArrayRef(partials).slice(state.first, state.width);
    SmallVector<Value> sofar(own);
    bool isWidened = getElementTypeOrSelf(own[0]) != getElementTypeOrSelf(tiles[0]);
    if (isWidened)
      sofar = {builder.broadcast(builder.zero(getElementTypeOrSelf(tiles[0])), getShape(own[0]))};
    auto next = AccumulateOp::create(builder, ValueRange(sofar).getTypes(),
                                     packCombiners(builder.getContext(), state.combiner),
                                     tiles.take_front(state.width), sofar);
    if (isWidened)
      own[0] = builder.make<arith::AddFOp>(
          own[0], builder.make<arith::ExtFOp>(own[0].getType(), next.getResult(0)));
    else
      llvm::copy(next.getResults(), own.begin());
    tiles = tiles.drop_front(state.width);
  }
}

/// Whether `value` is zero in spare elements as it stands.
static bool vanishesOutside(Value value) {
  return stripConversions(value).getDefiningOp<WeightOp>();
}

void Tiler::Fold::accumulateTerms(Partials &partials) {
  Value inside = tiler.getInside(reduce.getIndices());
  // A contraction has far fewer factors than products.
  if (std::optional<Contraction> contraction =
          products ? std::nullopt : Contraction::match(reduce)) {
    for (bool left : {true, false})
      for (Value factor : contraction->getFactors(left)) {
        Value masked = builder.choose(inside, tiler.get(factor), builder.zero(factor.getType()));
        tiler.tiles[factor] = masked;
      }
    inside = nullptr;
  }
  SmallVector<State> states = getPlainStates();
  SmallVector<TypedAttr> values = getIdentities(combiners, ValueRange(terms).getTypes());
  SmallVector<Value> tiles;
  for (State state : states)
    for (unsigned slot : llvm::seq(state.first, state.first + state.width)) {
      Value tile = tiler.get(terms[slot]);
      // A spare element loses ties by its higher index.
      if (!vanishesOutside(terms[slot]) && !(slot == state.first + 1 && isOwnIndex(terms[slot])))
        tile = tiler.chooseWhereCut(inside, tile, builder.constant(values[slot]));
      tiles.push_back(getTermTile(slot, tile));
    }
  accumulate(states, tiles, partials);
}

void Tiler::Fold::accumulateProducts(Partials &partials) {
  auto getAxes = [&](SourceSet set) { return tiler.axes.getAxes(products->getIndices(set)); };
  SmallVector<int64_t> rows = getAxes(products->rows), columns = getAxes(products->columns),
                       depth = getAxes(products->depth);
  const Position &sizes = tiler.sizes;
  llvm::stable_sort(depth, [&](int64_t a, int64_t b) { return sizes[a] > sizes[b]; });

  Value inside = tiler.getInside(reduce.getIndices());
  DenseMap<Value, Value> operands;
  for (bool left : {true, false})
    for (Value factor : products->getFactors(left))
      operands[factor] = builder.broadcast(
          tiler.chooseWhereCut(vanishesOutside(factor) ? nullptr : inside, tiler.get(factor),
                               builder.zero(factor.getType())),
          tiler.getShapeOver(products->getIndices(products->batch | products->depth |
                                                  (left ? products->rows : products->columns))));

  Position used = sizes;
  for (Value index : products->getIndices(products->rows | products->columns)) {
    int64_t &size = used[tiler.axes.axisOf.lookup(index)];
    size = std::min(size, builder.analysis.getRange(index).max + 1);
  }
  // A scale is read before the products, which hide the wait for it.
  Value scale = tiler.get(products->scale), zero = builder.zero(getElementTypeOrSelf(partials[0]));
  Partials results = partials;
  if (scale)
    results[0] = builder.broadcast(zero, getShape(partials[0]));
  for (auto [sum, result] : llvm::zip(products->sums, results))
    for (const SignedProduct &product : sum) {
      result = GemmOp::create(builder, result.getType(), operands[product.lhs],
                              operands[product.rhs], result, rows, columns, depth, product.negated,
                              /*async=*/false, /*shuffled=*/false,
                              used == sizes ? nullptr : builder.getDenseI64ArrayAttr(used));
      Signedness signedness = Signedness::of(product.op);
      (product.lhs == product.op->getOperand(0) ? signedness : signedness.swap())
          .giveTo(result.getDefiningOp());
    }
  if (!scale) {
    partials = results;
    return;
  }
  scale = builder.choose(tiler.getInside(reduce.getIndices().drop_back()), scale, zero);
  accumulate(State{Combiner::Sum, 0, 1}, builder.apply<arith::MulFOp>({results[0], scale}),
             partials);
}

Tiler::Fold::Partials Tiler::Fold::buildStep(Partials partials) {
  if (weight)
    weighStep(partials);
  accumulateTerms(partials);
  if (products)
    accumulateProducts(partials);
  return partials;
}

//===------------------------------------------------------------------------------------------===//
// The loop
//===------------------------------------------------------------------------------------------===//

/// The steps in a block of each level of partial sums, outermost first.
SmallVector<int64_t> Tiler::Fold::getBlockLengths() {
  SmallVector<int64_t> lengths;
  if (products) {
    // Scaled sums move to ordinary additions at every step.
    if (products->scale)
      return lengths;
    int64_t flush = 0, depth = countElements(tiler.getShapeOver(reduce.getIndices()));
    for (ProductOp product : reduce.getOps<ProductOp>())
      flush = std::max<int64_t>(flush, product.getFlush());
    if (int64_t length = std::max<int64_t>(flush / depth, 1); flush && length < steps.most)
      lengths.push_back(length);
    return lengths;
  }
  bool rounds = llvm::any_of(getStates(combiners), [&](State state) {
    return state.combiner == Combiner::Sum && terms[state.first].getType().isF32();
  });
  // Each level costs a tile of registers, so a large tile gets fewer and longer ones.
  size_t levels = countElements(tiler.getShapeOver(getEnclosingIndices(reduce))) > 1024 ? 1 : 3;
  int64_t length = stepsPerBlock;
  while (levels == 1 && length * length < std::min<int64_t>(steps.most, 1 << 16))
    length *= 2;
  for (; rounds && length < steps.most && lengths.size() < levels; length *= stepsPerBlock)
    lengths.insert(lengths.begin(), length);
  return lengths;
}

Tiler::Fold::Partials Tiler::Fold::buildSteps(const Steps &range, ArrayRef<int64_t> blocks,
                                              const Partials &initial) {
  if (range.most == 1) {
    tiler.bindStep(reduce, range, range.first);
    return buildStep(initial);
  }
  auto buildBody = [&](Value number, ValueRange carried) {
    Partials partials = carried;
    if (blocks.empty()) {
      tiler.bindStep(reduce, range, number);
      return buildStep(partials);
    }
    Steps block{number, builder.min(builder.add(number, blocks.front()), range.end), range.counts,
                blocks.front()};
    Partials start = identities;
    if (weight)
      start[topState.first] = partials[topState.first];
    Partials sums = buildSteps(block, blocks.drop_front(), start);
    if (weight)
      raiseTop(partials, sums[topState.first]);
    for (State state : getStates(combiners))
      if (!weight || state.first != topState.first)
        accumulate(state, ArrayRef(sums).drop_front(state.first), partials);
    return partials;
  };
  return builder.buildLoop(range.first, range.end,
                           builder.index(blocks.empty() ? 1 : blocks.front()), initial, buildBody);
}

/// The states must have one shape.
void Tiler::Fold::merge(ArrayRef<State> states, Partials &partials, bool inCluster,
                        bool isWritten) {
  SmallVector<Combiner> kinds;
  SmallVector<Value> values;
  for (State state : states) {
    kinds.push_back(state.combiner);
    llvm::append_range(values, ArrayRef(partials).slice(state.first, state.width));
  }
  ValueRange merged =
      MergeOp::create(builder, ValueRange(values).getTypes(),
                      packCombiners(builder.getContext(), kinds), values,
                      builder.getDenseI64ArrayAttr(tiler.axes.getAxes(reduce.getIndices())),
                      inCluster, isWritten)
          .getResults();
  for (State state : states) {
    llvm::copy(merged.take_front(state.width), partials.begin() + state.first);
    merged = merged.drop_front(state.width);
  }
}

void Tiler::Fold::mergeAll(Partials &partials) {
  auto launch = dyn_cast<LaunchOp>(reduce->getParentOp());
  bool isSplit = launch && tiler.split.blocks > 1;
  if (weight && (isSplit || !products)) {
    Partials raised = partials;
    merge(topState, raised, isSplit, /*isWritten=*/false);
    raiseTop(partials, raised[topState.first]);
  }

  // Only a state of the launch's whole shape can be left to the threads that write it.
  Position whole = tiler.getShapeOver(getEnclosingIndices(reduce));
  llvm::MapVector<ArrayRef<int64_t>, SmallVector<State>> byShape;
  for (State state : getStates(combiners))
    if ((isSplit || state.first >= countProducts()) && !(weight && state.first == topState.first))
      byShape[getShape(partials[state.first])].push_back(state);
  for (auto &[shape, states] : byShape)
    merge(states, partials, isSplit, launch && shape == ArrayRef(whole) && !feedsLoop(reduce));
}

SmallVector<Value> Tiler::Fold::build() {
  SmallVector<int64_t> blocks = getBlockLengths();
  Partials initial = identities;
  // A product's loop has no registers for blocks, so a long sum beside it is carried in f64.
  for (State state : getPlainStates())
    if (Value &sum = initial[state.first];
        products && blocks.empty() && steps.most > 2 * stepsPerBlock &&
        state.combiner == Combiner::Sum && getElementTypeOrSelf(sum).isF32())
      sum = builder.broadcast(builder.zero(builder.getF64Type()), getShape(sum));
  isLoose = weight && products && blocks.empty() && gainsByLooseLevel();
  if (isLoose)
    initial.push_back(builder.broadcast(builder.constant(getLowest(weight.getType())),
                                        getShape(initial[topState.first])));
  Partials results = buildSteps(steps, blocks, initial);
  if (isLoose) {
    Value level = results.pop_back_val();
    rescale(results, level, results[topState.first]);
  }
  for (auto [result, identity] : llvm::zip(results, identities))
    if (result.getType() != identity.getType())
      result = builder.make<arith::TruncFOp>(identity.getType(), result);
  mergeAll(results);

  if (weight)
    tiler.tops[reduce] = results[topState.first];
  // A spare element before the row wins only where all tie, and then the first is the answer.
  for (State state : getStates(combiners)) {
    if (state.combiner != Combiner::ArgMax && state.combiner != Combiner::ArgMin)
      continue;
    Value &place = results[state.first + 1];
    if (isOwnIndex(terms[state.first + 1]) && tiler.getMostSkew(terms[state.first + 1]))
      place = builder.apply<arith::MaxSIOp>({place, builder.index(0)});
  }
  return results;
}

SmallVector<Value> Tiler::tileReduce(ReduceOp reduce) {
  holdsProduct |= hasProduct(reduce);
  return Fold(*this, reduce).build();
}

} // namespace mlir::isaac
