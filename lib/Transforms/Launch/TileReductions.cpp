// The loop of a reduction, which GEMM and convolution share with every other.

#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Signedness.h"
#include "Transforms/Launch/Staging.h"
#include "Transforms/Launch/Tiler.h"
#include "dialect/Combiner.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

/// A sum's rounding error grows with the terms that are added one after another.
constexpr int64_t stepsPerBlock = 32;

/// Whether a result of `reduce` is needed in a later loop, and not only in writes.
bool feedsLoop(ReduceOp reduce) {
  Dependences dependences(reduce.getResults());
  return llvm::any_of(reduce->getBlock()->getOps<IndexScope>(), [&](IndexScope scope) {
    auto other = dyn_cast<ReduceOp>(*scope);
    return !(other && other.getGuard()) && dependences.get(getInputs(scope));
  });
}

bool isOwnIndex(ReduceOp reduce, Value term) {
  return llvm::equal(reduce.getIndices(), ArrayRef(term));
}

/// Copies a reduction for scalar code, with only the range of its index that its filter leaves.
class ShorteningCloner : public Cloner {
public:
  using Cloner::Cloner;

private:
  SmallVector<Value> cloneReduce(ReduceOp reduce) override {
    if (getFilterBounds(builder.analysis, reduce).empty())
      return Cloner::cloneReduce(reduce);
    clone(getInputs(reduce));
    auto [first, end] = buildKeptRange(builder, reduce, [&](const IndexBound &bound) {
      LinearForm form{{}, bound.form.constant};
      for (auto [atom, factor] : bound.form.terms)
        form.add(builder.form(clone(atom)), factor);
      return builder.materialize(form);
    });
    Value count = builder.max(builder.sub(end, first), builder.index(0));
    auto buildTerms = [&](ValueRange indices) {
      mapping.map(reduce.getIndices()[0], builder.add(first, indices[0]));
      return clone(reduce.getTerms());
    };
    return buildReduce(builder, reduce.getCombiners(), count, reduce.getResultTypes(), buildTerms)
        .getResults();
  }
};

} // namespace

/// The bound that holds for all the elements of this thread or, if `isUniform`, of the whole block.
/// Null if there is none.
Value Tiler::buildHull(const IndexBound &bound, bool isUniform) {
  Value tile = builder.index(bound.form.constant);
  for (auto [atom, factor] : bound.form.terms)
    tile = builder.apply<arith::AddIOp>(
        {tile, builder.apply<arith::MulIOp>({get(atom), builder.index(factor)})});
  if (!isa<RankedTensorType>(tile.getType()))
    return tile;
  if (!isUniform)
    return builder.make<HullOp>(tile, /*lowest=*/!bound.isUpper);
  LinearForm form = builder.form(tile), corner = getCorner(form);
  // A bound that wraps has its extremes inside the tile.
  if (llvm::any_of(corner.terms.keys(), [](Value atom) { return !getShape(atom).empty(); }) ||
      !builder.analysis.getRange(form).isWithin(INT64_MIN / 2, INT64_MAX / 2))
    return nullptr;
  Interval places = builder.analysis.getRange(form.add(corner, -1));
  return builder.add(builder.materialize(corner), bound.isUpper ? places.max : places.min);
}

void Tiler::shortenByFilter(ReduceOp reduce, Steps &steps) {
  if (steps.most == 1 || reduce.getIndices().size() != 1)
    return;
  // Threads that meet in the loop must agree on its bounds.
  bool isUniform = hasProduct(reduce) || !reduce.getOps<ReduceOp>().empty();
  auto [first, end] = buildKeptRange(
      builder, reduce, [&](const IndexBound &bound) { return buildHull(bound, isUniform); });
  int64_t size = sizes[axes.axisOf.lookup(reduce.getIndices()[0])];
  if (end != reduce.getExtents()[0])
    steps.end = builder.min(steps.end, countTiles(reduce.getIndices()[0], end));
  if (!isZero(first))
    steps.first = builder.max(steps.first, builder.floorDiv(first, size));
}

/// The steps in a block of each level of partial sums, outermost first.
SmallVector<int64_t> Tiler::getBlockLengths(ReduceOp reduce, const Steps &steps,
                                            bool isProduct) const {
  SmallVector<int64_t> lengths;
  if (isProduct) {
    // Scaled sums move to ordinary additions at every step.
    if (Contraction::match(reduce)->scale)
      return lengths;
    int64_t flush = 0, depth = countElements(getShapeOver(reduce.getIndices()));
    for (ProductOp product : reduce.getOps<ProductOp>())
      flush = std::max<int64_t>(flush, product.getFlush());
    if (int64_t length = std::max<int64_t>(flush / depth, 1); flush && length < steps.most)
      lengths.push_back(length);
    return lengths;
  }
  bool rounds = false;
  TypeRange types = reduce.getResultTypes();
  for (Combiner combiner : reduce.getCombiners()) {
    rounds |= (combiner == Combiner::Sum || combiner == Combiner::SumExp) && types.front().isF32();
    types = types.drop_front(getCombinerWidth(combiner));
  }
  // Each level costs a tile of registers, so a large tile gets fewer and longer ones.
  size_t levels = countElements(getShapeOver(getEnclosingIndices(reduce))) > 1024 ? 1 : 3;
  int64_t length = stepsPerBlock;
  while (levels == 1 && length * length < std::min<int64_t>(steps.most, 1 << 16))
    length *= 2;
  for (; rounds && length < steps.most && lengths.size() < levels; length *= stepsPerBlock)
    lengths.insert(lengths.begin(), length);
  return lengths;
}

