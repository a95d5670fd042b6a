#include "dialect/Ops.h"

#include "dialect/Combiner.h"
#include "dialect/Definitions.h"
#include "dialect/Syntax.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::isaac;

#define GET_OP_CLASSES
#include "dialect/Ops.cpp.inc"

void IsaacDialect::registerProgramOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/Ops.cpp.inc"
      >();
}

OperandRange isaac::getArrayExtents(Value array) {
  if (auto buffer = array.getDefiningOp<BufferOp>())
    return buffer.getExtents();
  return cast<MapOp>(array.getDefiningOp()).getExtents();
}

Value isaac::getIndexExtent(Value index) {
  auto argument = dyn_cast<BlockArgument>(index);
  auto scope = argument ? dyn_cast<IndexScope>(argument.getOwner()->getParentOp()) : nullptr;
  return scope ? scope.getExtents()[argument.getArgNumber()] : nullptr;
}

//===------------------------------------------------------------------------------------------===//
// The kernel and its arguments
//===------------------------------------------------------------------------------------------===//

void KernelOp::build(OpBuilder &builder, OperationState &state, StringRef name) {
  state.getOrAddProperties<Properties>().sym_name = builder.getStringAttr(name);
  state.addRegion()->emplaceBlock();
}

LogicalResult KernelOp::verify() {
  if (!isa<ReturnOp>(getBody()->back()))
    return emitOpError("must end in 'isaac.return'");
  return success();
}

LogicalResult ReturnOp::verify() {
  if (!llvm::equal(getValues().getTypes(), getBuffers().getTypes()))
    return emitOpError("needs a buffer of the same type for each value");
  for (auto [value, buffer] : llvm::zip(getValues(), getBuffers()))
    if (!value.getDefiningOp<MapOp>() || !buffer.getDefiningOp<BufferOp>())
      return emitOpError("must assign the results of 'isaac.map' to those of 'isaac.buffer'");
  return success();
}

LogicalResult BufferOp::verify() {
  if (getExtents().size() != getType().getRank() || getStrides().size() != getType().getRank())
    return emitOpError("needs an extent and a stride for each dimension");
  Type element = getType().getElementType();
  if (!element.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U, 128U}, element.getIntOrFloatBitWidth()))
    return emitOpError("needs elements of 1, 2, 4, 8 or 16 bytes");
  return success();
}

LogicalResult RequireOp::canonicalize(RequireOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Scopes
//===------------------------------------------------------------------------------------------===//

LogicalResult isaac::verifyIndexScope(Operation *op) {
  auto scope = cast<IndexScope>(op);
  if (!op->getParentOfType<KernelOp>())
    return op->emitOpError("must be inside an 'isaac.kernel'");
  if (op->getRegion(0).empty() ||
      !llvm::equal(scope.getBlock().getArgumentTypes(), scope.getExtents().getTypes()))
    return op->emitOpError("needs one i64 index for each extent");
  return success();
}

void isaac::buildScope(OpBuilder &builder, OperationState &state, ValueRange extents) {
  state.addOperands(extents);
  Block &block = state.addRegion()->emplaceBlock();
  for (Type type : extents.getTypes())
    block.addArgument(type, state.location);
}

LogicalResult isaac::verifyYield(Operation *scope, TypeRange expected) {
  auto yield = dyn_cast<YieldOp>(scope->getRegion(0).front().back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), expected))
    return scope->emitOpError("must yield ") << expected;
  return success();
}

void MapOp::build(OpBuilder &builder, OperationState &state, ValueRange extents,
                  TypeRange elementTypes) {
  buildScope(builder, state, extents);
  for (Type element : elementTypes)
    state.addTypes(ArrayType::get(extents.size(), element));
}

LogicalResult MapOp::verifyRegions() {
  SmallVector<Type> elements;
  for (Type type : getResultTypes()) {
    if (cast<ArrayType>(type).getRank() != getExtents().size())
      return emitOpError("needs one extent for each dimension of its results");
    elements.push_back(cast<ArrayType>(type).getElementType());
  }
  return verifyYield(*this, elements);
}

void ReduceOp::build(OpBuilder &builder, OperationState &state, ArrayRef<Combiner> combiners,
                     ValueRange extents, TypeRange types, Value guard) {
  buildScope(builder, state, extents);
  if (guard)
    state.addOperands(guard);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.kinds = packCombiners(builder.getContext(), combiners);
  properties.operandSegmentSizes = {int32_t(extents.size()), guard ? 1 : 0};
  state.addTypes(types);
}

SmallVector<Combiner> ReduceOp::getCombiners() { return unpackCombiners(getKindsAttr()); }

LogicalResult ReduceOp::verifyRegions() {
  return failure(failed(verifyCombiners(*this, getKindsAttr(), getResultTypes())) ||
                 failed(verifyYield(*this, getResultTypes())));
}

