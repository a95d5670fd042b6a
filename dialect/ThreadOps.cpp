#include "dialect/ThreadOps.h"

#include "dialect/SharedOps.h"

using namespace mlir;
using namespace mlir::isaac;

/// `4 of f32`, or `0`.
static ParseResult parseRepeated(OpAsmParser &parser, SmallVectorImpl<Type> &types) {
  uint8_t count = 0;
  Type type;
  if (parser.parseInteger(count) ||
      (count && (parser.parseKeyword("of") || parser.parseType(type))))
    return failure();
  types.assign(count, type);
  return success();
}

static void printRepeated(OpAsmPrinter &printer, Operation *op, TypeRange types) {
  printer << types.size();
  if (!types.empty())
    printer << " of " << types.front();
}

/// `!isaac.memory, i32, 4 of f32`
static ParseResult parseElements(OpAsmParser &parser, Type &base, Type &offset,
                                 SmallVectorImpl<Type> &values) {
  return failure(parser.parseType(base) || parser.parseComma() || parser.parseType(offset) ||
                 parser.parseComma() || parseRepeated(parser, values));
}

static void printElements(OpAsmPrinter &printer, Operation *op, Type base, Type offset,
                          TypeRange values) {
  printer << base << ", " << offset << ", ";
  printRepeated(printer, op, values);
}

#define GET_OP_CLASSES
#include "dialect/ThreadOps.cpp.inc"

void IsaacDialect::registerThreadOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/ThreadOps.cpp.inc"
      >();
}

/// The size of `values`, or 0 unless they are of one type.
static size_t countBits(ValueRange values) {
  if (values.empty() || !llvm::all_equal(values.getTypes()))
    return 0;
  return values.size() * values.front().getType().getIntOrFloatBitWidth();
}

static LogicalResult verifyWidth(Operation *op, ValueRange values, size_t leastBits) {
  size_t bits = countBits(values);
  if (!llvm::isPowerOf2_64(bits) || bits < leastBits || bits > 128 ||
      values.front().getType().getIntOrFloatBitWidth() < 8)
    return op->emitOpError("must move a power of two of ")
           << leastBits / 8 << " to 16 bytes, in elements of one type";
  return success();
}

template <typename Op>
static LogicalResult verifyMasked(Op op) {
  if (op.getMasks().size() > 1 && op.getMasks().size() != op.getValues().size())
    return op.emitOpError("needs one mask for all its elements, or one for each");
  return verifyWidth(op, op.getValues(), 8);
}

LogicalResult LoadOp::verify() { return verifyMasked(*this); }
LogicalResult StoreOp::verify() { return verifyMasked(*this); }

LogicalResult SendOp::verify() {
  if (!getBase().getDefiningOp<InboxOp>())
    return emitOpError("needs an 'isaac.inbox'");
  return verifyWidth(*this, getValues(), 32);
}

LogicalResult ShiftOp::verify() {
  size_t bits = countBits(getValues()), count = getValues().size();
  if (!bits || bits % 32 != 0 || bits < 8 * count || bits > 32 * count ||
      !countBits(getResults()) || getType(0) != getValues().front().getType())
    return emitOpError("needs whole 32-bit words of elements, all of one type of 1 to 4 bytes");
  if (!llvm::isPowerOf2_64(getStep()) || !llvm::isPowerOf2_64(getWidth()) ||
      getStep() > getWidth() || getNumResults() + getWidth() - getStep() > count)
    return emitOpError("may be shifted past the end of its values");
  return success();
}

LogicalResult LoadMatrixOp::verify() { return verifyWidth(*this, getValues(), 32); }
LogicalResult StoreMatrixOp::verify() { return verifyWidth(*this, getValues(), 32); }

LogicalResult MmaOp::verify() {
  Type type = getOperandType();
  auto isOperand = [&](ValueRange values, size_t registers) {
    if (values.size() == 1 && values.front().getType().isInteger(64))
      return getAsync();
    return countBits(values) == registers * (type.isF64() ? 64 : 32) &&
           values.front().getType() == type;
  };
  size_t count = getNumResults();
  if (!isOperand(getLhs(), 4) || !isOperand(getRhs(), getAsync() ? 0 : 2) ||
      !countBits(getResults()) || count % 4 != 0 || count > (getAsync() ? 128 : 4) ||
      (!getAccumulator().empty() && !llvm::equal(getAccumulator().getTypes(), getResultTypes())))
    return emitOpError("has operands or results that no instruction takes");
  return success();
}
