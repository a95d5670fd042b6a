#include "Transforms/Program/Roundings.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Magnitude.h"
#include "dialect/Combiner.h"
#include "dialect/IndexedOps.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::isaac {
namespace {

/// The value that `use` goes into, or null.
Value getSuccessor(OpOperand &use) {
  Operation *user = use.getOwner();
  // A scatter yields more than it gives.
  if (isa<YieldOp>(user))
    return use.getOperandNumber() < user->getParentOp()->getNumResults()
               ? user->getParentOp()->getResult(use.getOperandNumber())
               : nullptr;
  return user->getNumResults() == 1 ? user->getResult(0) : nullptr;
}

bool isSumOf(OpOperand &use) {
  auto reduce = dyn_cast<ReduceOp>(use.getOwner()->getParentOp());
  return reduce && isa<YieldOp>(use.getOwner()) &&
         llvm::all_of(reduce.getCombiners(), [](Combiner kind) { return kind == Combiner::Sum; });
}

/// Whether `use` is a term of any kind of op that sums some of its terms.
bool mayBeSummed(OpOperand &use) {
  return isa<YieldOp>(use.getOwner()) &&
         llvm::TypeSwitch<Operation *, bool>(use.getOwner()->getParentOp())
             .Case<ReduceOp, ScanOp, RangeOp>([](auto op) {
               return llvm::is_contained(unpackCombiners(op.getKindsAttr()), Combiner::Sum);
             })
             .Case([](ScatterOp scatter) { return scatter.getAdd(); })
             .Default(false);
}

/// The values of which `holds` for every use. It may ask the same about what a use goes into.
DenseSet<Value> findValues(KernelOp kernel,
                           function_ref<bool(OpOperand &, const DenseSet<Value> &)> holds) {
  DenseSet<Value> found;
  kernel.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    for (Value result : op->getResults())
      if (llvm::all_of(result.getUses(), [&](OpOperand &use) { return holds(use, found); }))
        found.insert(result);
  });
  return found;
}

/// The values that become no 8-bit float, other than as some of the many terms of a sum.
DenseSet<Value> findFarFromFloat8(KernelOp kernel) {
  return findValues(kernel, [](OpOperand &use, const DenseSet<Value> &found) {
    Value next = getSuccessor(use);
    if (!next || isSumOf(use))
      return true;
    return !(next.getType().isFloat() && next.getType().getIntOrFloatBitWidth() == 8) &&
           found.contains(next);
  });
}

/// The values that are rounded to 16 bits or fewer before anything can magnify their error.
DenseSet<Value> findRounded(KernelOp kernel, const DenseSet<Value> &farFromFloat8) {
  return findValues(kernel, [&](OpOperand &use, const DenseSet<Value> &found) {
    Operation *user = use.getOwner();
    Value next = getSuccessor(use);
    // Exponentials are positive, so their sum has no more relative error than they have.
    if (isa<YieldOp>(user))
      return (isa<MapOp>(user->getParentOp()) ||
              (isSumOf(use) && use.get().getDefiningOp<math::ExpOp>())) &&
             found.contains(next) && farFromFloat8.contains(next);
    if (!next || !next.getType().isFloat())
      return false;
    if (!isa<ReadOp>(user) && next.getType().getIntOrFloatBitWidth() <= 16)
      return true;
    return found.contains(next) && isa<ReadOp, arith::MulFOp, arith::DivFOp, arith::NegFOp,
                                       arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp>(user);
  });
}

/// Whether `value` is a sum by the tensor cores, but for constant factors.
bool isScaledProduct(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op) &&
      matchPattern(op->getOperand(1), m_Constant()))
    return isScaledProduct(op->getOperand(0));
  auto read = dyn_cast_or_null<ReadOp>(op);
  auto map = read ? read.getArray().getDefiningOp<MapOp>() : nullptr;
  return map && hasProduct(map);
}

