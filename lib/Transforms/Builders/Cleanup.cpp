#include "Transforms/Builders/Cleanup.h"

#include "Transforms/Builders/SharingBuilder.h"

namespace mlir::isaac {

void eraseDeadOps(Operation *root) {
  for (Region &region : root->getRegions())
    for (Block &block : region)
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
        if (isOpTriviallyDead(&op))
          op.erase();
        else
          eraseDeadOps(&op);
      }
}

void mergeEqualOps(KernelOp kernel) {
  SharingBuilder builder(kernel);
  kernel.walk([&](Operation *op) {
    if (op->getNumResults() == 0 || !isMemoryEffectFree(op))
      return;
    builder.setInsertionPoint(op);
    if (Operation *same = builder.share(op); same != op)
      op->replaceAllUsesWith(same);
  });
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
