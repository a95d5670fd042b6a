#include "Transforms/Program/Indices.h"

#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Contraction.h"

namespace mlir::isaac {
namespace {

constexpr int64_t maxUnrolledTerms = 4;
constexpr size_t maxSplitRank = 8;

/// Whether `reduce` subtracts its index `tap` from one of its results' indices.
bool isSubtracted(IndexAnalysis &analysis, ReduceOp reduce, Value tap) {
  SmallVector<Value> outer = getEnclosingIndices(reduce);
  return llvm::any_of(reduce.getBlock(), [&](Operation &op) {
    if (!isa<arith::AddIOp, arith::SubIOp>(op) || !op.getResult(0).getType().isInteger(64))
      return false;
    LinearForm form = analysis.getForm(op.getResult(0));
    return form.terms.lookup(tap) < 0 &&
           llvm::any_of(outer, [&](Value index) { return form.terms.lookup(index) > 0; });
  });
}

/// A dimension of a map, and the size of the groups that it is cut into.
struct Split {
  /// `values` with the dimension's replaced by these two.
  SmallVector<Value> apply(ValueRange values, Value group, Value member) const {
    SmallVector<Value> longer = values;
    longer[dimension] = member;
    longer.insert(longer.begin() + dimension, group);
    return longer;
  }

  size_t dimension;
  int64_t size;
};

std::optional<Split> findSplit(MapOp map) {
  ReduceOp reduce = getReduction(map);
  auto isReadOfMap = [](Operation *user) {
    auto read = dyn_cast<ReadOp>(user);
    return read && !read->use_empty() && read.getArray().getDefiningOp<MapOp>();
  };
  for (auto [dimension, index, extent] : llvm::enumerate(map.getIndices(), map.getExtents()))
    for (Operation *user : index.getUsers()) {
      auto quotient = dyn_cast<FloorDivOp>(user);
      int64_t size = quotient ? matchInteger(quotient.getRhs()).value_or(0) : 0;
      int64_t count = matchInteger(extent).value_or(0);
      if (size > 1 && count > size && count % size == 0 &&
          ((reduce && !getProducts(reduce.getTerms().front()).empty()) ||
           llvm::any_of(quotient->getUsers(), isReadOfMap)))
        return Split{dimension, size};
    }
  return std::nullopt;
}

/// Whether `map` is assigned to memory that the kernel reads, and so must keep the reads' view.
bool isAssignedInPlace(MapOp map, ReturnOp outputs) {
  for (auto [value, buffer] : llvm::zip(outputs.getValues(), outputs.getBuffers()))
    if (value.getDefiningOp() == map)
      for (Operation *view : buffer.getDefiningOp<BufferOp>().getMemory().getUsers())
        if (llvm::any_of(view->getUsers(), llvm::IsaPred<ReadOp>))
          return true;
  return false;
}

/// Gives the map that takes the place of `map`.
MapOp splitIndex(FoldingBuilder &builder, MapOp map, Split split, ReturnOp outputs) {
  builder.setInsertionPoint(map);
  builder.setLoc(map.getLoc());
  SmallVector<Value> extents =
      split.apply(map.getExtents(), builder.floorDiv(map.getExtents()[split.dimension], split.size),
                  builder.index(split.size));
  MapOp grouped = buildMap(builder, extents, [&](ValueRange indices) {
    SmallVector<Value> joined = indices;
    Value *group = &joined[split.dimension];
    group[1] = builder.add(builder.mul(group[0], split.size), group[1]);
    joined.erase(group);
    return Cloner(builder, map.getIndices(), joined).clone(getElements(map));
  });

  for (auto [old, array] : llvm::zip(map.getResults(), grouped.getResults())) {
    for (Operation *user : llvm::to_vector(old.getUsers()))
      if (auto read = dyn_cast<ReadOp>(user)) {
        builder.setInsertionPoint(read);
        Value at = read.getSubscripts()[split.dimension];
        Value group = builder.floorDiv(at, split.size), member = builder.floorMod(at, split.size);
        read.replaceAllUsesWith(
            builder.read(array, split.apply(read.getSubscripts(), group, member), read.getMask()));
      }
    for (auto [value, buffer] :
         llvm::zip(outputs.getValuesMutable(), outputs.getBuffersMutable())) {
      if (value.get() != old)
        continue;
      builder.setInsertionPoint(outputs);
      auto view = buffer.get().getDefiningOp<BufferOp>();
      Value stride = view.getStrides()[split.dimension];
      value.set(array);
      buffer.set(
          BufferOp::create(builder, array.getType(), view.getMemory(), extents,
                           split.apply(view.getStrides(), builder.mul(stride, split.size), stride),
                           view.getOffset()));
    }
  }
  return grouped;
}

} // namespace

void reverseTaps(KernelOp kernel) {
  kernel.walk([](ReduceOp reduce) {
    auto filter = reduce.getTerms().front().getDefiningOp<arith::SelectOp>();
    if (filter ? reduce.getIndices().size() < 2 || getProducts(filter.getTrueValue()).empty()
               : !Contraction::match(reduce))
      return;
    IndexAnalysis analysis;
    auto taps = llvm::filter_to_vector(reduce.getIndices(), [&](Value index) {
      return matchInteger(getIndexExtent(index)) && isSubtracted(analysis, reduce, index);
    });
    auto builder = ImplicitLocOpBuilder::atBlockBegin(reduce.getLoc(), &reduce.getBlock());
    for (Value tap : taps) {
      Value last =
          arith::ConstantIntOp::create(builder, *matchInteger(getIndexExtent(tap)) - 1, 64);
      auto reversed = arith::SubIOp::create(builder, last, tap);
      tap.replaceAllUsesExcept(reversed, reversed);
    }
  });
}

bool unrollShortSums(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  bool changed = false;
  for (MapOp map : kernel.getOps<MapOp>()) {
    ReduceOp reduce = getReduction(map);
    if (!reduce || reduce.getExtents().size() != 1 || reduce.getNumResults() != 1 ||
        reduce.getCombiners().front() != Combiner::Sum || !isa<FloatType>(reduce.getType(0)))
      continue;
    int64_t count = matchInteger(reduce.getExtents().front()).value_or(0);
    if (count < 1 || count > maxUnrolledTerms || llvm::none_of(map->getUsers(), [&](auto *user) {
          return isa<ReduceOp>(user->getParentOp()) &&
                 getEnclosingIndices(user).size() > map.getIndices().size() &&
                 map.getIndices().size() > 1;
        }))
      continue;
    builder.setInsertionPoint(reduce);
    builder.setLoc(reduce.getLoc());
    Value total = builder.zero(reduce.getType(0));
    for (int64_t term : llvm::seq(count)) {
      Cloner cloner(builder, reduce.getIndices(), builder.index(term));
      cloner.mapping.map(getInputs(reduce), getInputs(reduce));
      total = builder.make<arith::AddFOp>(total, cloner.clone(reduce.getTerms().front()));
    }
    reduce.getResult(0).replaceAllUsesWith(total);
    changed = true;
  }
  eraseDeadOps(kernel);
  return changed;
}

void splitGroupedIndices(KernelOp kernel) {
  auto outputs = cast<ReturnOp>(kernel.getBody()->back());
  FoldingBuilder builder(outputs);
  // The readers of a map that was split now divide their own index, so the split spreads to them.
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
    while (map.getIndices().size() < maxSplitRank && !isAssignedInPlace(map, outputs)) {
      std::optional<Split> split = findSplit(map);
      if (!split)
        break;
      map = splitIndex(builder, map, *split, outputs);
    }
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