/// The caps and quotients of scores. Only an exponent's absolute error counts, and that of their
/// faster forms is less than such a product's. All or none take those, so that copies agree.
SmallVector<Value> findScoreSteps(KernelOp kernel) {
  DenseSet<Value> exponents;
  DenseSet<Value> hidden = findValues(kernel, [&](OpOperand &use, const DenseSet<Value> &found) {
    Operation *user = use.getOwner();
    Value next = getSuccessor(use);
    auto reduce = isa<YieldOp>(user) ? dyn_cast<ReduceOp>(user->getParentOp()) : nullptr;
    bool isRaised = isa<WeightOp, math::ExpOp, math::Exp2Op>(user);
    if (isRaised || exponents.contains(next))
      exponents.insert(use.get());
    return isRaised || (reduce && reduce.getCombiners() == SmallVector{Combiner::Max}) ||
           (next && next.getType().isFloat() && next.getType().getIntOrFloatBitWidth() == 16) ||
           found.contains(next);
  });
  SmallVector<Value> steps;
  kernel.walk([&](Operation *op) {
    if ((isa<math::TanhOp>(op) && isScaledProduct(op->getOperand(0))) ||
        (isa<arith::DivFOp>(op) && isScaledProduct(op->getResult(0))))
      steps.push_back(op->getResult(0));
  });
  if (llvm::none_of(steps, [&](Value step) { return exponents.contains(step); }) ||
      !llvm::all_of(steps, [&](Value step) { return hidden.contains(step); }))
    steps.clear();
  return steps;
}

/// Whether `use` goes into a float of at most 8 significant bits, or into one of `coarse`.
bool isCoarse(OpOperand &use, const DenseSet<Value> &coarse) {
  Value next = getSuccessor(use);
  if (!next || isa<YieldOp>(use.getOwner()))
    return coarse.contains(next);
  return next.getType().isFloat() &&
         (Magnitude::of(next.getType()).bits <= 8 || coarse.contains(next));
}

/// Whether `value`, or its square, is only ever added to 1 or -1. Rounding has then already left
/// an absolute error of the order of that of the faster tanh.
bool isOnlyBesideOne(Value value) {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ReadOp>(user) || (isa<YieldOp>(user) && isa<MapOp>(user->getParentOp())) ||
        (isa<arith::MulFOp>(user) && llvm::all_equal(user->getOperands())))
      return getSuccessor(use) && isOnlyBesideOne(getSuccessor(use));
    APFloat other(0.0F);
    return isa<arith::AddFOp, arith::SubFOp>(user) &&
           matchPattern(user->getOperand(1 - use.getOperandNumber()), m_ConstantFloat(&other)) &&
           abs(other).isExactlyValue(1);
  });
}

} // namespace

DenseSet<Operation *> findCoarseReductions(KernelOp kernel) {
  DenseSet<Value> coarse = findValues(kernel, [](OpOperand &use, const DenseSet<Value> &found) {
    return !mayBeSummed(use) && isCoarse(use, found);
  });
  DenseSet<Operation *> reductions;
  kernel.walk([&](ReduceOp reduce) {
    if (llvm::all_of(reduce.getResults(), [&](Value result) { return coarse.contains(result); }))
      reductions.insert(reduce);
  });
  return reductions;
}

void markApproximations(KernelOp kernel) {
  DenseSet<Value> farFromFloat8 = findFarFromFloat8(kernel);
  DenseSet<Value> tolerant = findRounded(kernel, farFromFloat8);
  DenseSet<Value> absolute(llvm::from_range, findScoreSteps(kernel));
  for (Value value : findValues(kernel, isCoarse))
    if (value.getDefiningOp<math::TanhOp>() && isOnlyBesideOne(value))
      absolute.insert(value);
  tolerant.insert_range(absolute);
  for (Value value : tolerant) {
    Operation *op = value.getDefiningOp();
    if (!value.getType().isF32() || !farFromFloat8.contains(value))
      continue;
    auto builtin = dyn_cast<BuiltinOp>(op);
    using enum arith::FastMathFlags;
    arith::FastMathFlags flags =
        isa<math::TanhOp>(op) && absolute.contains(value) ? afn | nsz : afn;
    if (builtin && builtin.getFunction() != Builtin::Tf32)
      builtin.setApproximate(true);
    else if (isa<arith::DivFOp, math::ExpOp, math::TanhOp, math::RsqrtOp>(op))
      op->setAttr(cast<arith::ArithFastMathInterface>(op).getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op->getContext(), flags));
  }
}

} // namespace mlir::isaac