void LaunchOp::build(OpBuilder &builder, OperationState &state, StringRef entry,
                     ValueRange extents) {
  state.getOrAddProperties<Properties>().entry = builder.getStringAttr(entry);
  buildScope(builder, state, extents);
}

void EachOp::build(OpBuilder &builder, OperationState &state, ValueRange extents) {
  buildScope(builder, state, extents);
}

//===------------------------------------------------------------------------------------------===//
// Reads and writes
//===------------------------------------------------------------------------------------------===//

template <typename AccessOp>
static LogicalResult verifyAccess(AccessOp op, Type value) {
  ArrayType array = op.getArray().getType();
  if (!isa_and_nonnull<BufferOp, MapOp>(op.getArray().getDefiningOp()))
    return op.emitOpError("needs an array from 'isaac.buffer' or 'isaac.map'");
  if (op.getSubscripts().size() != array.getRank())
    return op.emitOpError("needs ") << array.getRank() << " subscripts";
  if (getElementTypeOrSelf(value) != array.getElementType())
    return op.emitOpError("must have the array's element type");
  auto hasShape = [&](Value operand) {
    return operand.getType() == withElementType(value, getElementTypeOrSelf(operand));
  };
  if (!llvm::all_of(op.getSubscripts(), hasShape) || (op.getMask() && !hasShape(op.getMask())))
    return op.emitOpError("needs subscripts and a mask with the shape and layout of its value");
  return success();
}

template <typename AccessOp>
static LogicalResult dropTrueMask(AccessOp op, PatternRewriter &rewriter) {
  if (!op.getMask() || !matchPattern(op.getMask(), m_One()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getMaskMutable().clear(); });
  return success();
}

static LogicalResult foldFalseMask(ReadOp op, PatternRewriter &rewriter) {
  if (!op.getMask() || !matchPattern(op.getMask(), m_Zero()))
    return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, rewriter.getZeroAttr(op.getType()));
  return success();
}

void ReadOp::build(OpBuilder &builder, OperationState &state, Value array, ValueRange subscripts,
                   Value mask) {
  build(builder, state, cast<ArrayType>(array.getType()).getElementType(), array, subscripts, mask);
}

LogicalResult ReadOp::verify() { return verifyAccess(*this, getType()); }

void ReadOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *context) {
  patterns.add(dropTrueMask<ReadOp>).add(foldFalseMask);
}

LogicalResult WriteOp::verify() {
  if (!getArray().getDefiningOp<BufferOp>())
    return emitOpError("can write only to an 'isaac.buffer'");
  return verifyAccess(*this, getValue().getType());
}

LogicalResult WriteOp::canonicalize(WriteOp op, PatternRewriter &rewriter) {
  return dropTrueMask(op, rewriter);
}

//===------------------------------------------------------------------------------------------===//
// Scalar functions
//===------------------------------------------------------------------------------------------===//

/// The quotient or the remainder of a division that rounds down, where the operands decide it.
static OpFoldResult foldDivision(Operation *op, ArrayRef<Attribute> operands, bool remainder) {
  Attribute zero = Builder(op->getContext()).getZeroAttr(op->getResult(0).getType());
  if (matchPattern(operands[0], m_Zero()) || matchPattern(operands[1], m_Zero()))
    return zero;
  if (matchPattern(operands[1], m_One()))
    return remainder ? OpFoldResult(zero) : op->getOperand(0);
  auto lhs = dyn_cast_or_null<IntegerAttr>(operands[0]);
  auto rhs = dyn_cast_or_null<IntegerAttr>(operands[1]);
  if (!lhs || !rhs)
    return {};
  APInt quotient =
      llvm::APIntOps::RoundingSDiv(lhs.getValue(), rhs.getValue(), APInt::Rounding::DOWN);
  return IntegerAttr::get(lhs.getType(),
                          remainder ? lhs.getValue() - quotient * rhs.getValue() : quotient);
}

OpFoldResult FloorDivOp::fold(FoldAdaptor adaptor) {
  return foldDivision(*this, adaptor.getOperands(), /*remainder=*/false);
}

OpFoldResult FloorModOp::fold(FoldAdaptor adaptor) {
  return foldDivision(*this, adaptor.getOperands(), /*remainder=*/true);
}

LogicalResult BuiltinOp::verify() {
  Type from = getElementTypeOrSelf(getOperand()), to = getElementTypeOrSelf(getResult());
  bool fits = from.isF32() || from.isF64();
  switch (getFunction()) {
  case Builtin::ToSigned:
  case Builtin::ToUnsigned:
    fits &= to.isInteger();
    break;
  case Builtin::ToFloat8:
    fits &= isa<Float8E4M3FNType, Float8E5M2Type>(to);
    break;
  case Builtin::Tf32:
    fits = from.isF32() && to.isF32();
    break;
  default:
    fits &= from == to;
  }
  if (!fits)
    return emitOpError("'") << stringifyBuiltin(getFunction()) << "' can't take " << from << " to "
                            << to;
  return success();
}
