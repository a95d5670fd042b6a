#include "Transforms/Program/IntegerFactors.h"

namespace mlir::isaac {

/// Whether the product can't wrap, and is exact in any computing type.
static bool isSmall(IndexAnalysis &analysis, arith::MulIOp product) {
  return product.getType().getIntOrFloatBitWidth() >= 32 &&
         llvm::all_of(product->getOperands(), [&](Value factor) {
           return !matchInteger(factor) && analysis.getRange(factor).isWithin(-4096, 4096);
         });
}

static void convertApart(FoldingBuilder &builder, OpOperand &use) {
  Operation *op = use.get().getDefiningOp();
  if (!op || !op->hasOneUse() || op->getBlock() != use.getOwner()->getBlock())
    return;
  if (isa<arith::MulFOp, arith::NegFOp, arith::SelectOp>(op)) {
    for (OpOperand &operand : op->getOpOperands().take_back(2))
      convertApart(builder, operand);
    return;
  }
  Type type = use.get().getType();
  auto product =
      isa<arith::SIToFPOp>(op) ? op->getOperand(0).getDefiningOp<arith::MulIOp>() : nullptr;
  if (!product || type.getIntOrFloatBitWidth() < 32 || !isSmall(builder.analysis, product))
    return;
  builder.setInsertionPoint(op);
  Value lhs = builder.make<arith::SIToFPOp>(type, product.getLhs());
  Value rhs = builder.make<arith::SIToFPOp>(type, product.getRhs());
  use.set(builder.make<arith::MulFOp>(lhs, rhs));
}

void convertFactorsApart(FoldingBuilder &builder, ReduceOp reduce) {
  if (reduce.getCombiners() == SmallVector{Combiner::Sum})
    convertApart(builder, reduce.getBlock().back().getOpOperand(0));
}

} // namespace mlir::isaac
