#include "Transforms/Analysis/Dependences.h"

#include "dialect/Combiner.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::isaac {

Dependences::Dependences(ValueRange sources) {
  for (auto [number, source] : llvm::enumerate(sources.take_front(maxSources)))
    addSource(source, number);
}

SourceSet Dependences::get(Value value) {
  if (auto known = sets.find(value); known != sets.end())
    return known->second;
  SourceSet set = 0;
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    set = get(loop.getLowerBound());
  else if (Operation *op = value.getDefiningOp(); op && !isHostValue(value))
    set = get(getInputs(op));
  // Each state of a reduction depends only on what its own terms do.
  if (auto reduce = value.getDefiningOp<ReduceOp>(); set && reduce && reduce.getKinds().size() > 1)
    for (State state : getStates(reduce.getCombiners()))
      if (cast<OpResult>(value).getResultNumber() - state.first < state.width)
        set &= get(reduce.getTerms().slice(state.first, state.width)) | get(reduce->getOperands());
  return sets[value] = set;
}

SourceSet Dependences::get(ValueRange values) {
  SourceSet set = 0;
  for (Value value : values)
    set |= get(value);
  return set;
}

SmallVector<int64_t> getMembers(SourceSet set) {
  SmallVector<int64_t> members;
  for (; set; set &= set - 1)
    members.push_back(llvm::countr_zero(set));
  return members;
}

SmallVector<Value> getInputs(Operation *op) {
  if (op->getNumRegions() == 0)
    return op->getOperands();
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return {inputs.begin(), inputs.end()};
}

bool isHostValue(Value value) {
  return isa_and_nonnull<KernelOp>(value.getParentBlock()->getParentOp());
}

SmallVector<Value> getEnclosingIndices(Operation *op) {
  SmallVector<Value> indices;
  for (auto scope = op->getParentOfType<IndexScope>(); scope;
       scope = scope->getParentOfType<IndexScope>())
    indices.insert(indices.begin(), scope.getIndices().begin(), scope.getIndices().end());
  return indices;
}

} // namespace mlir::isaac
