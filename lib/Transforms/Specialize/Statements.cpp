// Each statement becomes a map.
#include "Transforms/Analysis/Statements.h"
#include "Transforms/Specialize/Expressions.h"
#include "dialect/IndexedOps.h"

namespace mlir::isaac {

using enum ElementType;

void ExpressionLowering::lowerRequirement(GenericRequireOp require) {
  bounds.assume(lower(require.getCondition())[0]);
}

LogicalResult ExpressionLowering::lowerStatement(Operation *statement) {
  Value tensor = statement->getResult(0);
  auto scatter = dyn_cast<GenericScatterOp>(statement);
  // Every extent belongs outside the map, where the host can see it.
  statement->walk([&](GenericReduceOp reduce) { lowerExtents(reduce.getExtents()); });
  SmallVector<Value> shape = lowerExtents(getTensorExtents(tensor));
  bounds.beginStatement(scatter ? lowerExtents(scatter.getExtents()) : shape);

  Table::ScopeTy scope(lowered);
  auto map = MapOp::create(builder, shape, ValueRange(buildZero(typing.getType(tensor))));
  builder.open(map);
  if (!scatter)
    bindIndices(&statement->getRegion(0).front(), map);
  Arrays element = scatter ? lowerElement(scatter, map)
                           : lowerElement(cast<GenericDefineOp>(statement), hasZero(shape));
  for (auto [result, part] : llvm::zip(map.getResults(), element.parts))
    result.setType(ArrayType::get(shape.size(), part.getType()));
  bindTensor(tensor, {Parts(builder.close(element.parts)), element.type});
  setStatementName(map, builder.getStringAttr(getTensorName(tensor)));
  return failure(hasFailed);
}

ExpressionLowering::Arrays ExpressionLowering::lowerElement(GenericDefineOp define, bool isEmpty) {
  ElementType type = typing.getType(define);
  if (isEmpty)
    return {buildStore(builder, buildZero(getComputingType(type)), type, type), type};
  // A `let` of a widened value keeps the narrow one, which loses nothing and takes less memory.
  Operation *op = lower(define.getElement())[0].getDefiningOp();
  if (!define.getTarget() && (type == F32 || type == I32) &&
      isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    for (ElementType narrow : {I8, U8, I16, U16, F8E4M3, F8E5M2, F16, BF16})
      if (isUnsigned(narrow) == isa<arith::ExtUIOp>(op) &&
          op->getOperand(0).getType() == getStoredType(builder.getContext(), narrow))
        return {{op->getOperand(0)}, narrow};
  return {lowerStored(define.getElement(), type), type};
}

Parts ExpressionLowering::lowerPoint(GenericScatterOp scatter, ValueRange shape,
                                     const Parts &zeros) {
  ElementType type = typing.getOperandType(scatter);
  Value mask = scatter.getFilter() ? lower(scatter.getFilter())[0] : builder.truth(true);
  Parts values = zeros, subscripts(shape.size(), builder.index(0));
  auto buildWhereMasked = [&](Parts &parts, function_ref<Parts()> build) {
    if (matchInteger(mask) != 0)
      parts = buildGuarded({mask, true}, build);
  };
  buildWhereMasked(subscripts, [&] { return Parts(lowerExtents(scatter.getSubscripts())); });
  for (auto [subscript, extent] : llvm::zip(subscripts, shape))
    mask = builder.both(mask, builder.isWithin(subscript, extent));
  buildWhereMasked(values, [&] {
    return scatter.getUpdate() == Update::Add ? lowerWhole(scatter.getElement(), type)
                                              : lowerStored(scatter.getElement(), type);
  });
  values.append(subscripts);
  values.push_back(mask);
  return values;
}

/// The elements `old`, of `type`, with the `sums` of the type `added`.
static Parts buildUpdate(KernelBuilder &builder, const Parts &old, ElementType type,
                         const Parts &sums, ElementType added) {
  ElementType computing = getComputingType(type), wide = getRealType(added);
  if (isFloat(getRealType(type)) && wide != F64)
    wide = getRealType(computing);
  else if (isUnsigned(type))
    wide = U64;
  Type partType = getPartType(builder.getContext(), wide);
  Parts total = buildLoad(builder, old, type);
  for (Value &part : total)
    part = buildConversion(builder, part, partType, isUnsigned(computing));
  for (auto [part, sum] : llvm::zip(total, sums))
    part = buildReal(builder, Function::Add,
                     {part, buildConversion(builder, sum, partType, isUnsigned(added))});
  return buildStore(builder, total, wide, type);
}

ExpressionLowering::Arrays ExpressionLowering::lowerElement(GenericScatterOp scatter, MapOp map) {
  ElementType type = typing.getType(scatter), brought = typing.getOperandType(scatter);
  bool adds = scatter.getUpdate() == Update::Add;
  SmallVector<Value> extents = lowerExtents(scatter.getExtents());
  Parts values(isComplex(brought) ? 2 : 1,
               builder.zero(getStoredType(builder.getContext(), brought)));
  Value named = builder.truth(false);
  if (!hasZero(extents) && !hasZero(map.getExtents())) {
    auto op =
        ScatterOp::create(builder, extents, map.getIndices(), TypeRange(ValueRange(values)), adds);
    builder.open(op);
    Table::ScopeTy scope(lowered);
    bindIndices(scatter.getBody(), op);
    values = Parts(builder.close(lowerPoint(scatter, map.getExtents(), values)));
    named = values.pop_back_val();
  }
  if (!scatter.keepsOldValues())
    return {buildStore(builder, values, brought, type), type};

  Parts old = llvm::map_to_vector<2>(getTensor(scatter.getTarget()).parts, [&](Value array) {
    return builder.make<ReadOp>(array, map.getIndices());
  });
  if (adds)
    values = buildUpdate(builder, old, type, values, brought);
  for (auto [value, kept] : llvm::zip(values, old))
    value = builder.select(named, value, kept);
  return {values, type};
}

} // namespace mlir::isaac
