#include "dialect/LaneOps.h"

#include "dialect/Definitions.h"

using namespace mlir;
using namespace mlir::isaac;

#define GET_OP_CLASSES
#include "dialect/LaneOps.cpp.inc"

void isaac::registerLaneOps(Dialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/LaneOps.cpp.inc"
      >(dialect);
}
