// The pass that differentiates generic kernels.

#ifndef ISAAC_TRANSFORMS_GRADIENT_PASSES_H
#define ISAAC_TRANSFORMS_GRADIENT_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::isaac {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Transforms/Gradient/Passes.h.inc"

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_GRADIENT_PASSES_H
