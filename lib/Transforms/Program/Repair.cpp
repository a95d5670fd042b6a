#include "Transforms/Program/Repair.h"

#include "Transforms/Builders/Cloner.h"

namespace mlir::isaac {

void repairResults(FoldingBuilder &builder, ReduceOp reduce, function_ref<Value(Value)> finish,
                   bool trustsInfinity) {
  Type type = reduce.getType(0), wide = builder.getF64Type();
  Operation *firstUser = reduce->getNextNode();
  builder.setInsertionPoint(firstUser);
  auto finished = llvm::map_to_vector(reduce.getResults(),
                                      [&](Value fast) { return finish ? finish(fast) : fast; });
  auto replace = [&](Value fast, Value repaired) {
    fast.replaceUsesWithIf(
        repaired, [&](OpOperand &use) { return !use.getOwner()->isBeforeInBlock(firstUser); });
  };
  // An earlier rewrite's repair already sums the source's terms.
  if (llvm::any_of(reduce->getBlock()->getOps<ReduceOp>(),
                   [](ReduceOp other) { return bool(other.getGuard()); })) {
    for (auto [fast, value] : llvm::zip(reduce.getResults(), finished))
      replace(fast, value);
    return;
  }
  Value isBad = builder.zero(builder.getI1Type());
  for (Value result : finished)
    isBad = builder.make<arith::OrIOp>(
        isBad, builder.make<arith::CmpFOp>(
                   trustsInfinity ? arith::CmpFPredicate::UNO : arith::CmpFPredicate::UGE,
                   builder.make<math::AbsFOp>(result), builder.number(type, INFINITY)));
  auto buildTerms = [&](ValueRange indices) {
    Cloner cloner(builder, reduce.getIndices(), indices);
    cloner.widensProducts = true;
    auto widen = [&](Value term) {
      return type == wide ? cloner.clone(term)
                          : builder.make<arith::ExtFOp>(wide, cloner.clone(term));
    };
    return llvm::map_to_vector(reduce.getTerms(), [&](Value term) {
      // A filter stays outermost, where it can shorten the loop.
      auto choice = term.getDefiningOp<arith::SelectOp>();
      return choice ? builder.select(cloner.clone(choice.getCondition()),
                                     widen(choice.getTrueValue()), widen(choice.getFalseValue()))
                    : widen(term);
    });
  };
  ReduceOp again = buildReduce(builder, reduce.getCombiners(), reduce.getExtents(),
                               SmallVector<Type>(reduce.getNumResults(), wide), buildTerms, isBad);
  for (auto [fast, value, slow] : llvm::zip(reduce.getResults(), finished, again.getResults()))
    replace(fast,
            builder.select(isBad, type == wide ? slow : builder.make<arith::TruncFOp>(type, slow),
                           value));
}

} // namespace mlir::isaac
