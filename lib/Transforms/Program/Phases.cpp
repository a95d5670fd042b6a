// Turns a strided transposed convolution into an ordinary one with more outputs.
//
// A term of `y[p] = sum(x[(p - r) // 2] * w[r] for r if (p - r) % 2 == 0)` counts only if the tap
// has the pixel's parity. With `p = 2 * a + b`, the taps that count are `r = b + 2 * t`, and
// `z[a, b] = sum(x[a - t] * w[b + 2 * t] for t)` has a window of stride 1 and no zeros. The phase
// `b` is one more index of the weights, and `y[p]` reads `z[p // 2, p % 2]`.

#include "Transforms/Program/Phases.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Products.h"
#include "Transforms/Program/Repair.h"
#include "Transforms/Program/StridedTaps.h"

namespace mlir::isaac {
namespace {

/// Whether `value` is zero, or NaN from multiplying a zero by what isn't finite.
bool vanishes(Value value, unsigned budget = 8) {
  Operation *op = stripConversions(value).getDefiningOp();
  auto isGone = [&](Value operand) { return budget > 0 && vanishes(operand, budget - 1); };
  if (isa_and_nonnull<arith::MulFOp, arith::MulIOp>(op))
    return llvm::any_of(op->getOperands(), isGone);
  if (isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::NegFOp>(op))
    return llvm::all_of(op->getOperands(), isGone);
  return isZero(value);
}

/// An index of the map that becomes two.
struct Split : StridedTaps {
  /// The terms at the other points.
  SmallVector<Value> dropped;
  Window window;
  /// In the new map.
  Value quotient, phase;
};

class PhaseSplitter {
public:
  PhaseSplitter(FoldingBuilder &builder, MapOp map)
      : builder(builder), map(map), reduce(getReduction(map)) {}

  void run(bool sharesWindow);

private:
  void findSplits();
  Split *getSplit(Value pixel) {
    auto *found = llvm::find_if(splits, [&](const Split &split) { return split.pixel == pixel; });
    return found == splits.end() ? nullptr : found;
  }
  MapOp buildSplitMap();
  SmallVector<Value> buildTerms(ValueRange indices);
  Value mapTap(Cloner &cloner, const Split &split, Value index);
  Value filterFactors(Value term, Value isRealTap);
  SmallVector<Value> sumDroppedTerms();
  void redirect(ReadOp read, MapOp to);

