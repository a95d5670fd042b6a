#include "Conversion/ToNVVM/Parameters.h"

#include "dialect/SharedOps.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::isaac {

SmallVector<Operation *> getLaunchParameters(GridOp grid) {
  SetVector<Value> needed;
  getUsedValuesDefinedAbove(grid.getRegion(), needed);
  SmallVector<Operation *> parameters;
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (isa<ArgumentOp, WorkspaceOp, ScalarOp, SymbolOp, DirectionOp, TensorMapOp>(op))
      parameters.push_back(op);
    else
      needed.insert_range(op->getOperands());
  }
  return parameters;
}

} // namespace mlir::isaac
