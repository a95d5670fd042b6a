#include "dialect/IndexedOps.h"

#include "dialect/Combiner.h"
#include "dialect/Definitions.h"
#include "dialect/Syntax.h"

using namespace mlir;
using namespace mlir::isaac;

#define GET_OP_CLASSES
#include "dialect/IndexedOps.cpp.inc"

void isaac::registerIndexedOps(Dialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/IndexedOps.cpp.inc"
      >(dialect);
}

void ScatterOp::build(OpBuilder &builder, OperationState &state, ValueRange extents,
                      ValueRange place, TypeRange valueTypes, bool add) {
  buildScope(builder, state, extents);
  state.addOperands(place);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.operandSegmentSizes = {int32_t(extents.size()), int32_t(place.size()), 0};
  properties.add = add ? builder.getUnitAttr() : nullptr;
  state.addTypes(valueTypes);
  state.addTypes(builder.getI1Type());
}

LogicalResult ScatterOp::verifyRegions() {
  if (getNumResults() < 2 || !getNamed().getType().isInteger(1))
    return emitOpError("must give its values and then an i1");
  SmallVector<Type> expected(getValues().getTypes());
  llvm::append_range(expected, getPlace().getTypes());
  expected.push_back(getNamed().getType());
  return verifyYield(*this, expected);
}

void RankOp::build(OpBuilder &builder, OperationState &state, Value extent, Value rank,
                   Type termType) {
  buildScope(builder, state, extent);
  state.addOperands(rank);
  state.addTypes({termType, builder.getI64Type()});
}

LogicalResult RankOp::verifyRegions() {
  if (getExtents().size() != 1 || getNumResults() != 2 || !getIndex().getType().isInteger(64))
    return emitOpError("must have one index, and give a term and an i64");
  SmallVector<Type> expected{getValue().getType(), IntegerType::get(getContext(), 1)};
  if (getBlock().back().getNumOperands() > expected.size())
    expected.push_back(getIndex().getType());
  return verifyYield(*this, expected);
}

template <typename Op>
static LogicalResult verifyPartial(Op op) {
  if (op.getExtents().size() != 1)
    return op.emitOpError("must have one index");
  return failure(failed(verifyCombiners(op, op.getKindsAttr(), op.getResultTypes())) ||
                 failed(verifyYield(op, op.getResultTypes())));
}

void ScanOp::build(OpBuilder &builder, OperationState &state, DenseI32ArrayAttr kinds, Value extent,
                   Value place, TypeRange types) {
  buildScope(builder, state, extent);
  state.addOperands(place);
  state.getOrAddProperties<Properties>().kinds = kinds;
  state.addTypes(types);
}

LogicalResult ScanOp::verifyRegions() { return verifyPartial(*this); }

void RangeOp::build(OpBuilder &builder, OperationState &state, DenseI32ArrayAttr kinds,
                    Value extent, Value first, Value end, int64_t usual, TypeRange types) {
  buildScope(builder, state, extent);
  state.addOperands({first, end});
  auto &properties = state.getOrAddProperties<Properties>();
  properties.kinds = kinds;
  properties.usual = builder.getI64IntegerAttr(usual);
  state.addTypes(types);
}

LogicalResult RangeOp::verifyRegions() { return verifyPartial(*this); }
