// Cuts indices into digits, until maps read each other at plain indices.
//
// A reshape, a split into heads or a chunk then parts no product from its epilogue. Fusion makes
// one index again of the digits that a launch walks as one.

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Indices.h"

#include <map>

namespace mlir::isaac {
namespace {

constexpr size_t maxSplitRank = 8, maxChunks = 4;
/// In each, a split spreads forwards through the whole program, and backwards by one map.
constexpr int maxRounds = 6;

/// A dimension, and the size of the groups that it is cut into.
struct Split {
  /// `values` with the dimension's replaced by these two.
  SmallVector<Value> apply(ValueRange values, Value group, Value member) const {
    SmallVector<Value> longer = values;
    longer[dimension] = member;
    longer.insert(longer.begin() + dimension, group);
    return longer;
  }

  SmallVector<Value> getExtents(FoldingBuilder &builder, ValueRange extents) const {
    return apply(extents, builder.floorDiv(extents[dimension], size), builder.index(size));
  }

  /// The indices from before the split.
  SmallVector<Value> join(FoldingBuilder &builder, SmallVector<Value> indices) const {
    Value *group = &indices[dimension];
    group[1] = builder.add(builder.mul(group[0], size), group[1]);
    indices.erase(group);
    return indices;
  }

  size_t dimension;
  int64_t size;
};

/// Whether `read` takes `index` apart as a reshape does, with a digit for each of several
/// dimensions.
bool takesApart(ReadOp read, Value index) {
  auto isDigit = [&](Value subscript) {
    Value whole = subscript;
    while (isa_and_nonnull<FloorDivOp, FloorModOp>(whole.getDefiningOp()))
      whole = whole.getDefiningOp()->getOperand(0);
    return whole == index && subscript != index;
  };
  return llvm::count_if(read.getSubscripts(), isDigit) > 1;
}

/// Whether `quotient` looks up where other reads are, as that of a page does.
bool picksAddress(FloorDivOp quotient) {
  return llvm::any_of(quotient->getUsers(), [](Operation *table) {
    return isa<ReadOp>(table) &&
           llvm::any_of(table->getBlock()->getOps<ReadOp>(), [&](ReadOp read) {
             return Dependences(table->getResults()).get(read.getSubscripts());
           });
  });
}

/// The size of the groups of `index`, if `isWanted` holds for a quotient of it, or it is reshaped.
std::optional<int64_t> findDivisor(Value index, function_ref<bool(FloorDivOp)> isWanted) {
  int64_t count = matchInteger(getIndexExtent(index)).value_or(0);
  for (Operation *user : index.getUsers()) {
    auto quotient = dyn_cast<FloorDivOp>(user);
    int64_t size = quotient ? matchInteger(quotient.getRhs()).value_or(0) : 0;
    if (size > 1 && count > size && count % size == 0 && !picksAddress(quotient) &&
        (isWanted(quotient) || llvm::any_of(quotient->getUsers(), [&](Operation *reader) {
           auto read = dyn_cast<ReadOp>(reader);
           return read && takesApart(read, index);
         })))
      return size;
  }
  return std::nullopt;
}

/// The size of the groups, if a reader's own index walks one group of the `dimension` of `map`.
std::optional<int64_t> findWalkedGroup(IndexAnalysis &analysis, MapOp map, size_t dimension) {
  int64_t count = matchInteger(map.getExtents()[dimension]).value_or(0);
  for (Operation *user : map->getUsers()) {
    auto read = dyn_cast<ReadOp>(user);
    if (!read || read->use_empty() || read.getMask())
      continue;
    LinearForm form = analysis.getForm(read.getSubscripts()[dimension]);
    for (auto [atom, factor] : form.terms) {
      if (factor != 1 || !getIndexExtent(atom) || !isa<MapOp>(atom.getParentBlock()->getParentOp()))
        continue;
      int64_t size = matchInteger(getIndexExtent(atom)).value_or(0);
      if (size > 1 && count > size && count % size == 0 &&
          analysis.getDivisor(LinearForm(form).add(atom, -1)) % size == 0)
        return size;
    }
  }
  return std::nullopt;
}

/// Whether `value` subscripts only words that fields are shifted out of. Those are no group of a
/// batch.
bool picksPackedWord(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<ReadOp, arith::ExtSIOp, arith::ExtUIOp>(user)
               ? picksPackedWord(user->getResult(0))
               : isa<arith::ShRSIOp>(user) && use.getOperandNumber() == 0;
  });
}

