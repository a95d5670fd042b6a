#include "Transforms/Program/MultiplyAdds.h"

#include "Transforms/Analysis/SumOfProducts.h"
#include "Transforms/Builders/Cleanup.h"

namespace mlir::isaac {

/// The factors of the matrix product that `reduce` is or may become, if any.
static SmallVector<Value> getMatrixFactors(ReduceOp reduce) {
  SmallVector<Value> values;
  if (std::optional<Contraction> contraction = Contraction::match(reduce)) {
    values = contraction->getFactors(/*left=*/true);
    values.append(contraction->getFactors(/*left=*/false));
  } else if (std::optional<SumOfProducts> sum = SumOfProducts::match(reduce)) {
    FactorSet all = sum->scales;
    for (ArrayRef<SumOfProducts::Product> products : sum->sums)
      for (const SumOfProducts::Product &product : products)
        all |= product.sides[0] | product.sides[1];
    for (int64_t number : getMembers(all))
      if (Value value = sum->factors[number].value)
        values.push_back(value);
  }
  return values;
}

void fuseMultiplyAdds(KernelOp kernel) {
  // The additions that join the products of a matrix product stay.
  DenseSet<Operation *> joining;
  kernel.walk([&](ReduceOp reduce) {
    SmallVector<Value> factors =
        reduce.getOps<arith::AddFOp>().empty() ? SmallVector<Value>() : getMatrixFactors(reduce);
    for (arith::AddFOp sum : reduce.getOps<arith::AddFOp>())
      if (!factors.empty() && !Dependences(sum.getResult()).get(factors))
        joining.insert(sum);
  });
  kernel.walk([&](arith::AddFOp sum) {
    if (joining.contains(sum))
      return;
    for (auto [product, addend] :
         {std::pair(sum.getLhs(), sum.getRhs()), {sum.getRhs(), sum.getLhs()}})
      if (auto factors = product.getDefiningOp<arith::MulFOp>();
          factors && !addend.getDefiningOp<arith::NegFOp>()) {
        IRRewriter(sum).replaceOpWithNewOp<math::FmaOp>(sum, factors.getLhs(), factors.getRhs(),
                                                        addend);
        return;
      }
  });
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
