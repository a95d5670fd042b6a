// Reshapes, transposes, slices and the like compute nothing, so they are no place to cut.

#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Regions/Steps.h"

namespace mlir::isaac {
namespace {

/// Each reader gets a copy, and a view of a view is larger than either.
constexpr size_t maxViewOps = 64;

/// Whether `map` is index arithmetic and at most one read, which it gives as it is.
bool isView(MapOp map) {
  auto reads = map.getOps<ReadOp>();
  if (map.getNumResults() != 1 || !map.getOps<IndexScope>().empty() ||
      !llvm::hasNItemsOrLess(map.getBlock(), maxViewOps))
    return false;
  if (reads.empty())
    return isHostValue(getElements(map)[0]) || getElements(map)[0].getType().isInteger();
  return llvm::hasSingleElement(reads) && getElements(map)[0] == (*reads.begin()).getResult();
}

void inlineViews(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  DenseSet<Operation *> views;
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>())) {
    SmallVector<ReadOp> reads;
    map.walk([&](ReadOp read) {
      if (views.contains(read.getArray().getDefiningOp()))
        reads.push_back(read);
    });
    for (ReadOp read : reads) {
      auto view = read.getArray().getDefiningOp<MapOp>();
      builder.setInsertionPoint(read);
      builder.setLoc(read.getLoc());
      Cloner cloner(builder, view.getIndices(), read.getSubscripts());
      cloner.mask = read.getMask();
      read.replaceAllUsesWith(builder.select(read.getMask(), cloner.clone(getElements(view)[0]),
                                             builder.zero(read.getType())));
    }
    // The builder has never seen these, and they would count as reads of the map.
    for (ReadOp read : reads)
      read.erase();
    if (isView(map))
      views.insert(map);
  }
}

/// How far `atom` moves an address in which the indices have these `steps`, or 0.
int64_t getStep(IndexAnalysis &analysis, Value atom, const LinearForm &steps) {
  Operation *op = atom.getDefiningOp();
  if (!op)
    return steps.terms.lookup(atom);
  if (!isa<FloorDivOp, FloorModOp>(op))
    return 0;
  int64_t factor = isa<FloorDivOp>(op) ? matchInteger(op->getOperand(1)).value_or(0) : 1;
  for (auto [inner, coefficient] : analysis.getForm(op->getOperand(0)).terms)
    if (coefficient == 1)
      return int64_t(uint64_t(factor) * uint64_t(getStep(analysis, inner, steps)));
  return 0;
}

/// The strides that put each element of what `view` reads where `buffer` would have it. The view
/// then takes each element once, since the addresses differ and there are as many.
std::optional<SmallVector<int64_t>> findSourceStrides(IndexAnalysis &analysis, MapOp view,
                                                      BufferOp buffer) {
  auto read = getElements(view)[0].getDefiningOp<ReadOp>();
  if (!read || read.getMask() || !read.getArray().getDefiningOp<MapOp>() || isRead(buffer))
    return std::nullopt;
  OperandRange extents = getArrayExtents(read.getArray());
  auto isConstant = [](Value value) { return matchInteger(value).has_value(); };
  if (!llvm::all_of(llvm::concat<Value>(extents, view.getExtents(), buffer.getStrides()),
                    isConstant) ||
      estimatePoints(analysis, extents) != estimatePoints(analysis, view.getExtents()))
    return std::nullopt;

  LinearForm steps, address;
  for (auto [index, stride] : llvm::zip(view.getIndices(), buffer.getStrides()))
    steps.add(index, *matchInteger(stride));
  SmallVector<int64_t> strides;
  for (Value subscript : read.getSubscripts()) {
    LinearForm form = analysis.getForm(subscript);
    auto *finest = llvm::find_if(form.terms, [&](auto term) {
      return term.second == 1 && analysis.getRange(term.first).max > 0;
    });
    strides.push_back(finest == form.terms.end() ? 1 : getStep(analysis, finest->first, steps));
    address.add(form, strides.back());
  }
  analysis.recombine(address);
  Interval gap = analysis.getRange(address.add(steps, -1));
  return gap.isWithin(0, 0) ? std::optional(strides) : std::nullopt;
}

/// An output that is a view of a map would be a second store of it.
void assignSources(KernelOp kernel) {
  auto outputs = cast<ReturnOp>(kernel.getBody()->back());
  FoldingBuilder builder(outputs);
  for (auto [value, target] : llvm::zip(outputs.getValuesMutable(), outputs.getBuffersMutable())) {
    auto view = value.get().getDefiningOp<MapOp>();
    auto buffer = target.get().getDefiningOp<BufferOp>();
    std::optional<SmallVector<int64_t>> strides =
        isView(view) ? findSourceStrides(builder.analysis, view, buffer) : std::nullopt;
    if (!strides)
      continue;
    Value source = getElements(view)[0].getDefiningOp<ReadOp>().getArray();
    value.set(source);
    target.set(BufferOp::create(
        builder, view.getLoc(), source.getType(), buffer.getMemory(), getArrayExtents(source),
        llvm::map_to_vector(*strides, [&](int64_t stride) { return builder.index(stride); }),
        buffer.getOffset()));
  }
}

} // namespace

void removeViews(KernelOp kernel) {
  inlineViews(kernel);
  eraseDeadOps(kernel);
  assignSources(kernel);
  mergeEqualOps(kernel);
}

} // namespace mlir::isaac
