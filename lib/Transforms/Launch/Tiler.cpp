// Indices, elementwise code, reads and writes. TileReductions.cpp has the loops.

#include "Transforms/Launch/Tiler.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Signedness.h"

namespace mlir::isaac {

Value Tiler::getTileFrom(Value start, int64_t axis) {
  if (sizes[axis] == 1)
    return start;
  Value places = builder.iota(sizes, axis, /*layout=*/nullptr);
  return isZero(start) ? places : builder.apply<arith::AddIOp>({start, places});
}

Value Tiler::countTiles(Value index, Value end) {
  return builder.ceilDiv(builder.add(end, getMostSkew(index)), sizes[axes.axisOf.lookup(index)]);
}

void Tiler::bindInside(Value index, Value number) {
  int64_t axis = axes.axisOf.lookup(index), size = sizes[axis];
  Value start = builder.mul(number, size), last = builder.add(getIndexExtent(index), -size);
  tiles[index] = getTileFrom(builder.min(start, last), axis);
  numbers[index] = number;
  overlapping.insert(index);
}

void Tiler::bind(Value index, Value number, bool mayOvershoot) {
  int64_t axis = axes.axisOf.lookup(index), size = sizes[axis];
  Value tile = getTileFrom(builder.mul(number, size), axis), extent = getIndexExtent(index);
  tiles[index] = tile;
  numbers[index] = number;
  if (mayOvershoot || builder.analysis.getDivisor(extent) % size != 0) {
    insides[index] = builder.isBelow(tile, extent);
    onOverhang.addSource(index, 0);
  }
}

void Tiler::realign(IndexScope scope) {
  if (!realigner)
    return;
  SmallVector<Value> bound = getEnclosingIndices(scope);
  llvm::append_range(bound, scope.getIndices());
  // Any skew gives the right results, so a loop that lacks one of the guide's indices takes 0.
  auto getTile = [&](int64_t axis) {
    auto *index =
        llvm::find_if(bound, [&](Value each) { return axes.axisOf.lookup(each) == axis; });
    return index != bound.end() ? tiles.at(*index) : builder.index(0);
  };
  for (Value index : scope.getIndices()) {
    if (axes.axisOf.lookup(index) != realigner->getAxis())
      continue;
    Value tile = realigner->shift(index, tiles.at(index), getTile);
    tiles[index] = tile;
    if (!getMostSkew(index))
      continue;
    insides[index] = builder.isInside(tile, getIndexExtent(index));
    onOverhang.addSource(index, 0);
  }
}

Position Tiler::getShapeOver(ValueRange indices) const {
  Position shape(sizes.size(), 1);
  for (int64_t axis : axes.getAxes(indices))
    shape[axis] = sizes[axis];
  return shape;
}

Value Tiler::getInside(ValueRange indices) {
  Value mask;
  for (Value index : indices)
    mask = builder.both(mask, insides.lookup(index));
  return mask;
}

SmallVector<Value> Tiler::get(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return get(value); });
}

Value Tiler::get(Value value) {
  if (!value || isHostValue(value))
    return value;
  if (Value known = tiles.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  auto choice = dyn_cast<arith::SelectOp>(op);
  auto reduce = stripConversions(choice ? choice.getTrueValue() : value).getDefiningOp<ReduceOp>();
  if (reduce && reduce.getGuard() &&
      (reduce == op || (choice && choice.getCondition() == reduce.getGuard()))) {
    // A choice by the same guard replaces elements in place, which spares a tile of registers.
    Value tile = choice ? tileGuarded(choice.getTrueValue(), reduce, choice.getFalseValue())
                        : tileGuarded(value, reduce, builder.zero(value.getType()));
    return tiles[value] = tile;
  }
  if (reduce == op) {
    for (auto [result, tile] : llvm::zip(reduce.getResults(), tileReduce(reduce))) {
      tiles[result] = tile;
      onOverhang.addSource(result, 0);
    }
    return tiles[value];
  }
  Value tile;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    tile = builder.constant(constant.getValue());
  } else if (auto read = dyn_cast<ReadOp>(op)) {
    tile = tileRead(read);
  } else if (auto product = dyn_cast<ProductOp>(op)) {
    // Outside a contraction it is an ordinary multiplication.
    SmallVector<Value> factors = builder.unify(get(product.getFactors()));
    auto [isLhsUnsigned, isRhsUnsigned] = Signedness::of(product);
    for (auto [factor, isUnsigned] : llvm::zip(factors, std::array{isLhsUnsigned, isRhsUnsigned}))
      if (isUnsigned)
        factor = builder.make<arith::ExtUIOp>(
            withElementType(factor.getType(), builder.getI16Type()), factor);
    tile = builder.multiplyWide(factors, value.getType());
  } else {
    tile = tileElementwise(op);
  }
  return tiles[value] = tile;
}

