#include "Transforms/Launch/TileOrder.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/Maps.h"

namespace mlir::isaac {
namespace {

/// How many more terms the loops of a launch's products have, for each step along `index`.
int64_t getWorkSlope(LaunchOp launch, Value index, IndexAnalysis &analysis) {
  int64_t slope = 0;
  for (ReduceOp reduce : getUnguardedReductions(launch))
    if (hasProduct(reduce))
      for (const IndexBound &bound : getFilterBounds(analysis, reduce))
        slope += bound.form.terms.lookup(index) * (bound.isUpper ? 1 : -1);
  return slope;
}

/// Resident blocks take the tiles of every other round backwards. Where the tiles get steadily
/// shorter, that gives each block about the same work.
Value alternateRounds(TileBuilder &builder, Value number, Value blocks, Value total) {
  Value round = builder.floorDiv(number, blocks), end = builder.mul(builder.add(round, 1), blocks);
  Value isBackwards = builder.conjoin(builder.less(builder.index(0), builder.floorMod(round, 2)),
                                      builder.less(end, builder.add(total, 1)));
  Value mirrored = builder.sub(builder.add(end, -1), builder.floorMod(number, blocks));
  return builder.select(isBackwards, builder.min(mirrored, builder.add(total, -1)), number);
}

/// The tile's number along each axis. Bands keep the blocks that run at once close
/// together along both of the first two axes.
SmallVector<Value> locateInBands(TileBuilder &builder, Value number, SmallVector<Value> counts,
                                 int64_t band) {
  if (counts.size() < 2 || band == 0 || builder.analysis.getRange(counts[0]).max <= band)
    return builder.getDigits(number, counts);
  Value first = counts[0], second = counts[1];
  counts[1] = builder.mul(first, second);
  SmallVector<Value> digits = builder.getDigits(number, ArrayRef(counts).drop_front());
  Value perBand = builder.mul(second, band), inBand = builder.floorMod(digits[0], perBand);
  Value start = builder.mul(builder.floorDiv(digits[0], perBand), band),
        width = builder.index(band);
  if (builder.analysis.getDivisor(first) % band != 0)
    width = builder.max(builder.min(builder.sub(first, start), width), builder.index(1));
  // The clamps change nothing, but show the ranges to later passes.
  auto clamp = [&](Value digit, Value count) { return builder.min(digit, builder.add(count, -1)); };
  digits[0] = clamp(builder.floorDiv(inBand, width), second);
  digits.insert(digits.begin(), clamp(builder.add(start, builder.floorMod(inBand, width)), first));
  return digits;
}

double countTouchedBytes(LaunchOp launch, IndexAnalysis &analysis) {
  DenseMap<Value, double> touched;
  launch.walk([&](Operation *op) {
    if (std::optional<Access> access = Access::of(op)) {
      double &bytes = touched[access->buffer.getMemory()] = double(access->getElementBytes());
      for (Value extent : access->buffer.getExtents())
        bytes *= double(getUsualMost(analysis, extent));
    }
  });
  return llvm::sum_of(touched.values(), 0.0);
}

} // namespace

TileOrder::TileOrder(TileBuilder &builder, LaunchOp launch, ArrayRef<int64_t> walk, int64_t band,
                     const Gpu &gpu)
    : builder(builder), band(band) {
  for (int64_t axis : walk)
    slopes.push_back(getWorkSlope(launch, launch.getIndices()[axis], builder.analysis));
  // A small launch leaves the cache as it finds it, and so takes no turn.
  if (llvm::none_of(slopes, std::identity()) &&
      4 * countTouchedBytes(launch, builder.analysis) > gpu.getL2Bytes())
    direction = builder.make<DirectionOp>();
}

SmallVector<Value> TileOrder::locate(Value number, Value total, ArrayRef<Value> counts,
                                     Value residents) {
  auto mirror = [&](Value place, Value count) {
    return builder.max(builder.sub(builder.add(count, -1), place), builder.index(0));
  };
  if (residents && llvm::any_of(slopes, std::identity()))
    number = alternateRounds(builder, number, residents, total);
  if (direction)
    number =
        builder.select(builder.equal(direction, builder.index(0)), number, mirror(number, total));
  SmallVector<Value> places = locateInBands(builder, number, llvm::to_vector(counts), band);
  // The tiles with the longest loops start first.
  for (auto [place, count, slope] : llvm::zip(places, counts, slopes))
    place = slope > 0 ? mirror(place, count) : place;
  return places;
}

} // namespace mlir::isaac
