#include "dialect/CallOps.h"

#include "dialect/Definitions.h"

using namespace mlir;
using namespace mlir::isaac;

#define GET_OP_CLASSES
#include "dialect/CallOps.cpp.inc"

void isaac::registerCallOps(Dialect &dialect) { registerOps<CallOp>(dialect); }

LogicalResult CallOp::verify() {
  if (getOffsets().size() != getArguments().size())
    return emitOpError("needs an offset for each argument");
  return success();
}
