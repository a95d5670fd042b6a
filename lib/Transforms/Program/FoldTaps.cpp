// Turns a strided convolution into one of stride 1 over more channels.
//
// With the tap `s = 2 * a + b`, the subscript `2 * q + s` is `2 * (q + a) + b`. The phase `b` joins
// the channel in one index, and `q + a` is a window of stride 1. Once repacked, three channels
// become a useful depth, and one patch serves all the taps.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Products.h"
#include "Transforms/Program/Repair.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
namespace {

/// The windows of one side of a contraction.
struct Windows {
  /// For each tap, the stride of its window.
  llvm::SmallMapVector<Value, int64_t, 4> strides;
  bool isLeft = false;
};

Windows findWindows(IndexAnalysis &analysis, const Contraction &contraction) {
  ReduceOp reduce = contraction.reduce;
  Dependences dependences(contraction.indices);
  Windows windows;
  for (ReadOp read : reduce.getOps<ReadOp>())
    for (Value subscript : read.getSubscripts()) {
      auto terms = llvm::to_vector(analysis.getForm(subscript).terms);
      if (terms.size() != 2 || !isWalker(terms[0].first) || !isWalker(terms[1].first))
        continue;
      if (dependences.get(terms[0].first) & contraction.depth)
        std::swap(terms[0], terms[1]);
      auto [pixel, stride] = terms[0];
      auto [tap, dilation] = terms[1];
      if (!(dependences.get(tap) & contraction.depth) || !matchInteger(getIndexExtent(tap)) ||
          !(dependences.get(pixel) & (contraction.rows | contraction.columns)))
        continue;
      windows.strides[tap] = dilation == 1 && stride <= 8 ? std::max<int64_t>(stride, 1) : 1;
      windows.isLeft = dependences.get(pixel) & contraction.rows;
    }
  return windows;
}

} // namespace

void foldTaps(FoldingBuilder &builder, ReduceOp reduce) {
  std::optional<Contraction> contraction = Contraction::match(reduce);
  if (!contraction || !contraction->isRaised() || reduce.getType(0).isF64())
    return;
  Windows windows = findWindows(builder.analysis, *contraction);
  Value channel;
  SmallVector<Value> kept, extents, radices{builder.index(1)};
  bool isPadded = false;
  for (auto [index, extent] : llvm::zip(reduce.getIndices(), reduce.getExtents())) {
    if (!channel && !windows.strides.contains(index) && matchInteger(extent)) {
      channel = index;
      radices.front() = extent;
      continue;
    }
    int64_t stride = std::max<int64_t>(windows.strides.lookup(index), 1);
    kept.push_back(index);
    extents.push_back(builder.ceilDiv(extent, stride));
    radices.insert(radices.begin() + 1, builder.index(stride));
    isPadded |= builder.analysis.getDivisor(extent) % stride != 0;
  }
  if (llvm::none_of(windows.strides, [](auto window) { return window.second > 1; }))
    return;
  extents.push_back(builder.index(1));
  for (Value radix : radices)
    extents.back() = builder.mul(extents.back(), radix);

  // The taps that are added have a weight of zero, which doesn't hide an infinity beside a window.
  if (isPadded && reduce.getType(0).isF32())
    repairResults(builder, reduce);

  auto buildTerms = [&](ValueRange indices) {
    SmallVector<Value> digits = builder.getDigits(indices.back(), radices);
    Cloner cloner(builder);
    cloner.keepsInBounds = true;
    if (channel)
      cloner.mapping.map(channel, digits.front());
    Value isRealTap;
    for (auto [old, index, phase, stride] :
         llvm::zip(kept, indices, llvm::reverse(digits), llvm::reverse(radices))) {
      Value tap = builder.add(builder.mul(index, stride), phase);
      cloner.mapping.map(old, tap);
      isRealTap = builder.conjoin(isRealTap, builder.less(tap, getIndexExtent(old)));
    }
    SmallVector<Value> weights = contraction->getFactors(!windows.isLeft);
    for (auto [weight, copy] : llvm::zip(weights, cloner.clone(weights)))
      cloner.mapping.map(weight, builder.select(isRealTap, copy, builder.zero(weight.getType())));
    return cloner.clone(reduce.getTerms());
  };
  builder.setInsertionPoint(reduce);
  reduce.replaceAllUsesWith(
      buildReduce(builder, reduce.getCombiners(), extents, reduce.getResultTypes(), buildTerms));
}

} // namespace mlir::isaac
