#include "Transforms/Launch/TileBuilder.h"

#include "dialect/ThreadOps.h"

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Scalars.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

Value TileBuilder::broadcast(Value value, ArrayRef<int64_t> shape, Attribute layout) {
  auto type =
      RankedTensorType::get(shape, getElementTypeOrSelf(value), layout ? layout : getLayout(value));
  return value.getType() == type ? value : make<BroadcastOp>(type, stripBroadcasts(value));
}

SmallVector<Value> TileBuilder::unify(ArrayRef<Value> values) {
  std::optional<Position> shape;
  Attribute layout;
  for (Value value : values) {
    if (!value || !isa<RankedTensorType>(value.getType()))
      continue;
    layout = getLayout(value);
    if (!shape)
      shape.emplace(getShape(value));
    for (auto [size, other] : llvm::zip(*shape, getShape(value)))
      size = std::max(size, other);
  }
  return llvm::map_to_vector(values, [&](Value value) {
    return value && shape ? broadcast(value, *shape, layout) : value;
  });
}

Value TileBuilder::sum(const LinearForm &form) {
  LinearForm common{{}, form.constant};
  for (auto [atom, factor] : form.terms)
    if (!isa<RankedTensorType>(atom.getType()))
      common.add(atom, factor);
  Value total = materialize(common);
  for (auto [atom, factor] : form.terms)
    if (isa<RankedTensorType>(atom.getType())) {
      Value term = factor == 1 ? atom : apply<arith::MulIOp>({atom, index(factor)});
      total = isZero(total) ? term : apply<arith::AddIOp>({total, term});
    }
  return total;
}

Value TileBuilder::iota(ArrayRef<int64_t> shape, int64_t axis, Attribute layout) {
  Position along(shape.size(), 1);
  along[axis] = shape[axis];
  return make<IotaOp>(RankedTensorType::get(along, getI64Type(), layout), axis);
}

Value TileBuilder::changeUnless(Value condition, Value tile, function_ref<Value()> change) {
  auto branch = scf::IfOp::create(*this, tile.getType(), condition, /*withElseRegion=*/true);
  InsertionGuard restore(*this);
  setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(*this, tile);
  setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(*this, change());
  return branch.getResult(0);
}

void TileBuilder::leaveLoops(ValueRange values) {
  while (auto loop = dyn_cast<scf::ForOp>(getInsertionBlock()->getParentOp())) {
    SetVector<Value> slice(values.begin(), values.end());
    SetVector<Operation *> inside;
    for (size_t next = 0; next < slice.size(); ++next) {
      Operation *op = slice[next].getDefiningOp();
      if (loop.isDefinedOutsideOfLoop(slice[next]))
        continue;
      if (!op || op->getNumRegions() || !isPure(op))
        return;
      inside.insert(op);
      slice.insert_range(op->getOperands());
    }
    for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
      if (inside.contains(&op))
        op.moveBefore(loop);
    setInsertionPoint(loop);
  }
}

Value TileBuilder::both(Value lhs, Value rhs) {
  SmallVector<Value> same = unify({lhs, rhs});
  return conjoin(same[0], same[1]);
}

Value TileBuilder::choose(Value condition, Value ifTrue, Value ifFalse) {
  if (!condition)
    return ifTrue;
  SmallVector<Value> same = unify({condition, ifTrue, ifFalse});
  return select(same[0], same[1], same[2]);
}

SmallVector<Value> TileBuilder::buildLoop(Value first, Value end, Value stride, ValueRange initial,
                                          LoopBody body) {
  auto loop = scf::ForOp::create(*this, first, end, stride, initial, buildNoBody);
  InsertionGuard restore(*this);
  setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(*this, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

bool Relayout::isRecomputable(Value value) {
  llvm::SmallSetVector<Value, 16> slice;
  slice.insert(value);
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (scf::ForOp loop = getCountedLoop(slice[next]))
      slice.insert_range(ValueRange{loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    else if (isHostValue(slice[next]) || (!op && getIndexExtent(slice[next])))
      continue;
    else if (isa_and_nonnull<ReduceOp>(op))
      slice.insert_range(getInputs(op));
    else if (op && (isa<ReadOp, IotaOp, BroadcastOp, MisalignmentOp>(op) ||
                    op->hasTrait<OpTrait::Elementwise>() || op->hasTrait<OpTrait::ConstantLike>()))
      slice.insert_range(op->getOperands());
    else
      return false;
  }
  return true;
}

Value Relayout::clone(Value value) {
  if (!value || !isa<RankedTensorType>(value.getType()))
    return value;
  if (Value known = clones.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return clone(operand); });
  Position shape(getShape(value));
  for (const Window &window : windows)
    if (shape[window.axis] > 1)
      shape[window.axis] = window.size;

  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPoint(op);
  Operation *copy = builder.cloneWithoutRegions(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(RankedTensorType::get(shape, getElementTypeOrSelf(value), layout));
  for (const Window &window : windows)
    if (auto iota = dyn_cast<IotaOp>(op);
        iota && int64_t(iota.getAxis()) == window.axis && window.start)
      result = builder.apply<arith::AddIOp>({result, builder.index(window.start)});
  return clones[value] = result;
}

WriteOp Relayout::cloneWrite(const Access &write, Value value) {
  auto subscripts = llvm::map_to_vector(write.subscripts, [&](Value at) { return clone(at); });
  Value mask = clone(write.mask);
  return WriteOp::create(builder, value, write.buffer, subscripts, mask);
}

SmallVector<ReadOp> getSourceReads(Value value) {
  SmallVector<ReadOp> reads;
  llvm::SmallSetVector<Value, 16> slice;
  slice.insert(value);
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (!op || !isa<RankedTensorType>(slice[next].getType()))
      continue;
    if (auto read = dyn_cast<ReadOp>(op))
      reads.push_back(read);
    else if (isa<BroadcastOp>(op) || op->hasTrait<OpTrait::Elementwise>())
      slice.insert_range(op->getOperands());
    else if (isa<scf::IfOp>(op))
      slice.insert_range(getInputs(op));
  }
  return reads;
}

} // namespace mlir::isaac