Value Tiler::tileElementwise(Operation *op) {
  SmallVector<Value> operands = builder.unify(get(op->getOperands()));
  if (isa<arith::SelectOp>(op) && isHostValue(stripBroadcasts(operands[2])))
    return chooseWhereCut(operands[0], operands[1], operands[2]);
  // An approximation saves nothing where the exact value is at hand.
  if (isApproximate(op))
    for (Operation *exact : operands.front().getUsers())
      if (exact->getName() == op->getName() && llvm::equal(exact->getOperands(), operands) &&
          builder.isVisible(exact->getResult(0)))
        return exact->getResult(0);
  return builder.remake(op, operands);
}

std::optional<Realigner::Flat> Tiler::flatten(Operation *op, ValueRange subscripts) {
  std::optional<Access> access = realigner ? Access::of(op) : std::nullopt;
  return access ? realigner->flatten(*access, subscripts) : std::nullopt;
}

/// The mask gains bounds on the subscripts rather than on the indices. That is what TMA checks, and
/// it is the same for all the elements of a window that share an address.
Value Tiler::tileRead(ReadOp read) {
  SmallVector<Value> operands = get(read.getSubscripts());
  Value mask = get(read.getMask());
  std::optional<Realigner::Flat> flat = flatten(read, operands);
  for (auto [old, subscript, extent] :
       llvm::zip(read.getSubscripts(), operands, getArrayExtents(read.getArray()))) {
    if (!onOverhang.get(old) || (flat && builder.form(old).terms.contains(flat->index)))
      continue;
    if (builder.analysis.getRange(subscript).min < 0)
      mask = builder.both(mask, builder.isBelow(builder.index(-1), subscript));
    if (!builder.analysis.isLess(subscript, extent))
      mask = builder.both(mask, builder.isBelow(subscript, extent));
  }
  if (flat)
    operands = {flat->subscript}, mask = builder.both(mask, flat->mask);
  operands.push_back(mask);
  operands = builder.unify(operands);
  mask = operands.pop_back_val();
  Value like = mask ? mask : operands.empty() ? read.getResult() : operands.front();
  return builder.make<ReadOp>(withElementType(like.getType(), read.getType()),
                              flat ? flat->buffer : read.getArray(), operands, mask);
}

/// The blocks of a split share out the writes of the launch's own values.
Value Tiler::getShare(Operation *op) {
  if (!isa<LaunchOp>(op->getParentOp()) || split.blocks == 1)
    return nullptr;
  return builder.make<ShareOp>(
      RankedTensorType::get(getShapeOver(getEnclosingIndices(op)), builder.getI1Type()));
}

void Tiler::tileWrite(WriteOp write) {
  SmallVector<Value> indices = getEnclosingIndices(write);
  Position shape = getShapeOver(indices);
  auto widen = [&](Value value) { return value ? builder.broadcast(value, shape) : value; };
  Value value = widen(get(write.getValue()));
  Value mask =
      builder.both(builder.both(get(write.getMask()), getInside(indices)), getShare(write));
  Value array = write.getArray();
  SmallVector<Value> subscripts = get(write.getSubscripts());
  if (std::optional<Realigner::Flat> flat = flatten(write, subscripts))
    array = flat->buffer, subscripts = {flat->subscript};
  WriteOp::create(builder, value, array, llvm::map_to_vector(subscripts, widen), widen(mask));
}

void Tiler::tileBody(IndexScope scope) {
  // An epilogue's reads follow the product, however its operands were ordered. Staged before it,
  // they would hold up the next tile's loop.
  for (ReduceOp reduce : getUnguardedReductions(scope))
    if (hasProduct(reduce))
      get(reduce.getResult(0));
  // All that is read comes before the first write, which may replace it.
  for (Operation &op : scope.getBlock())
    if (isa<WriteOp, EachOp, PartialOp>(op))
      get(getInputs(&op));
  for (Operation &op : scope.getBlock()) {
    if (auto write = dyn_cast<WriteOp>(op))
      tileWrite(write);
    else if (auto each = dyn_cast<EachOp>(op))
      tileEach(each);
  }
  for (PartialOp partial : scope.getBlock().getOps<PartialOp>())
    tilePartial(partial);
}

