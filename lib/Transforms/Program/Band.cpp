// Makes a matrix product of a filter that has no index of its own, as in a depthwise convolution.
//
// `sum(x[q + s] * w[s] for s)` is `sum(x[t] * band[q, t] for t)`, where `band[q, t]` is `w[t - q]`
// or zero. Most of those products are wasted, but the tensor cores are still faster for large
// filters.
//
// Where the summed index is the long one, as in the filter's gradient, the band is in the result:
// `sum(x[n, q + s] * y[n, q] for n, q)` is a diagonal of `sum(x[n, t] * y[n, q] for n)`.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Products.h"
#include "Transforms/Program/Repair.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
namespace {

/// The waste grows with the row, and a small filter leaves the ordinary cores waiting for memory.
constexpr int64_t longestRow = 256, fewestTaps = 16;
/// Of a product of whole rows.
constexpr double leastDepth = 64;

/// A subscript `stride * pixel + tap` along which a read is contiguous.
struct Window {
  LinearForm sum;
  Value tap;
};

std::optional<Window> findWindow(IndexAnalysis &analysis, ReduceOp reduce) {
  for (ReadOp read : reduce.getOps<ReadOp>())
    for (auto [dim, subscript] : llvm::enumerate(read.getSubscripts())) {
      std::optional<Access> access = Access::of(read);
      LinearForm sum = analysis.getForm(subscript);
      sum.constant = 0;
      auto isWalk = [](auto term) { return isWalker(term.first) && term.second > 0; };
      auto taps = llvm::filter_to_vector(reduce.getIndices(),
                                         [&](Value index) { return sum.terms.contains(index); });
      if (access && matchInteger(access->buffer.getStrides()[dim]) == 1 && sum.terms.size() == 2 &&
          llvm::all_of(sum.terms, isWalk) && taps.size() == 1 && sum.terms.lookup(taps[0]) == 1)
        return Window{sum, taps[0]};
    }
  return std::nullopt;
}

/// Restates `reduce` as sums along the diagonals of a product. The `image` is zero below `padding`.
void sumDiagonals(FoldingBuilder &builder, ReduceOp reduce, const Window &window, Value image,
                  Value other, int64_t padding) {
  auto without = [](SmallVector<Value> indices, Value index) {
    llvm::erase(indices, index);
    return indices;
  };
  LinearForm shifts = LinearForm(window.sum).add(window.tap, -1);
  Value shift = shifts.terms.front().first;
  Value length = builder.index(builder.analysis.getRange(window.sum).max + 1);
  SmallVector<Value> outer = without(getEnclosingIndices(reduce), shift),
                     summed = without(ValueRange(reduce.getIndices()), window.tap);
  if (Dependences(shift).get(other))
    return;
  SmallVector<Value> extents = llvm::map_to_vector(outer, getIndexExtent);
  // Whole vectors of the results let TMA store them.
  extents.append({getIndexExtent(window.tap), builder.mul(builder.ceilDiv(length, 4), 4)});
  builder.setInsertionPoint(reduce);
  bool isOfSum = false;
  MapOp pairs = buildMap(builder, extents, [&](ValueRange indices) -> SmallVector<Value> {
    auto buildTerm = [&](ValueRange inner) -> SmallVector<Value> {
      auto cloneAt = [&](Value factor, Value tap) {
        Cloner cloner(builder, outer, indices.drop_back(2));
        cloner.mapping.map(summed, inner);
        cloner.mapping.map(window.tap, tap);
        cloner.keepsInBounds = true;
        return cloner.clone(factor);
      };
      Value position = builder.add(indices.back(), padding);
      Value row = cloneAt(image, builder.sub(position, builder.materialize(shifts)));
      isOfSum = !Dependences(shift).get(row);
      row = builder.select(builder.less(position, length), row, builder.zero(row.getType()));
      return {builder.make<arith::MulFOp>(row, cloneAt(other, indices[outer.size()]))};
    };
    return buildReduce(builder, Combiner::Sum, llvm::map_to_vector(summed, getIndexExtent),
                       reduce.getResultTypes(), buildTerm)
        .getResults();
  });
  if (auto sum = isOfSum ? SumOfProducts::match(getReduction(pairs)) : std::nullopt)
    raiseExactProducts(builder, *sum, {});
  if (!hasProduct(pairs))
    return;
  builder.setInsertionPoint(reduce);
  auto readDiagonal = [&](ValueRange tap) {
    Value place = builder.materialize(LinearForm{{}, -padding}.add(shifts).add(tap[0], 1));
    SmallVector<Value> subscripts = outer;
    subscripts.append({tap[0], place});
    Value isReal = builder.less(builder.index(-1), place);
    Value term = builder.read(pairs.getResult(0), subscripts, isReal);
    // The last column has the products with zero, which are NaN for an infinity.
    subscripts.back() = builder.add(length, -1);
    return SmallVector{builder.select(isReal, term, builder.read(pairs.getResult(0), subscripts))};
  };
  reduce.replaceAllUsesWith(buildReduce(builder, Combiner::Sum, getIndexExtent(window.tap),
                                        reduce.getResultTypes(), readDiagonal));
}

} // namespace