  FoldingBuilder &builder;
  MapOp map;
  ReduceOp reduce;
  /// In the order of the map's indices.
  SmallVector<Split, 3> splits;
  /// The old map's indices, in terms of the new one's.
  SmallVector<Value> pixels;
  /// Whether a term that was exactly zero has become a product with zero.
  bool multipliesZeros = false;
};

void PhaseSplitter::findSplits() {
  builder.setInsertionPoint(&reduce.getBlock().back());
  for (arith::CmpIOp comparison : llvm::to_vector(reduce.getOps<arith::CmpIOp>())) {
    std::optional<StridedTaps> strided = StridedTaps::match(builder.analysis, comparison);
    if (!strided || llvm::any_of(splits, [&](const Split &known) {
          return known.pixel == strided->pixel || (known.tap && known.tap == strided->tap);
        }))
      continue;
    bool whenOff = comparison.getPredicate() == arith::CmpIPredicate::ne;
    SmallVector<Value> dropped =
        Cloner(builder, comparison.getResult(), builder.constant(builder.getBoolAttr(whenOff)))
            .clone(reduce.getTerms());
    if (llvm::all_of(dropped, [](Value term) { return vanishes(term); }))
      splits.push_back({*strided, dropped});
  }
  // Dropped terms that may be NaN are summed once for all pixels, so they must not depend on one.
  Dependences onPixel(llvm::map_to_vector(splits, [](const Split &split) { return split.pixel; }));
  llvm::erase_if(splits, [&](const Split &split) { return onPixel.get(split.dropped) != 0; });
  std::ranges::sort(splits, {}, [](const Split &split) {
    return cast<BlockArgument>(split.pixel).getArgNumber();
  });
}

/// The same sum over the same terms, but with a quotient and a phase for each pixel.
MapOp PhaseSplitter::buildSplitMap() {
  builder.setInsertionPoint(map);
  SmallVector<Value> extents;
  for (auto [index, extent] : llvm::zip(map.getIndices(), map.getExtents())) {
    if (Split *split = getSplit(index))
      extents.append({builder.ceilDiv(builder.add(extent, split->window.shift), split->stride),
                      builder.index(split->stride)});
    else
      extents.push_back(extent);
  }
  return buildMap(builder, extents, [&](ValueRange indices) {
    auto next = indices.begin();
    for (Value index : map.getIndices()) {
      pixels.push_back(*next++);
      if (Split *split = getSplit(index)) {
        split->quotient = pixels.back(), split->phase = *next++;
        pixels.back() = builder.materialize(LinearForm{{}, -split->window.shift}
                                                .add(split->quotient, split->stride)
                                                .add(split->phase, 1));
      }
    }
    Cloner cloner(builder, map.getIndices(), pixels);
    cloner.keepsInBounds = true;
    return cloner.clone(getElements(map));
  });
}

/// Has `cloner` take the tap at the window's place `index`. Gives the condition that there is one.
Value PhaseSplitter::mapTap(Cloner &cloner, const Split &split, Value index) {
  const Window &window = split.window;
  LinearForm place = LinearForm{{}, window.first}
                         .add(split.quotient, 1)
                         .add(split.phase, window.slide)
                         .add(builder.form(index), window.step);
  // What `dilation * tap` must be.
  LinearForm dilated = LinearForm{{}, -split.offset}
                           .add(place, split.stride)
                           .add(builder.form(cloner.mapping.lookup(split.pixel)), -1);
  if (!split.tap) {
    cloner.mapping.map(
        split.pixel, builder.add(cloner.mapping.lookup(split.pixel), builder.materialize(dilated)));
    return builder.equal(builder.materialize(dilated), builder.index(0));
  }
  int64_t spacing = std::abs(split.dilation);
  Value scaled = builder.materialize(LinearForm().add(dilated, split.dilation / spacing));
  Value tap = builder.floorDiv(scaled, spacing);
  cloner.mapping.map(split.tap, tap);
  // The builder can't know that the division is exact, so it is told what it does to each sum.
  for (Operation &op : reduce.getBlock()) {
    if (!isa<arith::AddIOp, arith::SubIOp>(op) || !op.getResult(0).getType().isInteger(64))
      continue;
    LinearForm old = builder.form(op.getResult(0));
    int64_t times = old.terms.lookup(split.pixel);
    if (old.terms.size() == 2 && (times == 1 || times == -1) &&
        old.terms.lookup(split.tap) == times * split.dilation)
      cloner.mapping.map(op.getResult(0),
                         builder.materialize(LinearForm{{}, old.constant}
                                                 .add({{}, split.offset}, -times)
                                                 .add(place, times * split.stride)));
  }
  return builder.conjoin(builder.isWithin(tap, getIndexExtent(split.tap)),
                         builder.equal(builder.floorMod(scaled, spacing), builder.index(0)));
}

/// Moves what is left of a filter into the factors, so that the term stays a sum of products.
Value PhaseSplitter::filterFactors(Value term, Value isRealTap) {
  Value filter = isRealTap, nothing = builder.zero(term.getType());
  if (auto choice = term.getDefiningOp<arith::SelectOp>();
      choice && isZero(choice.getFalseValue())) {
    filter = builder.conjoin(filter, choice.getCondition());
    term = choice.getTrueValue();
  }
  Dependences onPixel(llvm::map_to_vector(splits, [](const Split &s) { return s.quotient; }));
  SmallVector<SignedProduct> products = getProducts(term);
  if (!filter || products.empty() || llvm::any_of(products, [&](const SignedProduct &product) {
        return onPixel.get(product.lhs) && onPixel.get(product.rhs);
      }))
    return builder.select(filter, term, nothing);

  Value ofPixels, ofWeights;
  for (Value condition : getConjuncts(filter)) {
    Value &part = onPixel.get(condition) ? ofPixels : ofWeights;
    part = builder.conjoin(part, condition);
  }
  multipliesZeros |= isa<FloatType>(term.getType());
  Cloner cloner(builder);
  for (auto [pixel, weight, negated, op] : products) {
    if (onPixel.get(weight))
      std::swap(pixel, weight);
    cloner.mapping.map(op->getResult(0),
                       builder.remake(op, {builder.select(ofPixels, pixel, nothing),
                                           builder.select(ofWeights, weight, nothing)}));
  }
  return cloner.clone(term);
}

SmallVector<Value> PhaseSplitter::buildTerms(ValueRange indices) {
  Cloner cloner(builder, map.getIndices(), pixels);
  cloner.keepsInBounds = true;
  DenseMap<Value, Value> places;
  auto next = indices.begin();
  for (Value index : reduce.getIndices()) {
    bool isDropped = llvm::any_of(
        splits, [&](const Split &split) { return split.tap == index && split.window.taps == 1; });
    cloner.mapping.map(index, places[index] = isDropped ? builder.index(0) : *next++);
  }
  Value isRealTap;
  for (const Split &split : splits)
    isRealTap = builder.conjoin(
        isRealTap, mapTap(cloner, split, places.lookup_or(split.tap, builder.index(0))));
  return llvm::map_to_vector(cloner.clone(reduce.getTerms()),
                             [&](Value term) { return filterFactors(term, isRealTap); });
}

/// For each result, a value that is NaN if a dropped term may be and else zero; or nothing.
SmallVector<Value> PhaseSplitter::sumDroppedTerms() {
  SmallVector<Value> all;
  for (const Split &split : splits)
    all.append(split.dropped);
  if (llvm::all_of(all, [](Value term) { return isZero(term) || term.getType().isInteger(); }))
    return {};
  SmallVector<Value> kept, subscripts;
  for (int64_t number : getMembers(Dependences(map.getIndices()).get(all))) {
    kept.push_back(map.getIndices()[number]);
    subscripts.push_back(pixels[number]);
  }
  MapOp sums = buildMap(builder, llvm::map_to_vector(kept, getIndexExtent), [&](ValueRange outer) {
    auto addUp = [&](ValueRange inner) {
      Cloner cloner(builder, kept, outer);
      cloner.mapping.map(reduce.getIndices(), inner);
      SmallVector<Value> terms = cloner.clone(splits.front().dropped);
      for (const Split &split : llvm::drop_begin(splits))
        for (auto [term, other] : llvm::zip(terms, cloner.clone(split.dropped)))
          term = term == other ? term : builder.make<arith::AddFOp>(term, other);
      return terms;
    };
    return SmallVector<Value>(buildReduce(builder, reduce.getCombiners(), reduce.getExtents(),
                                          reduce.getResultTypes(), addUp)
                                  .getResults());
  });
  return readAll(builder, sums, subscripts);
}

void PhaseSplitter::redirect(ReadOp read, MapOp to) {
  builder.setInsertionPoint(read);
  SmallVector<Value> subscripts;
  for (auto [index, at] : llvm::zip(map.getIndices(), read.getSubscripts())) {
    if (Split *split = getSplit(index)) {
      Value shifted = builder.add(at, split->window.shift);
      subscripts.append(
          {builder.floorDiv(shifted, split->stride), builder.floorMod(shifted, split->stride)});
    } else {
      subscripts.push_back(at);
    }
  }
  Value array = to.getResult(cast<OpResult>(read.getArray()).getResultNumber());
  read.replaceAllUsesWith(builder.read(array, subscripts, read.getMask()));
}

void PhaseSplitter::run(bool sharesWindow) {
  builder.setLoc(map.getLoc());
  findSplits();
  if (splits.empty())
    return;
  for (Split &split : splits)
    split.window = split.findWindow(sharesWindow && &split == &splits.back());
  MapOp phased = buildSplitMap();
  ReduceOp whole = getReduction(phased);

  builder.setInsertionPoint(whole);
  SmallVector<Value> extents;
  for (auto [index, extent] : llvm::zip(reduce.getIndices(), reduce.getExtents())) {
    auto *split = llvm::find_if(splits, [&](const Split &known) { return known.tap == index; });
    if (split == splits.end() || split->window.taps > 1)
      extents.push_back(split == splits.end() ? extent : builder.index(split->window.taps));
  }
  // A sum with no index left keeps a loop of one step.
  if (extents.empty())
    extents.push_back(builder.index(1));
  SmallVector<Value> results =
      buildReduce(builder, reduce.getCombiners(), extents, reduce.getResultTypes(),
                  [&](ValueRange indices) { return buildTerms(indices); })
          .getResults();
  SmallVector<Value> dropped = sumDroppedTerms();
  for (auto [result, nanOrZero] : llvm::zip(results, dropped))
    result = builder.make<arith::AddFOp>(result, nanOrZero);
  if (multipliesZeros || !dropped.empty())
    repairResults(builder, whole);
  whole.replaceAllUsesWith(results);
  for (Operation *user : llvm::to_vector(map->getUsers()))
    redirect(cast<ReadOp>(user), phased);
}

} // namespace

void splitPhases(KernelOp kernel, bool sharesWindow) {
  FoldingBuilder builder(&kernel.getBody()->front());
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>())) {
    ReduceOp reduce = getReduction(map);
    if (reduce && llvm::equal(reduce.getResults(), getElements(map)) && !reduce.getGuard() &&
        !hasProduct(reduce) && llvm::all_equal(reduce.getResultTypes()) &&
        llvm::all_of(reduce.getCombiners(), [](Combiner kind) { return kind == Combiner::Sum; }) &&
        llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
      PhaseSplitter(builder, map).run(sharesWindow);
  }
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
