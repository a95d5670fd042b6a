#include "Transforms/Passes.h"

#include "Transforms/Indexed/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace mlir::isaac {

void buildLowerPipeline(OpPassManager &passes) {
  passes.addPass(createVectorize());
  passes.addPass(createExpand());
  passes.addPass(createAllocateShared());
  passes.addPass(createInsertSync());
  passes.addPass(createPrefetch());
  passes.addPass(createNarrowIndices());
  passes.addPass(createMergeGrids());
}

void registerPipelines() {
  PassPipelineRegistration<>("isaac-lower", "Lowers scheduled tiles to the code of each thread",
                             buildLowerPipeline);
}

} // namespace mlir::isaac
