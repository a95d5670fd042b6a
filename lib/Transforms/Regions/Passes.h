// The passes that cut a program into regions, and schedule those.

#ifndef ISAAC_TRANSFORMS_REGIONS_PASSES_H
#define ISAAC_TRANSFORMS_REGIONS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::isaac {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Transforms/Regions/Passes.h.inc"

/// What the kernel that makes `call` names the region's statements, and in quotes its parameters.
DictionaryAttr getCallersNames(Operation *call);

/// Equal for two regions only if they are the same.
std::string printStructure(Operation *kernel);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_REGIONS_PASSES_H
