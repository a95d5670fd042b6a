// Stores the factors of a product in a form that TMA can copy.
//
// The factor `pad(f(x[c, 2 * p + r - 1]), 0)` has three indices but depends only on two sums of
// them, its coordinates `c` and `2 * p + r`. A map over the coordinates holds every value that it
// takes, and is no larger than `x`. The product then reads that map at the coordinates.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/TmaAccess.h"
#include "Transforms/Analysis/TmaBuffer.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Products.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

namespace mlir::isaac {
namespace {

/// Whether `index` is summed, and its number.
std::pair<bool, unsigned> getRank(Value index) {
  return {isa<ReduceOp>(index.getParentBlock()->getParentOp()),
          cast<BlockArgument>(index).getArgNumber()};
}

struct Coordinate {
  /// The index, if the sum is nothing more.
  Value getPlainIndex() const { return sum.terms.size() == 1 ? sum.terms.front().first : nullptr; }

  /// Of indices, with no common factor.
  LinearForm sum;
  /// The values that the map holds: `extent` of them from `first`. Outside, the factors are zero.
  int64_t first = 0;
  Value extent;
  /// Whether the indices are the digits of the sum, the highest first, and each matters.
  bool isJoined = false;
};

/// The indices' part of `form`, divided by `factor` so that equal coordinates look the same.
LinearForm getCoordinateSum(const LinearForm &form, int64_t &factor) {
  auto terms = llvm::filter_to_vector(form.terms, [](auto term) { return isWalker(term.first); });
  llvm::sort(terms, [](auto lhs, auto rhs) { return getRank(lhs.first) < getRank(rhs.first); });
  factor = 0;
  for (auto [index, coefficient] : terms)
    factor = std::gcd(factor, coefficient);
  if (!terms.empty() && terms.front().second < 0)
    factor = -factor;
  LinearForm sum;
  for (auto [index, coefficient] : terms)
    sum.add(index, coefficient / factor);
  return sum;
}

bool walksBackwards(const LinearForm &subscript) {
  return llvm::any_of(subscript.terms, [](auto term) { return term.second < 0; });
}

/// The left or the right factors of a contraction.
class Side {
public:
  Side(FoldingBuilder &builder, const Contraction &contraction, bool left)
      : builder(builder), reduce(contraction.reduce), factors(contraction.getFactors(left)) {
    DenseSet<Value> seen;
    for (Value factor : factors)
      findCoordinates(factor, seen);
    separateIndices();
    for (int64_t number : getMembers(left ? contraction.rows : contraction.columns))
      ownIndices.push_back(contraction.indices[number]);
  }

  bool hasPlainCoordinate(Value index) const {
    return llvm::any_of(coordinates,
                        [&](const Coordinate &c) { return c.getPlainIndex() == index; });
  }

  /// Whether TMA can copy the factors as they are, for a product that walks `depth` fastest.
  bool isReady(Value depth) {
    return llvm::all_of(factors, [&](Value factor) {
      std::optional<Access> access = Access::of(getPlainRead(factor));
      StringRef reason;
      std::optional<TmaAccess> box =
          access ? matchTma(builder.analysis, *access, reason) : std::nullopt;
      if (!box || llvm::any_of(box->subscripts, walksBackwards))
        return false;
      const auto &walkers = box->subscripts.front().terms;
      return walkers.contains(depth) || (canTranspose() && walkers.contains(ownIndices.back()));
    });
  }

  /// Makes each of `indices` a coordinate, though the copy then repeats values.
  void setCoordinates(ArrayRef<Value> indices) {
    coordinates = llvm::map_to_vector(
        indices, [](Value index) { return Coordinate{LinearForm().add(index, 1)}; });
    overlaps = false;
  }

  /// With `ownLast`, the copy's rows lie along the side's last index if they can.
  void repack(Value depth, bool ownLast = false);
  /// Orders the coordinates as they lie in the source, so that products can share a copy.
  void followSource();