void spreadFilter(FoldingBuilder &builder, ReduceOp reduce) {
  IndexAnalysis &analysis = builder.analysis;
  std::optional<Window> window = findWindow(analysis, reduce);
  auto product = reduce.getTerms().front().getDefiningOp<arith::MulFOp>();
  int64_t taps = 1;
  for (Value extent : reduce.getExtents())
    taps *= std::min(matchInteger(extent).value_or(0), fewestTaps);
  if (!window || !product || taps < fewestTaps || !product.getType().isF32() ||
      reduce.getCombiners() != SmallVector{Combiner::Sum} || Contraction::match(reduce))
    return;
  LinearForm pixels = LinearForm(window->sum).add(window->tap, -1);
  Value image = product.getLhs(), filter = product.getRhs();
  if (Dependences(pixels.terms.front().first).get(filter))
    std::swap(image, filter);
  int64_t last = analysis.getRange(window->sum).max;
  if (last >= longestRow)
    return;

  // The row starts where its padding ends, which keeps it aligned. The taps that meet that padding
  // wrap around to the far end, where an infinite one still makes the sum NaN.
  Value length = builder.index(last + 1);
  int64_t padding = getSupportedRange(analysis, window->sum, image).min;
  if (analysis.getRange(window->tap).max > analysis.getRange(pixels).max &&
      countPoints(analysis, reduce.getIndices()) >= leastDepth * countPoints(analysis, window->tap))
    return sumDiagonals(builder, reduce, *window, image, filter, padding);
  SmallVector<Value> extents = reduce.getExtents();
  unsigned place = cast<BlockArgument>(window->tap).getArgNumber();
  extents[place] = length;
  auto buildTerm = [&](ValueRange indices) -> SmallVector<Value> {
    auto cloneAt = [&](Value factor, Value tap, Value isReal) {
      Cloner cloner(builder, reduce.getIndices(), indices);
      cloner.mapping.map(window->tap, tap);
      cloner.keepsInBounds = true;
      return builder.select(isReal, cloner.clone(factor), builder.zero(factor.getType()));
    };
    Value position = builder.add(indices[place], padding);
    Value tap = builder.sub(position, builder.materialize(pixels));
    Value wrapped = builder.floorMod(tap, length);
    return {builder.make<arith::MulFOp>(
        cloneAt(image, tap, builder.less(position, length)),
        cloneAt(filter, wrapped, builder.less(wrapped, getIndexExtent(window->tap))))};
  };
  builder.setInsertionPoint(reduce);
  ReduceOp spread =
      buildReduce(builder, reduce.getCombiners(), extents, reduce.getResultTypes(), buildTerm);
  if (std::optional<SumOfProducts> sum = SumOfProducts::match(spread))
    raiseExactProducts(builder, *sum, {});
  if (!hasProduct(spread))
    return;
  // The band's zeros don't hide an infinity elsewhere in the row.
  repairResults(builder, reduce);
  reduce.replaceAllUsesWith(spread);
  storeFactorsWith(builder, spread, pixels.terms.front().first, spread.getIndices()[place]);
}

} // namespace mlir::isaac
