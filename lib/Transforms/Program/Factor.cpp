// Takes a factor out of the sums that don't change it.
//
// `sum(a[i, k] * b[k, l] * c[l, j] for k, l)` becomes `sum(sum(a[i, k] * b[k, l] for k) * c[l, j]
// for l)`: two matrix products, in place of a sum with a term for every four indices. The factors
// stay grouped as the source has them, so no product overflows or underflows that didn't before.

#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Program/Indices.h"
#include "Transforms/Program/Products.h"

namespace mlir::isaac {

static bool isProduct(Value value) { return value.getDefiningOp<arith::MulFOp>(); }

/// `inside` selects the indices of `reduce` that only `product` has.
static void nestSum(FoldingBuilder &builder, ReduceOp reduce, Value product, Value factor,
                    SourceSet inside) {
  std::array<SmallVector<Value>, 2> indices;
  for (auto [number, index] : llvm::enumerate(reduce.getIndices()))
    indices[inside >> number & 1].push_back(index);
  Cloner cloner(builder);
  auto buildSum = [&](ArrayRef<Value> summed, function_ref<Value()> buildTerm) {
    if (summed.empty())
      return buildTerm();
    return buildReduce(builder, Combiner::Sum, llvm::map_to_vector(summed, getIndexExtent),
                       reduce.getResultTypes(),
                       [&](ValueRange fresh) {
                         cloner.mapping.map(summed, fresh);
                         return SmallVector{buildTerm()};
                       })
        .getResult(0);
  };
  builder.setInsertionPoint(reduce);
  Value total = buildSum(indices[0], [&] {
    Value outside = cloner.clone(factor);
    return builder.make<arith::MulFOp>(buildSum(indices[1], [&] { return cloner.clone(product); }),
                                       outside);
  });
  // The inner sum may overflow, and an infinite factor no longer meets each term's sign.
  repairResults(builder, reduce);
  reduce.getResult(0).replaceAllUsesWith(total);
}

bool factorSums(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  bool changed = false;
  for (MapOp map : kernel.getOps<MapOp>()) {
    ReduceOp reduce = getReduction(map);
    auto term = reduce ? reduce.getTerms().front().getDefiningOp<arith::MulFOp>() : nullptr;
    if (!term || reduce.getCombiners() != SmallVector{Combiner::Sum} ||
        reduce.getIndices().size() >= Dependences::maxSources ||
        llvm::any_of(reduce.getExtents(),
                     [&](Value n) { return builder.analysis.getRange(n).min < 1; }))
      continue;
    builder.setLoc(reduce.getLoc());
    Dependences onSummed(reduce.getIndices());
    for (auto [product, factor] :
         {std::pair<Value, Value>(term.getLhs(), term.getRhs()), {term.getRhs(), term.getLhs()}}) {
      SourceSet inside = onSummed.get(product) & ~onSummed.get(factor);
      // A mere scale is worth taking out only where it hides such a factor.
      bool isWorthwhile = onSummed.get(factor)
                              ? isProduct(product)
                              : std::popcount(inside) > 1 && isProduct(product) &&
                                    llvm::any_of(product.getDefiningOp()->getOperands(), isProduct);
      if (!inside || !isWorthwhile)
        continue;
      nestSum(builder, reduce, product, factor, inside);
      changed = true;
      break;
    }
  }
  eraseDeadOps(kernel);
  return changed;
}

} // namespace mlir::isaac
