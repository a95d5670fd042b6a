// Chooses how each intermediate would lie in memory.
//
// A product writes its columns last, which is also how the next product wants its depth. Any other
// map lies as its largest input does. So the convolutions of an NCHW network run channels-last from
// the first one on, and attention's result lies with its heads side by side, as its queries did.

#include "Transforms/Builders/Cloner.h"
#include "Transforms/Regions/Steps.h"

namespace mlir::isaac {
namespace {

/// A summed index that is shorter is a filter's tap, and no depth for the tensor cores.
constexpr int64_t leastDepth = 8;

class Orderer {
public:
  explicit Orderer(KernelOp kernel) : builder(&kernel.getBody()->front()) {
    for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
      add(map);
  }

  DimensionOrders orders;

private:
  /// How far each index moves the address, where it does.
  using Steps = llvm::SmallDenseMap<Value, double>;
  /// What an order goes back to. Among inputs of one size, the later of these prevails.
  enum class Origin : uint8_t { Declaration, Argument, Product };

  double countPoints(Value array) {
    return estimatePoints(builder.analysis, getArrayExtents(array));
  }

  SmallVector<double> getStrides(Value array) {
    if (auto buffer = array.getDefiningOp<BufferOp>())
      return llvm::map_to_vector(buffer.getStrides(), [&](Value stride) {
        std::optional<int64_t> constant = matchInteger(stride);
        return constant ? std::abs(double(*constant)) : estimatePoints(builder.analysis, stride);
      });
    OperandRange extents = getArrayExtents(array);
    SmallVector<double> strides(extents.size());
    double stride = 1;
    for (unsigned dimension : llvm::reverse(orders.at(array.getDefiningOp())))
      strides[dimension] =
          std::exchange(stride, stride * estimatePoints(builder.analysis, extents[dimension]));
    return strides;
  }

  /// An index that is cut into digits counts by the least of their steps.
  void addSteps(Value subscript, double stride, Steps &steps) {
    for (auto [atom, factor] : builder.form(subscript).terms) {
      double step = stride * std::abs(double(factor));
      Operation *op = atom.getDefiningOp();
      if (isa_and_nonnull<FloorDivOp, FloorModOp>(op))
        addSteps(op->getOperand(0), step, steps);
      else if (!op && step > 0)
        steps[atom] = steps.contains(atom) ? std::min(steps[atom], step) : step;
    }
  }

  Steps getSteps(ReadOp read) {
    Steps steps;
    for (auto [subscript, stride] : llvm::zip(read.getSubscripts(), getStrides(read.getArray())))
      addSteps(subscript, stride, steps);
    return steps;
  }

  Origin getOrigin(Value array) {
    return array.getDefiningOp<BufferOp>() ? Origin::Argument
                                           : origins.lookup(array.getDefiningOp());
  }

  ReadOp findLargestRead(MapOp map) {
    ReadOp largest;
    auto merit = [&](ReadOp read) {
      return std::pair(countPoints(read.getArray()), getOrigin(read.getArray()));
    };
    map.walk([&](ReadOp read) {
      if (!largest || merit(read) > merit(largest))
        largest = read;
    });
    return largest;
  }

  bool dependsOnlyOnArguments(Value array) {
    return array.getDefiningOp<BufferOp>() || ofArguments.contains(array.getDefiningOp());
  }

  /// The only long index of a reduction over a window, if all its subscripts walk forwards.
  Value findChannel(ReduceOp reduce) {
    auto isLong = [&](Value index) {
      return builder.analysis.getRange(index).max + 1 >= leastDepth;
    };
    SmallVector<Value> channels = llvm::filter_to_vector(ValueRange(reduce.getIndices()), isLong);
    for (ReadOp read : reduce.getOps<ReadOp>())
      for (Value subscript : read.getSubscripts())
        for (auto [atom, factor] : builder.form(subscript).terms)
          if (factor < 0 || atom.getDefiningOp())
            return nullptr;
    return channels.size() == 1 ? channels.front() : nullptr;
  }

  /// Gives a filter whose taps lie last a copy with the dimension of `index` there.
  void repackFilter(ReadOp read, Value index) {
    const auto place = llvm::find(read.getSubscripts(), index);
    auto reduce = dyn_cast<ReduceOp>(read->getParentOp());
    if (!reduce || place == read.getSubscripts().end() || !dependsOnlyOnArguments(read.getArray()))
      return;
    Steps steps = getSteps(read);
    auto isLastTap = [&](Value tap) {
      return steps.lookup(tap) == 1 && llvm::is_contained(read.getSubscripts(), tap) &&
             builder.analysis.getRange(tap).isWithin(0, leastDepth - 2) &&
             builder.analysis.getRange(tap).max > 0;
    };
    if (steps.lookup(index) <= 1 || llvm::none_of(reduce.getIndices(), isLastTap))
      return;
    builder.setInsertionPoint(read);
    builder.setLoc(read.getLoc());
    MapOp copy = buildMap(builder, getArrayExtents(read.getArray()), [&](ValueRange indices) {
      return SmallVector{builder.read(read.getArray(), indices)};
    });
    auto last = unsigned(place - read.getSubscripts().begin());
    SmallVector<unsigned> &order = orders[copy];
    for (unsigned dimension : llvm::seq<unsigned>(read.getSubscripts().size()))
      if (dimension != last)
        order.push_back(dimension);
    order.push_back(last);
    ofArguments.insert(copy);
    read.getArrayMutable().set(copy.getResult(0));
  }

  void add(MapOp map) {
    std::optional<Factors> factors = Factors::match(map);
    ReadOp guide = factors ? factors->rows : findLargestRead(map);
    Steps steps = guide ? getSteps(guide) : Steps();
    auto isUnit = [&](Value index) { return builder.analysis.getRange(index).max == 0; };
    auto getStep = [&](unsigned dimension) {
      Value index = map.getIndices()[dimension];
      return isUnit(index) ? INFINITY : steps.lookup(index);
    };
    auto order = llvm::to_vector(llvm::seq<unsigned>(map.getIndices().size()));
    if (factors || (guide && llvm::all_of(order, [&](unsigned dimension) {
                      return getStep(dimension) > 0;
                    }))) {
      llvm::stable_sort(order, [&](unsigned a, unsigned b) { return getStep(a) > getStep(b); });
      origins[map] = factors ? Origin::Product : getOrigin(guide.getArray());
    }
    orders[map] = order;

    if (factors) {
      if (Value channel = findChannel(cast<ReduceOp>(factors->columns->getParentOp())))
        repackFilter(factors->columns, channel);
    } else if (!order.empty() && getStep(order.back()) == 1) {
      // A depthwise filter is walked along the channels, if those lie last in the image.
      for (ReduceOp reduce : map.getOps<ReduceOp>())
        for (ReadOp read : reduce.getOps<ReadOp>())
          if (read != guide)
            repackFilter(read, map.getIndices()[order.back()]);
    }
    if (map.getOps<IndexScope>().empty() && llvm::all_of(map.getOps<ReadOp>(), [&](ReadOp read) {
          return dependsOnlyOnArguments(read.getArray());
        }))
      ofArguments.insert(map);
  }

  FoldingBuilder builder;
  DenseMap<Operation *, Origin> origins;
  /// The elementwise maps that no reduction comes before.
  DenseSet<Operation *> ofArguments;
};

} // namespace

DimensionOrders chooseDimensionOrders(KernelOp kernel) { return Orderer(kernel).orders; }

} // namespace mlir::isaac
