// Gives reductions that can share a loop one loop.

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/Scopes.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

namespace mlir::isaac {

static void joinReductions(ReduceOp first, ReduceOp second) {
  FoldingBuilder builder(second);
  SmallVector<Combiner> combiners = first.getCombiners();
  combiners.append(second.getCombiners());
  SmallVector<Type> types(first.getResultTypes());
  llvm::append_range(types, second.getResultTypes());
  ReduceOp joined = buildReduce(builder, combiners, first.getExtents(), types, [&](auto indices) {
    SmallVector<Value> terms;
    for (ReduceOp part : {first, second}) {
      Cloner cloner(builder, part.getIndices(), indices);
      cloner.mapping.map(getInputs(part), getInputs(part));
      terms.append(cloner.clone(part.getTerms()));
    }
    return terms;
  });
  first.replaceAllUsesWith(joined.getResults().take_front(first.getNumResults()));
  second.replaceAllUsesWith(joined.getResults().take_back(second.getNumResults()));
  first.erase();
  second.erase();
  sortTopologically(joined->getBlock());
}

/// Products share a loop only with others of the same sides, and a loop has one weight at most.
static bool areAlike(ReduceOp first, ReduceOp second) {
  if (!llvm::equal(first.getExtents(), second.getExtents()) ||
      (getWeight(first) && getWeight(second)))
    return false;
  if (!hasProduct(first) && !hasProduct(second))
    return true;
  std::optional<Contraction> lhs = Contraction::match(first), rhs = Contraction::match(second);
  if (!lhs || !rhs)
    return hasProduct(first) && hasProduct(second) && !lhs && !rhs;
  return lhs->rows == rhs->rows && lhs->columns == rhs->columns && lhs->batch == rhs->batch &&
         lhs->sums.size() == first.getNumResults() && lhs->isRaised() && rhs->isRaised();
}

static bool joinOnePair(IndexScope scope) {
  SmallVector<ReduceOp> reduces = getUnguardedReductions(scope);
  for (auto [number, first] : llvm::enumerate(reduces)) {
    Dependences dependences(first.getResults());
    for (ReduceOp second : llvm::drop_begin(reduces, number + 1))
      if (areAlike(first, second) && !dependences.get(second.getResults())) {
        joinReductions(first, second);
        return true;
      }
  }
  return false;
}

void mergeSiblingReductions(IndexScope scope) {
  while (joinOnePair(scope))
    eraseDeadOps(scope);
  for (ReduceOp reduce : getUnguardedReductions(scope))
    mergeSiblingReductions(reduce);
}

} // namespace mlir::isaac
