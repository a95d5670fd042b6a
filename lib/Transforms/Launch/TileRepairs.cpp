// Guarded reductions. Few elements pass a guard, so each is reduced alone, by scalar code.

#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Folds.h"
#include "Transforms/Launch/Tiler.h"

namespace mlir::isaac {
namespace {

/// Copies a reduction for scalar code, with only the range of its index that its filter leaves.
class ShorteningCloner : public Cloner {
public:
  using Cloner::Cloner;

private:
  SmallVector<Value> cloneReduce(ReduceOp reduce) override {
    if (reduce.getIndices().size() != 1 || getFilterBounds(builder.analysis, reduce).empty())
      return Cloner::cloneReduce(reduce);
    clone(getInputs(reduce));
    auto [first, end] = cloneKeptRange(builder, *this, reduce);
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
  // Under a maximum that is NaN or infinite, the source's weights are NaN too.
  for (auto [fold, top] : tops)
    if (getWeight(reduce) && Dependences(fold->getResults()).get(guard))
      mask = builder.both(mask, builder.apply<arith::CmpFOp>(
                                    {top, builder.number(getElementTypeOrSelf(top), INFINITY)},
                                    arith::CmpFPredicate::OLT));
  // What another block of a split writes may be anything here.
  mask = widen(builder.both(mask, feedsLoop(reduce) ? nullptr : getShare(reduce)));
  Value kept = widen(get(otherwise));
  auto sparse = SparseMapOp::create(builder, kept.getType(), mask, kept,
                                    llvm::map_to_vector(get(indices), widen));

  OpBuilder::InsertionGuard restore(builder);
  Block *body = builder.createBlock(&sparse.getRegion());
  ShorteningCloner cloner(builder, guard, builder.constant(builder.getBoolAttr(true)));
  for (Value index : indices)
    cloner.mapping.map(index, body->addArgument(index.getType(), builder.getLoc()));
  YieldOp::create(builder, cloner.clone(value));
  return sparse;
}

} // namespace mlir::isaac