SmallVector<Value> Tiler::buildSteps(ReduceOp reduce, const Steps &steps, ArrayRef<int64_t> blocks,
                                     ValueRange identities, Step step) {
  if (steps.most == 1) {
    bindStep(reduce, steps, steps.first);
    return step(identities);
  }
  auto buildBody = [&](Value number, ValueRange partials) -> SmallVector<Value> {
    if (blocks.empty()) {
      bindStep(reduce, steps, number);
      return step(partials);
    }
    Steps block{number, builder.min(builder.add(number, blocks.front()), steps.end), steps.counts,
                blocks.front()};
    SmallVector<Value> sums = buildSteps(reduce, block, blocks.drop_front(), identities, step);
    return AccumulateOp::create(builder, partials.getTypes(), reduce.getKindsAttr(), sums, partials)
        .getResults();
  };
  return builder.buildLoop(steps.first, steps.end,
                           builder.index(blocks.empty() ? 1 : blocks.front()), identities,
                           buildBody);
}

SmallVector<Value> Tiler::accumulateTerms(ReduceOp reduce, ValueRange partials) {
  Position shape = getShapeOver(getEnclosingIndices(&reduce.getBlock().back()));
  Value inside = getInside(reduce.getIndices());
  // A contraction has far fewer factors than products.
  if (std::optional<Contraction> contraction = Contraction::match(reduce)) {
    for (bool left : {true, false})
      for (Value factor : contraction->getFactors(left)) {
        Value masked = builder.choose(inside, get(factor), builder.zero(factor.getType()));
        tiles[factor] = masked;
      }
    inside = nullptr;
  }
  SmallVector<TypedAttr> identities = getIdentities(reduce.getCombiners(), reduce.getResultTypes());
  SmallVector<Value> terms;
  for (Combiner combiner : reduce.getCombiners())
    for (unsigned part = 0; part < getCombinerWidth(combiner); ++part) {
      Value old = reduce.getTerms()[terms.size()], term = get(old);
      // A spare element's -inf already weighs nothing, and loses ties by its higher index.
      bool isHarmless =
          part == 1 && ((combiner == Combiner::SumExp && matchPattern(old, m_OneFloat())) ||
                        isOwnIndex(reduce, old));
      if (!isHarmless)
        term = builder.choose(inside, term, builder.constant(identities[terms.size()]));
      terms.push_back(builder.broadcast(term, shape));
    }
  return AccumulateOp::create(builder, partials.getTypes(), reduce.getKindsAttr(), terms, partials)
      .getResults();
}

SmallVector<Value> Tiler::accumulateProducts(const Contraction &contraction, ValueRange partials) {
  SmallVector<int64_t> rows = axes.getAxes(contraction.getIndices(contraction.rows));
  SmallVector<int64_t> columns = axes.getAxes(contraction.getIndices(contraction.columns));
  SmallVector<int64_t> depth = axes.getAxes(contraction.getIndices(contraction.depth));
  llvm::stable_sort(depth, [&](int64_t a, int64_t b) { return sizes[a] > sizes[b]; });

  Value inside = getInside(contraction.getIndices(contraction.depth));
  DenseMap<Value, Value> operands;
  for (bool left : {true, false})
    for (Value factor : contraction.getFactors(left))
      operands[factor] = builder.broadcast(
          builder.choose(inside, get(factor), builder.zero(factor.getType())),
          getShapeOver(contraction.getIndices(contraction.depth |
                                              (left ? contraction.rows : contraction.columns))));

  Position used = sizes;
  for (Value index : contraction.getIndices(contraction.rows | contraction.columns)) {
    int64_t &size = used[axes.axisOf.lookup(index)];
    size = std::min(size, builder.analysis.getRange(index).max + 1);
  }
  // A scale is read before the products, which hide the wait for it.
  Value scale = get(contraction.scale), zero = builder.zero(getElementTypeOrSelf(partials[0]));
  SmallVector<Value> results = partials;
  if (scale)
    results = {builder.broadcast(zero, getShape(partials[0]))};
  for (auto [sum, result] : llvm::zip(contraction.sums, results))
    for (const SignedProduct &product : sum) {
      result = GemmOp::create(builder, result.getType(), operands[product.lhs],
                              operands[product.rhs], result, rows, columns, depth, product.negated,
                              /*async=*/false, /*shuffled=*/false,
                              used == sizes ? nullptr : builder.getDenseI64ArrayAttr(used));
      Signedness signedness = Signedness::of(product.op);
      (product.lhs == product.op->getOperand(0) ? signedness : signedness.swap())
          .giveTo(result.getDefiningOp());
    }
  if (!scale)
    return results;
  ReduceOp reduce = contraction.reduce;
  scale = builder.choose(getInside(reduce.getIndices().drop_back()), scale, zero);
  return AccumulateOp::create(builder, partials.getTypes(), reduce.getKindsAttr(),
                              builder.apply<arith::MulFOp>({results[0], scale}), partials)
      .getResults();
}

