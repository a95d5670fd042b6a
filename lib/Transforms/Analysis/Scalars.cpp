#include "Transforms/Analysis/Scalars.h"

#include "dialect/IndexAnalysis.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

bool isZero(Value value) {
  value = stripBroadcasts(value);
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

bool isTf32(Value value) {
  auto rounding = value.getDefiningOp<BuiltinOp>();
  return rounding && rounding.getFunction() == Builtin::Tf32;
}

bool isApproximate(Operation *op) {
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  return fast && fast.getFastMathFlagsAttr() &&
         arith::bitEnumContainsAny(fast.getFastMathFlagsAttr().getValue(),
                                   arith::FastMathFlags::afn);
}

Value stripConversions(Value value) {
  Operation *op = value.getDefiningOp();
  bool converts = isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::ExtUIOp,
                                  arith::SIToFPOp, arith::UIToFPOp>(op);
  return converts || isTf32(value) ? stripConversions(op->getOperand(0)) : value;
}

ReadOp getPlainRead(Value operand) {
  if (isTf32(operand))
    operand = operand.getDefiningOp()->getOperand(0);
  return operand.getDefiningOp<ReadOp>();
}

} // namespace mlir::isaac
