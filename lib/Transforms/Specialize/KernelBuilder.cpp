#include "Transforms/Specialize/KernelBuilder.h"

#include "Transforms/Analysis/Dependences.h"

namespace mlir::isaac {

Value KernelBuilder::integer(Type type, int64_t value) {
  APInt bits(type.getIntOrFloatBitWidth(), value, /*isSigned=*/true, /*implicitTrunc=*/true);
  return constant(IntegerAttr::get(type, bits));
}

Value KernelBuilder::number(Value like, double value) {
  Type type = like.getType();
  return isa<FloatType>(type) ? constant(FloatAttr::get(type, value))
                              : integer(type, static_cast<int64_t>(value));
}

Value KernelBuilder::compare(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
  Value result = make<arith::CmpIOp>(predicate, lhs, rhs);
  Interval outcomes = analysis.getRange(result);
  return outcomes.min == outcomes.max ? truth(outcomes.min != 0) : result;
}

Value KernelBuilder::isWithin(Value value, Value extent) {
  Value isNatural = compare(arith::CmpIPredicate::sge, value, index(0));
  return both(isNatural, compare(arith::CmpIPredicate::slt, value, extent));
}

bool hasZero(ValueRange extents) {
  return llvm::any_of(extents, [](Value extent) { return matchInteger(extent) == 0; });
}

ValueRange KernelBuilder::close(ValueRange yielded) {
  Operation *op = YieldOp::create(*this, yielded)->getParentOp();
  setInsertionPointAfter(op);
  return (isa<MapOp>(op) ? op : share(op))->getResults();
}

void KernelBuilder::leaveScopes() {
  while (getInsertionBlock() != host)
    setInsertionPoint(getInsertionBlock()->getParentOp());
}

LogicalResult KernelBuilder::hoist(Value value, Block *target) {
  if (target == getInsertionBlock())
    return success();
  Operation *boundary = target->findAncestorOpInBlock(*getInsertionBlock()->getParentOp());
  if (!boundary->isAncestor(value.getParentBlock()->getParentOp()))
    return success();
  Operation *op = value.getDefiningOp();
  if (!op)
    return failure();
  for (Value input : getInputs(op))
    if (failed(hoist(input, target)))
      return failure();
  op->moveBefore(boundary);
  return success();
}

} // namespace mlir::isaac
