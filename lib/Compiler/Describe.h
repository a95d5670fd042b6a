// The host's side of a lowered kernel, as a launch plan.
#ifndef ISAAC_COMPILER_DESCRIBE_H
#define ISAAC_COMPILER_DESCRIBE_H

#include "Execution/Plan.h"
#include "dialect/Ops.h"

namespace mlir::isaac {

/// `kernel` has been through `isaac-lower`, or else through `isaac-partition`, in which case
/// `calls` gets the arguments of each call.
FailureOr<::isaac::Plan>
describe(KernelOp kernel, std::vector<std::vector<::isaac::Plan::Pointer>> *calls = nullptr);

/// `value` is one of the host's.
FailureOr<::isaac::Expr> describeInteger(Value value);

} // namespace mlir::isaac

#endif // ISAAC_COMPILER_DESCRIBE_H
