#include "Transforms/Launch/RegisterOperands.h"

#include "Transforms/Analysis/MatrixInstruction.h"
#include "dialect/SharedOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::isaac {

constexpr int64_t mostSlices = 4;

bool canRunHalfOn(GemmOp gemm, int64_t stages) {
  // It holds a second stage. Wider sums leave no registers for it, and take long enough to hide
  // another warpgroup's operand.
  constexpr size_t mostSums = 64;
  return gemm.getSlices() > 1 && stages > 2 &&
         getLayout(gemm).getRegisters(getShape(gemm)).size() <= mostSums;
}

bool canTakeTurns(WarpsOp consumers) {
  return consumers.getTeamCount() == 1 && consumers.getThreadCount() > 128;
}

void encloseTurns(WarpsOp consumers) {
  OpBuilder builder = OpBuilder::atBlockBegin(&consumers.getBlock());
  TurnOp::create(builder, consumers.getLoc(), /*pass=*/true, /*start=*/true);
  builder.setInsertionPointToEnd(&consumers.getBlock());
  TurnOp::create(builder, consumers.getLoc(), /*pass=*/false, /*start=*/true);
}

/// A turn lasts for each run of products, in which no warpgroup waits for another.
static void addTurns(ArrayRef<GemmOp> gemms) {
  for (GemmOp gemm : gemms) {
    ImplicitLocOpBuilder builder(gemm.getLoc(), gemm);
    if (!isa_and_nonnull<GemmOp>(gemm->getPrevNode()))
      TurnOp::create(builder, /*pass=*/false, /*start=*/false);
    if (isa<GemmOp>(gemm->getNextNode()))
      continue;
    builder.setInsertionPointAfter(gemm);
    GemmCommitOp::create(builder);
    TurnOp::create(builder, /*pass=*/true, /*start=*/false);
  }
}

void hideRegisterOperands(WarpsOp consumers) {
  bool hasTurns = false;
  consumers.walk([&](scf::ForOp loop) {
    auto gemms = llvm::to_vector(loop.getOps<GemmOp>());
    if (llvm::none_of(gemms,
                      [](GemmOp gemm) { return gemm.getAsync() && getLayout(gemm.getLhs()); }))
      return;
    GemmOp first = gemms.front();
    if (gemms.size() == 1) {
      first.setSlices(std::min(first.getDepthGroup().getSize() /
                                   getInstructionDepth(first.getOperandElementType()),
                               mostSlices));
    } else if (canTakeTurns(consumers)) {
      addTurns(gemms);
      hasTurns = true;
    }
  });
  if (hasTurns)
    encloseTurns(consumers);
}

} // namespace mlir::isaac