SmallVector<Value> Tiler::tileReduce(ReduceOp reduce) {
  std::optional<Contraction> contraction = Contraction::match(reduce);
  bool isProduct = contraction && contraction->isRaised();
  Steps steps = planSteps(reduce);
  shortenByFilter(reduce, steps);

  // A product that feeds another lacks that one's columns.
  Position shape =
      getShapeOver(isProduct ? contraction->getIndices(contraction->rows | contraction->columns)
                             : getEnclosingIndices(reduce));
  auto identities = llvm::map_to_vector(
      getIdentities(reduce.getCombiners(), reduce.getResultTypes()),
      [&](TypedAttr identity) { return builder.broadcast(builder.constant(identity), shape); });
  SmallVector<Value> partials = buildSteps(
      reduce, steps, getBlockLengths(reduce, steps, isProduct), identities, [&](ValueRange sofar) {
        return isProduct ? accumulateProducts(*contraction, sofar) : accumulateTerms(reduce, sofar);
      });

  auto launch = dyn_cast<LaunchOp>(reduce->getParentOp());
  bool isSplit = launch && split.blocks > 1;
  if (isProduct && !isSplit)
    return partials;

  SmallVector<Value> results =
      MergeOp::create(builder, ValueRange(partials).getTypes(), reduce.getKindsAttr(), partials,
                      builder.getDenseI64ArrayAttr(axes.getAxes(reduce.getIndices())), isSplit,
                      /*written=*/launch && !feedsLoop(reduce))
          .getResults();
  // A spare element before the row wins only where all tie, and then the first is the answer.
  size_t end = 0;
  for (Combiner combiner : reduce.getCombiners()) {
    end += getCombinerWidth(combiner);
    Value place = reduce.getTerms()[end - 1];
    if ((combiner == Combiner::ArgMax || combiner == Combiner::ArgMin) &&
        isOwnIndex(reduce, place) && getMostSkew(place))
      results[end - 1] = builder.apply<arith::MaxSIOp>({results[end - 1], builder.index(0)});
  }
  return results;
}

/// Few elements pass a guard, so each is reduced alone, by scalar code.
Value Tiler::tileGuarded(Value value, ReduceOp reduce, Value otherwise) {
  SmallVector<Value> indices = getEnclosingIndices(value.getDefiningOp());
  // It may be wanted before a loop whose index it doesn't use. A split shares out the launch's.
  llvm::erase_if(indices, [&](Value index) {
    bool isShared =
        isa<LaunchOp>(reduce->getParentOp()) && index.getParentBlock() == reduce->getBlock();
    return !isShared && !Dependences(index).get(ValueRange{value, otherwise});
  });

  Position shape = getShapeOver(indices);
  auto widen = [&](Value tile) { return builder.broadcast(tile, shape); };
  Value guard = reduce.getGuard(), mask = builder.both(get(guard), getInside(indices));
  // What another block of a split writes may be anything here.
  mask = widen(builder.both(mask, feedsLoop(reduce) ? nullptr : getShare(reduce)));
  Value kept = widen(get(otherwise));
  // A maximum that the loop has found isn't looked for again.
  SmallVector<Value> sources = indices;
  for (Value input : getInputs(reduce))
    if (auto found = input.getDefiningOp<ReduceOp>(); found && RunningMaximum::find(found))
      sources.push_back(input);
  auto sparse = SparseMapOp::create(builder, kept.getType(), mask, kept,
                                    llvm::map_to_vector(get(sources), widen));

  OpBuilder::InsertionGuard restore(builder);
  Block *body = builder.createBlock(&sparse.getRegion());
  ShorteningCloner cloner(builder, guard, builder.constant(builder.getBoolAttr(true)));
  for (Value source : sources)
    cloner.mapping.map(source, body->addArgument(source.getType(), builder.getLoc()));
  YieldOp::create(builder, cloner.clone(value));
  return sparse;
}

} // namespace mlir::isaac
