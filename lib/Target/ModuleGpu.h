// The GPU that a module is compiled for.
#ifndef ISAAC_TARGET_MODULEGPU_H
#define ISAAC_TARGET_MODULEGPU_H

#include "Target/Gpu.h"

#include "mlir/IR/BuiltinOps.h"

namespace isaac {

/// The GPU named by the `isaac.gpu` attribute of `op` or of the nearest op around it that has one,
/// else the default. A name that isn't known is reported as an error.
mlir::FailureOr<Gpu> getGpu(mlir::Operation *op);

void setGpu(mlir::ModuleOp module, const Gpu &gpu);

} // namespace isaac

namespace mlir::isaac {
using ::isaac::Gpu;
} // namespace mlir::isaac

#endif // ISAAC_TARGET_MODULEGPU_H