std::optional<Split> findSplit(IndexAnalysis &analysis, MapOp map) {
  ReduceOp reduce = getReduction(map);
  auto isWanted = [&](FloorDivOp quotient) {
    return (reduce && !getProducts(reduce.getTerms().front()).empty() &&
            !picksPackedWord(quotient)) ||
           llvm::any_of(quotient->getUsers(), [](Operation *user) {
             auto read = dyn_cast<ReadOp>(user);
             return read && !read->use_empty() && read.getArray().getDefiningOp<MapOp>();
           });
  };
  for (auto [dimension, index] : llvm::enumerate(map.getIndices())) {
    std::optional<int64_t> size = findDivisor(index, isWanted);
    if (!size && reduce)
      size = findWalkedGroup(analysis, map, dimension);
    if (size)
      return Split{dimension, *size};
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
  SmallVector<Value> extents = split.getExtents(builder, map.getExtents());
  MapOp grouped = buildMap(builder, extents, [&](ValueRange indices) {
    return Cloner(builder, map.getIndices(), split.join(builder, indices)).clone(getElements(map));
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

/// Splits one summed index that a read takes apart, as that of the heads after attention.
bool splitSummedIndex(FoldingBuilder &builder, ReduceOp reduce) {
  if (!reduce || reduce.getIndices().size() >= maxSplitRank)
    return false;
  for (auto [dimension, index] : llvm::enumerate(reduce.getIndices())) {
    std::optional<int64_t> size = findDivisor(index, [](FloorDivOp) { return false; });
    if (!size)
      continue;
    Split split{dimension, *size};
    builder.setInsertionPoint(reduce);
    builder.setLoc(reduce.getLoc());
    auto buildTerms = [&](ValueRange indices) {
      Cloner cloner(builder, reduce.getIndices(), split.join(builder, indices));
      cloner.mapping.map(getInputs(reduce), getInputs(reduce));
      return cloner.clone(reduce.getTerms());
    };
    reduce.replaceAllUsesWith(buildReduce(builder, reduce.getCombiners(),
                                          split.getExtents(builder, reduce.getExtents()),
                                          reduce.getResultTypes(), buildTerms));
    return true;
  }
  return false;
}

/// Gives each chunk of a reduction a map of its own, where all its readers pick chunks by
/// constants. An activation that takes a gate and a value from one product is then the epilogue of
/// two.
bool separateChunks(FoldingBuilder &builder, MapOp map) {
  if (!getReduction(map) || map->use_empty() ||
      !llvm::all_of(map->getUsers(), llvm::IsaPred<ReadOp>))
    return false;
  for (size_t dimension : llvm::seq(map.getExtents().size())) {
    std::map<std::optional<int64_t>, SmallVector<ReadOp>> chunks;
    for (Operation *user : map->getUsers())
      if (auto read = cast<ReadOp>(user); !read->use_empty())
        chunks[read.getMask() ? std::nullopt : matchInteger(read.getSubscripts()[dimension])]
            .push_back(read);
    if (matchInteger(map.getExtents()[dimension]) == 1 || chunks.empty() ||
        chunks.contains(std::nullopt) || chunks.size() > maxChunks)
      continue;
    auto drop = [&](SmallVector<Value> values) {
      values.erase(values.begin() + dimension);
      return values;
    };
    for (auto &[place, reads] : chunks) {
      builder.setInsertionPoint(map);
      builder.setLoc(map.getLoc());
      MapOp chunk = buildMap(builder, drop(map.getExtents()), [&](SmallVector<Value> indices) {
        indices.insert(indices.begin() + dimension, builder.index(*place));
        return Cloner(builder, map.getIndices(), indices).clone(getElements(map));
      });
      for (ReadOp read : reads) {
        builder.setInsertionPoint(read);
        Value array = chunk.getResult(cast<OpResult>(read.getArray()).getResultNumber());
        read.replaceAllUsesWith(builder.read(array, drop(read.getSubscripts())));
      }
    }
    return true;
  }
  return false;
}

bool splitOnce(KernelOp kernel) {
  auto outputs = cast<ReturnOp>(kernel.getBody()->back());
  FoldingBuilder builder(outputs);
  bool changed = false;
  // The readers of a map that was split now divide their own index, so the split spreads to them.
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>())) {
    while (map.getIndices().size() < maxSplitRank && !getPrimitive(map) &&
           !isAssignedInPlace(map, outputs)) {
      std::optional<Split> split = findSplit(builder.analysis, map);
      if (!split)
        break;
      map = splitIndex(builder, map, *split, outputs);
      changed = true;
    }
    changed |= separateChunks(builder, map) || splitSummedIndex(builder, getReduction(map));
  }
  eraseDeadOps(kernel);
  return changed;
}

} // namespace

void splitGroupedIndices(KernelOp kernel) {
  for (int round = 0; round < maxRounds && splitOnce(kernel); ++round)
    mergeEqualOps(kernel);
}

} // namespace mlir::isaac