  /// The index that walks the source's contiguous dimension, if one does alone.
  Value contiguousIndex;

private:
  /// wgmma transposes only 16-bit operands, and f64 goes through registers.
  bool canTranspose() const { return getBits() == 16 || getBits() == 64; }
  unsigned getBits() const { return factors.front().getType().getIntOrFloatBitWidth(); }
  void findCoordinates(Value value, DenseSet<Value> &seen);
  void separateIndices();
  void joinShortIndices(Value depth);
  bool findRange(Coordinate &coordinate);
  MapOp buildCopy();

  FoldingBuilder &builder;
  ReduceOp reduce;
  SmallVector<Value> factors, ownIndices;
  SmallVector<Coordinate> coordinates;
  /// That of the read with the most indices.
  LinearForm address;
  bool overlaps = false;
  /// A weight has no value outside its loop.
  bool isWeighed = false;
};

void Side::findCoordinates(Value value, DenseSet<Value> &seen) {
  if (isHostValue(value) || !seen.insert(value).second)
    return;
  SmallVector<Value> inputs;
  if (Operation *op = value.getDefiningOp())
    inputs = op->getOperands();
  isWeighed |= bool(value.getDefiningOp<WeightOp>());
  if (std::optional<Access> access = Access::of(value.getDefiningOp())) {
    LinearForm own = access->estimateAddress(builder.analysis);
    for (auto [index, step] : own.terms)
      if (step == 1 && !contiguousIndex)
        contiguousIndex = index;
    if (own.terms.size() > address.terms.size())
      address = own;
  }
  if (value.getType().isInteger(64)) {
    LinearForm form = builder.form(value);
    int64_t factor = 0;
    if (LinearForm sum = getCoordinateSum(form, factor); !sum.isConstant()) {
      auto *other = llvm::find_if(coordinates, [&](const Coordinate &known) {
        return llvm::any_of(sum.terms,
                            [&](auto term) { return known.sum.terms.contains(term.first); });
      });
      if (other == coordinates.end())
        coordinates.push_back({sum});
      else
        overlaps |= !isSameForm(other->sum, sum);
      inputs = llvm::filter_to_vector(form.terms.keys(), std::not_fn(isWalker));
    }
  }
  for (Value input : inputs)
    findCoordinates(input, seen);
}

void Side::followSource() {
  std::ranges::stable_sort(coordinates, std::greater(), [&](const Coordinate &coordinate) {
    return std::abs(address.terms.lookup(coordinate.sum.terms.front().first));
  });
}

/// A coordinate that repeats no value may as well be two. In `16 * group + c` with `c < 16`, `c`
/// can then be the depth. In `phase - 2 * tap`, neither index then runs backwards or leaves gaps.
void Side::separateIndices() {
  constexpr int64_t leastDepth = 8;
  for (size_t number = 0; number < coordinates.size(); ++number) {
    LinearForm sum = coordinates[number].sum;
    if (sum.terms.size() != 2)
      continue;
    auto [outer, outerStep] = sum.terms.front();
    auto [inner, innerStep] = sum.terms.back();
    bool isGroup = innerStep == 1 && outerStep >= leastDepth &&
                   matchInteger(getIndexExtent(inner)) == outerStep &&
                   coordinates.size() < maxTmaDimensions;
    bool isPhase = (innerStep < 0 || outerStep > 1) && std::abs(innerStep) > 1 &&
                   builder.analysis.getRange(outer).max < std::abs(innerStep);
    if (!isGroup && !isPhase)
      continue;
    coordinates[number] = {LinearForm().add(outer, 1)};
    coordinates.insert(coordinates.begin() + ++number, {LinearForm().add(inner, 1)});
  }
}

/// While there are too many coordinates, makes one of the two shortest that are alike: two taps, or
/// two phases. A tile takes one value or all of such an index, and so stays a box.
void Side::joinShortIndices(Value depth) {
  constexpr int64_t mostValues = 64;
  auto getIndex = [](const Coordinate &coordinate) { return coordinate.sum.terms.front().first; };
  auto count = [&](const Coordinate &coordinate) {
    bool isWhole =
        coordinate.isJoined ||
        (coordinate.getPlainIndex() && coordinate.getPlainIndex() != depth &&
         matchInteger(coordinate.extent) == matchInteger(getIndexExtent(getIndex(coordinate))));
    return isWhole ? std::min(matchInteger(coordinate.extent).value_or(mostValues), mostValues)
                   : mostValues;
  };
  while (coordinates.size() > maxTmaDimensions) {
    std::ranges::sort(coordinates, {}, [&](const Coordinate &c) { return getRank(getIndex(c)); });
    Coordinate *outer = nullptr;
    int64_t fewest = mostValues + 1;
    for (Coordinate *first = coordinates.begin(); first + 1 != coordinates.end(); ++first)
      if (int64_t values = count(first[0]) * count(first[1]);
          values < fewest && std::max(count(first[0]), count(first[1])) < mostValues &&
          getRank(getIndex(first[0])).first == getRank(getIndex(first[1])).first)
        outer = first, fewest = values;
    if (!outer)
      return;
    *outer = {LinearForm().add(outer->sum, count(outer[1])).add(outer[1].sum), 0,
              builder.index(fewest), /*isJoined=*/true};
    coordinates.erase(outer + 1);
  }
}

bool Side::findRange(Coordinate &coordinate) {
  if (Value index = coordinate.getPlainIndex(); index && !matchInteger(getIndexExtent(index))) {
    coordinate.extent = getIndexExtent(index);
    return true;
  }
  // A value that the sum skips might lead to a read that was never proved to be in bounds.
  auto terms = llvm::to_vector(coordinate.sum.terms);
  llvm::sort(terms, [](auto lhs, auto rhs) { return std::abs(lhs.second) < std::abs(rhs.second); });
  int64_t covered = 1;
  for (auto [index, factor] : terms) {
    std::optional<int64_t> extent = matchInteger(getIndexExtent(index));
    if (!extent || std::abs(factor) > covered)
      return false;
    covered += std::abs(factor) * (*extent - 1);
  }

  Interval range = getSupportedRange(builder.analysis, coordinate.sum, factors);
  coordinate.first = range.min;
  coordinate.extent = builder.index(range.max - range.min + 1);
  return range.min <= range.max;
}

MapOp Side::buildCopy() {
  // Rows are padded to 16 bytes for TMA, and long ones to whole cache lines.
  SmallVector<Value> extents = llvm::map_to_vector(coordinates, [](auto &c) { return c.extent; });
  bool isLong = builder.analysis.getRange(extents.back()).min * getBits() >= 4096;
  int64_t multiple = (isLong ? 1024 : 128) / getBits();
  extents.back() = builder.mul(builder.ceilDiv(extents.back(), multiple), multiple);

  return buildMap(builder, extents, [&](ValueRange places) {
    Cloner cloner(builder);
    cloner.mask = builder.conjoin(builder.less(places.back(), coordinates.back().extent), {});
    // Any indices that add up to the coordinate give the same value.
    for (auto [coordinate, place] : llvm::zip(coordinates, places)) {
      Value rest = builder.add(place, coordinate.first);
      for (auto [index, factor] : coordinate.sum.terms) {
        Value share = coordinate.isJoined     ? builder.floorDiv(rest, factor)
                      : std::abs(factor) == 1 ? builder.mul(rest, factor)
                                              : builder.index(0);
        cloner.mapping.map(index, share);
        rest = coordinate.isJoined ? builder.floorMod(rest, factor)
                                   : builder.sub(rest, builder.mul(share, factor));
      }
    }
    return cloner.clone(factors);
  });
}

void Side::repack(Value depth, bool ownLast) {
  builder.setInsertionPointToStart(&reduce.getBlock());
  if (overlaps || isWeighed || isReady(depth) || !hasPlainCoordinate(depth) ||
      !llvm::all_of(coordinates, [&](Coordinate &coordinate) { return findRange(coordinate); }))
    return;
  joinShortIndices(depth);
  if (coordinates.size() > maxTmaDimensions)
    return;
  // A long contiguous row stays contiguous, which spares the copy a transposition.
  Value own = ownIndices.back();
  bool keepsRows =
      canTranspose() && hasPlainCoordinate(own) &&
      (ownLast || (contiguousIndex == own && builder.analysis.getRange(own).max >= 127));
  std::ranges::stable_partition(coordinates, [&](const Coordinate &coordinate) {
    return coordinate.getPlainIndex() != (keepsRows ? own : depth);
  });
  MapOp copy = buildCopy();
  // A copy of an earlier statement's results is still that statement.
  for (ReadOp read : copy.getOps<ReadOp>())
    if (auto source = read.getArray().getDefiningOp<MapOp>()) {
      copy.walk([&](Operation *op) { op->setLoc(source.getLoc()); });
      break;
    }

  SmallVector<Value> subscripts;
  Value mask;
  for (const Coordinate &coordinate : coordinates) {
    Value place = builder.add(builder.materialize(coordinate.sum), -coordinate.first);
    mask = builder.conjoin(mask, builder.isWithin(place, coordinate.extent));
    subscripts.push_back(place);
  }
  for (auto [factor, read] : llvm::zip(factors, readAll(builder, copy, subscripts, mask)))
    factor.replaceUsesWithIf(read, [](OpOperand &use) { return isa<ProductOp>(use.getOwner()); });
}

} // namespace

void storeFactorsWith(FoldingBuilder &builder, ReduceOp reduce, Value index, Value depth) {
  Contraction contraction = *Contraction::match(reduce);
  Dependences dependences(contraction.indices);
  bool left = dependences.get(index) & contraction.rows;
  SourceSet own = dependences.get(contraction.getFactors(left));
  Side side(builder, contraction, left);
  side.setCoordinates(llvm::filter_to_vector(
      contraction.indices, [&](Value each) { return dependences.get(each) & own; }));
  side.repack(depth);
}

Value findWindowChannel(MapOp map) {
  constexpr int64_t leastChannels = 16;
  ReduceOp reduce = getReduction(map);
  std::optional<Contraction> product = reduce ? Contraction::match(reduce) : std::nullopt;
  if (!product || !product->isRaised() || getWeight(reduce))
    return nullptr;
  IndexAnalysis analysis;
  Dependences dependences(product->indices);
  auto getLongest = [&](SourceSet set) {
    return *llvm::max_element(product->getIndices(set), [&](Value a, Value b) {
      return analysis.getRange(a).max < analysis.getRange(b).max;
    });
  };
  auto count = [&](SourceSet set) { return analysis.getRange(getLongest(set)).max + 1; };
  for (SourceSet side : {product->rows, product->columns}) {
    SourceSet taps = 0;
    for (ReadOp read : reduce.getOps<ReadOp>())
      for (Value subscript : read.getSubscripts())
        if (SourceSet set = dependences.get(subscript), own = set & side,
            summed = set & product->depth;
            own && summed && count(own) < count(summed))
          taps |= own;
    if (taps && (side & ~taps) && count(side & ~taps) >= leastChannels)
      return getLongest(side & ~taps);
  }
  return nullptr;
}

void repackFactors(FoldingBuilder &builder, ReduceOp reduce, bool left, bool right,
                   bool channelsLast) {
  std::optional<Contraction> contraction = Contraction::match(reduce);
  if (!contraction || !contraction->isRaised())
    return;
  Side lhs(builder, *contraction, /*left=*/true), rhs(builder, *contraction, /*left=*/false);
  // Both sides must be contiguous along the same summed index.
  auto merit = [&](Value index) {
    return std::tuple(lhs.hasPlainCoordinate(index) && rhs.hasPlainCoordinate(index),
                      lhs.isReady(index) + rhs.isReady(index),
                      builder.analysis.getRange(index).max);
  };
  Value depth = *llvm::max_element(reduce.getIndices(),
                                   [&](Value a, Value b) { return merit(a) < merit(b); });
  bool ownLast = channelsLast && findWindowChannel(reduce->getParentOfType<MapOp>());
  if (channelsLast)
    lhs.followSource(), rhs.followSource();
  if (left)
    lhs.repack(depth, ownLast);
  if (right)
    rhs.repack(depth, ownLast);
}

} // namespace mlir::isaac
