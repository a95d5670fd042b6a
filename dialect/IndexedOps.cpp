#include "dialect/IndexedOps.h"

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
  properties.operandSegmentSizes = {int32_t(extents.size()), int32_t(place.size())};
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
  return verifyYield(*this, {getValue().getType(), IntegerType::get(getContext(), 1)});
}
