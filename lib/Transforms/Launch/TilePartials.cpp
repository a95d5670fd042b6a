// The part of a reduction that a tile has, or that all the tiles of a resident block have.

#include "Transforms/Analysis/PartialResults.h"
#include "Transforms/Launch/Tiler.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

static SmallVector<TypedAttr> getIdentities(PartialOp op) {
  return getIdentities(unpackCombiners(op.getKindsAttr()), op.getTerms().getTypes());
}

SmallVector<Value> Tiler::startPartial(PartialOp op) {
  Position shape = getShapeOver(getKeptIndices(op));
  return llvm::map_to_vector(getIdentities(op), [&](TypedAttr identity) {
    return builder.broadcast(builder.constant(identity), shape);
  });
}

/// Leaves the first of the `terms` as their maximum, and the others weighed by that.
void Tiler::weighTerms(PartialOp op, MutableArrayRef<Value> terms, Value lowest) {
  DenseI32ArrayAttr kind = packCombiners(builder.getContext(), Combiner::Max);
  Value top = AccumulateOp::create(builder, lowest.getType(), kind, terms[0], lowest).getResult(0);
  auto along = builder.getDenseI64ArrayAttr(axes.getAxes(getCombinedIndices(op)));
  top = MergeOp::create(builder, top.getType(), kind, top, along, /*cluster=*/false,
                        /*written=*/false)
            .getResult(0);
  Value weight = weigh(op.getRateAttr(), std::exchange(terms[0], top), top);
  for (Value &term : terms.drop_front())
    term = builder.apply<arith::MulFOp>({term, weight});
}

/// A tile that has moved back leaves what it overlaps to the one before.
Value Tiler::getOwned(ValueRange indices) {
  Value mask = getInside(indices);
  for (Value index : indices) {
    if (!overlapping.contains(index))
      continue;
    Value last = builder.add(builder.mul(numbers.at(index), sizes[axes.axisOf.lookup(index)]), -1);
    mask = builder.both(mask, builder.isBelow(last, tiles.at(index)));
  }
  return mask;
}

void Tiler::tilePartial(PartialOp op) {
  SmallVector<Value> combined = getCombinedIndices(op), terms;
  Value mask = builder.both(builder.both(get(op.getMask()), getOwned(combined)), getShare(op));
  Value part = builder.index(0), count = builder.index(1), exists;
  for (Value index : combined) {
    Value number = numbers.at(index), tileCount = countTiles(index, getIndexExtent(index));
    exists = builder.conjoin(exists, builder.less(number, tileCount));
    part = builder.add(builder.mul(part, tileCount), number);
    count = builder.mul(count, tileCount);
  }
  if (getShare(op)) {
    part = builder.add(builder.mul(part, split.blocks), split.rank);
    count = builder.mul(count, split.blocks);
  }

  for (auto [term, identity] : llvm::zip(op.getTerms(), getIdentities(op))) {
    // A constant needs no mask where its weight is 0.
    bool vanishes = op.getRate() && !terms.empty() && isHostValue(term);
    terms.push_back(builder.broadcast(
        builder.choose(vanishes ? nullptr : mask, get(term), builder.constant(identity)),
        getShapeOver(getEnclosingIndices(op))));
  }
  auto *known = carried.find(op);
  SmallVector<Value> partials = known == carried.end() ? startPartial(op) : known->second;
  if (op.getRate())
    weighTerms(op, terms, partials[0]);
  partials = AccumulateOp::create(builder, ValueRange(partials).getTypes(), op.getKindsAttr(),
                                  terms, partials)
                 .getResults();
  if (known != carried.end())
    known->second = partials;
  else
    writePartial(op, partials, {part, count, exists});
}

void Tiler::writePartial(PartialOp op, ValueRange partials, const Part &part) {
  SmallVector<int64_t> along = axes.getAxes(getCombinedIndices(op));
  auto merge = MergeOp::create(builder, partials.getTypes(), op.getKindsAttr(), partials,
                               builder.getDenseI64ArrayAttr(along), /*cluster=*/false,
                               /*written=*/true);
  // Two tiles that hold one element may share out its terms differently.
  Value mask = builder.both(part.exists, getOwned(getKeptIndices(op)));
  SmallVector<Value> subscripts{part.number};
  for (auto [subscript, extent] :
       llvm::zip(op.getSubscripts(), getArrayExtents(op.getBuffers().front()).drop_front())) {
    subscripts.push_back(get(subscript));
    if (getIndexExtent(subscript) != extent)
      mask = builder.both(mask, builder.isInside(subscripts.back(), extent));
  }
  auto widen = [&](Value value) {
    return value ? builder.broadcast(value, getShape(partials.front())) : value;
  };
  for (auto [value, buffer] : llvm::zip(merge.getResults(), op.getBuffers()))
    WriteOp::create(builder, op.getLoc(), value, buffer, llvm::map_to_vector(subscripts, widen),
                    widen(mask));
  partCounts[op.getParts()] = part.count;
}

void Tiler::buildTileLoop(GridOp grid, Value total, ArrayRef<PartialOp> partials,
                          function_ref<void(Value)> buildTile) {
  auto getCarried = [&] {
    SmallVector<Value> all;
    for (ArrayRef<Value> values : llvm::make_second_range(carried))
      llvm::append_range(all, values);
    return all;
  };
  auto setCarried = [&](ValueRange all) {
    for (SmallVector<Value> &values : llvm::make_second_range(carried)) {
      values = all.take_front(values.size());
      all = all.drop_front(values.size());
    }
  };
  for (PartialOp op : partials)
    carried[op] = startPartial(op);
  Value blocks = grid.getExtents().front();
  setCarried(builder.buildLoop(grid.getCluster(), total, blocks, getCarried(),
                               [&](Value number, ValueRange before) {
                                 setCarried(before);
                                 buildTile(number);
                                 return getCarried();
                               }));
  tiles.clear();
  for (PartialOp op : partials) {
    for (Value index : getKeptIndices(op))
      bind(index, builder.index(0), /*mayOvershoot=*/false);
    writePartial(op, carried[op], {grid.getCluster(), blocks});
  }
}

/// Moves what the host's `value` is computed from before `place`.
static void hoistBefore(Value value, Operation *place) {
  Operation *op = value.getDefiningOp();
  if (op->isBeforeInBlock(place))
    return;
  for (Value operand : op->getOperands())
    hoistBefore(operand, place);
  op->moveBefore(place);
}

/// Keeps the size of a workspace constant where it can be.
static void replaceAndFold(Value old, Value value) {
  SmallVector<Operation *> users(old.getUsers());
  old.replaceAllUsesWith(value);
  for (Operation *user : users) {
    OpBuilder builder(user);
    SmallVector<Value> folded;
    if (isa<arith::MulIOp>(user) && succeeded(builder.tryFold(user, folded)) && !folded.empty())
      replaceAndFold(user->getResult(0), folded.front());
  }
}

void Tiler::settleParts() {
  for (auto [parts, count] : partCounts) {
    hoistBefore(count, parts);
    replaceAndFold(parts->getResult(0), count);
    parts->erase();
  }
}

} // namespace mlir::isaac