void Tiler::tileEach(EachOp each) {
  Steps steps = planSteps(each);
  shareSteps(each, steps);
  auto buildStep = [&](Value step, ValueRange) {
    bindStep(each, steps, step);
    tileBody(each);
    return SmallVector<Value>();
  };
  if (steps.most == 1)
    buildStep(steps.first, {});
  else
    builder.buildLoop(steps.first, steps.end, builder.index(1), {}, buildStep);
}

Tiler::Steps Tiler::planSteps(IndexScope scope) {
  Steps steps{builder.index(0), builder.index(1)};
  for (Value index : scope.getIndices()) {
    steps.counts.push_back(countTiles(index, getIndexExtent(index)));
    steps.end = builder.mul(steps.end, steps.counts.back());
  }
  int64_t blocks = isa<LaunchOp>(scope->getParentOp()) ? split.blocks : 1;
  Interval total = builder.analysis.getRange(steps.end);
  steps.most = std::max<int64_t>(llvm::divideCeilSigned(total.max, blocks),
                                 scope.getIndices().empty() ? 2 : 1);
  if (steps.most == 1) {
    // There is no loop, so a block with nothing to do must mask its one step.
    steps.mayOvershoot = total.min < blocks;
    for (Value &count : steps.counts)
      count = builder.max(count, builder.index(1));
  }

  // What the steps have in common is computed before them.
  get(getInputs(scope));
  Dependences onStep(scope.getIndices());
  for (Operation &op : scope.getBlock()) {
    // The results of a reduction are computed together.
    if (op.getNumResults() > 1 && onStep.get(op.getResults()))
      for (Value result : op.getResults())
        onStep.addSource(result, 0);
    if (steps.most > 1 && op.getNumResults() == 1 && !op.getNumRegions() &&
        !onStep.get(op.getResult(0)))
      get(op.getResult(0));
  }
  return steps;
}

void Tiler::shareSteps(IndexScope scope, Steps &steps) {
  if (split.blocks == 1 || !isa<LaunchOp>(scope->getParentOp()))
    return;
  Value count = builder.max(builder.sub(steps.end, steps.first), builder.index(0));
  Value share = steps.most == 1 ? builder.index(1) : builder.ceilDiv(count, split.blocks);
  steps.first = builder.add(steps.first, builder.mul(split.rank, share));
  steps.end = builder.min(builder.add(steps.first, share), steps.end);
}

bool Tiler::isInterleaved(Value index, const Steps &steps) const {
  auto own = cast<BlockArgument>(index);
  int64_t size = sizes[axes.axisOf.lookup(index)];
  if (!split.interleave || steps.first != split.rank || steps.most > 1 ||
      size <= split.interleave || size % split.interleave != 0)
    return false;
  return llvm::all_of(llvm::enumerate(steps.counts), [&](auto count) {
    return (count.index() == own.getArgNumber()) != (matchInteger(count.value()) == 1);
  });
}

/// Only a block's last piece can overhang, so only that is masked, and no block is short of work.
void Tiler::bindInterleaved(Value index) {
  Value places = builder.iota(sizes, axes.axisOf.lookup(index), /*layout=*/nullptr);
  Value pieces = builder.apply<FloorDivOp>({places, builder.index(split.interleave)});
  LinearForm form = builder.form(places).add(pieces, (split.blocks - 1) * split.interleave);
  Value tile = tiles[index] = builder.sum(form.add(split.rank, split.interleave));
  insides[index] = builder.isBelow(tile, getIndexExtent(index));
  onOverhang.addSource(index, 0);
}

void Tiler::bindStep(IndexScope scope, const Steps &steps, Value step) {
  auto *dealt =
      llvm::find_if(scope.getIndices(), [&](Value index) { return isInterleaved(index, steps); });
  bool isDealt = dealt != scope.getIndices().end();
  if (isDealt)
    step = builder.index(0);
  SmallVector<Value> digits = builder.getDigits(step, llvm::to_vector(llvm::reverse(steps.counts)));
  for (auto [index, number] : llvm::zip(scope.getIndices(), llvm::reverse(digits))) {
    bool mayBeEmpty = builder.analysis.getRange(getIndexExtent(index)).min < 1;
    bind(index, number,
         steps.mayOvershoot && ((index.getArgNumber() == 0 && !isDealt) || mayBeEmpty));
  }
  if (isDealt)
    bindInterleaved(*dealt);
  realign(scope);
}

} // namespace mlir::isaac
