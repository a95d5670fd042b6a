// Gives reductions that can share a loop one loop.

#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Contraction.h"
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

static bool joinOnePair(LaunchOp launch) {
  SmallVector<ReduceOp> reduces = getUnguardedReductions(launch);
  for (auto [number, first] : llvm::enumerate(reduces)) {
    Dependences dependences(first.getResults());
    for (ReduceOp second : llvm::drop_begin(reduces, number + 1))
      if (llvm::equal(first.getExtents(), second.getExtents()) &&
          hasProduct(first) == hasProduct(second) && !dependences.get(second.getResults())) {
        joinReductions(first, second);
        return true;
      }
  }
  return false;
}

void mergeSiblingReductions(LaunchOp launch) {
  while (joinOnePair(launch))
    eraseDeadOps(launch);
}

} // namespace mlir::isaac
