#include "Transforms/Builders/SharingBuilder.h"

#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

constexpr auto comparisonFlags = OperationEquivalence::IgnoreLocations;

static uint64_t hashComputation(Operation *root) {
  auto hashOne = [](Operation *op, function_ref<llvm::hash_code(Value)> hashOperand) {
    return OperationEquivalence::computeHash(op, hashOperand, OperationEquivalence::ignoreHashValue,
                                             comparisonFlags);
  };
  if (root->getNumRegions() == 0)
    return hashOne(root, OperationEquivalence::directHashValue);
  // A value of the regions stands for the place where it was first met.
  DenseMap<Value, unsigned> places;
  auto hashOperand = [&](Value value) {
    if (!root->isAncestor(value.getParentBlock()->getParentOp()))
      return hash_value(value);
    return llvm::hash_value(places.try_emplace(value, places.size()).first->second);
  };
  llvm::hash_code hash = 0;
  root->walk([&](Operation *op) { hash = llvm::hash_combine(hash, hashOne(op, hashOperand)); });
  return hash;
}

SharingBuilder::SharingBuilder(KernelOp kernel)
    : ImplicitLocOpBuilder(kernel.getLoc(), kernel.getBody(), kernel.getBody()->end()),
      host(kernel.getBody()) {}

bool SharingBuilder::isVisible(Value value) {
  Block *home = value.getParentBlock(), *here = getInsertionBlock();
  Operation *definition = value.getDefiningOp();
  if (home == here)
    return !definition || getInsertionPoint() == here->end() ||
           definition->isBeforeInBlock(&*getInsertionPoint());
  Operation *ancestor = home->findAncestorOpInBlock(*here->getParentOp());
  return ancestor && (!definition || definition->isBeforeInBlock(ancestor));
}

Value SharingBuilder::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    OpBuilder atStart = OpBuilder::atBlockBegin(host);
    known = arith::ConstantOp::create(atStart, getLoc(), value);
  }
  return known;
}

Operation *SharingBuilder::share(Operation *op) {
  // The map reserves the two highest keys.
  Operation *&known = built[hashComputation(op) >> 1];
  if (!known || !isVisible(known->getResult(0)) ||
      !OperationEquivalence::isEquivalentTo(known, op, comparisonFlags))
    known = op;
  return known;
}

Value SharingBuilder::intern(Operation *op) {
  SmallVector<OpFoldResult, 1> folded;
  // Tiles are left alone: their constants are broadcast scalars, which folders don't know. A fold
  // that gives nothing has changed the op in place, which may let it fold again.
  while (op->getResult(0).getType().isIntOrFloat() && succeeded(op->fold(folded)) && folded.empty())
    continue;
  // Upstream has no folder for it, and it is how attention spells its scale.
  if (APFloat known(0.0); isa<math::RsqrtOp>(op) && op->getResult(0).getType().isF32() &&
                          matchPattern(op->getOperand(0), m_ConstantFloat(&known)))
    folded = {getF32FloatAttr(float(1 / std::sqrt(known.convertToDouble())))};
  Value result;
  if (!folded.empty()) {
    auto attribute = dyn_cast_or_null<TypedAttr>(dyn_cast<Attribute>(folded[0]));
    result = attribute ? constant(attribute) : dyn_cast<Value>(folded[0]);
  }
  if (!result)
    result = share(op)->getResult(0);
  if (result.getDefiningOp() == op)
    settle(op);
  else
    op->erase();
  return result;
}

} // namespace mlir::isaac
