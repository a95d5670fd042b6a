// The passes that give scatters, scans, ranks and keyed sums their algorithms.

#ifndef ISAAC_TRANSFORMS_INDEXED_PASSES_H
#define ISAAC_TRANSFORMS_INDEXED_PASSES_H

#include "dialect/Ops.h"
#include "mlir/Pass/Pass.h"

namespace mlir::isaac {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Transforms/Indexed/Passes.h.inc"

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_PASSES_H
