#include "Transforms/Builders/FoldingBuilder.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Scalars.h"
#include "dialect/ThreadOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace mlir::isaac {

FoldingBuilder::FoldingBuilder(Operation *op) : SharingBuilder(op->getParentOfType<KernelOp>()) {
  setInsertionPoint(op);
  setLoc(op->getLoc());
}

void FoldingBuilder::settle(Operation *op) {
  auto isHostInteger = [](Value value) {
    return value.getType().isInteger() && isHostValue(value);
  };
  if (op->getBlock() != host && op->getNumOperands() && op->getResult(0).getType().isInteger() &&
      llvm::all_of(op->getOperands(), isHostInteger))
    op->moveBefore(host->findAncestorOpInBlock(*op));
}

Value FoldingBuilder::multiplyWide(ValueRange factors, Type wide) {
  Type type = withElementType(factors[0].getType(), wide);
  if (isa<IntegerType>(wide))
    return make<arith::MulIOp>(make<arith::ExtSIOp>(type, factors[0]),
                               make<arith::ExtSIOp>(type, factors[1]));
  auto widen = [&](Value x) { return x.getType() == type ? x : make<arith::ExtFOp>(type, x); };
  return make<arith::MulFOp>(widen(factors[0]), widen(factors[1]));
}

Value FoldingBuilder::remake(Operation *op, ValueRange operands) {
  Type type = withElementType(operands.back().getType(), getElementTypeOrSelf(op->getResult(0)));
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (comparison && operands[0].getType().isInteger(64))
    return compare(comparison.getPredicate(), operands[0], operands[1]);
  if (isa<arith::SelectOp>(op) && type.isIntOrFloat())
    return select(operands[0], operands[1], operands[2]);
  if (type.isInteger(64)) {
    if (isa<arith::AddIOp>(op))
      return add(operands[0], operands[1]);
    if (isa<arith::SubIOp>(op))
      return sub(operands[0], operands[1]);
    if (isa<arith::MulIOp>(op))
      return mul(operands[0], operands[1]);
    if (isa<FloorDivOp>(op))
      return floorDiv(operands[0], operands[1]);
    if (isa<FloorModOp>(op))
      return floorMod(operands[0], operands[1]);
  }
  Operation *copy = op->cloneWithoutRegions();
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return intern(insert(copy));
}

//===------------------------------------------------------------------------------------------===//
// Indices
//===------------------------------------------------------------------------------------------===//

Value FoldingBuilder::materialize(LinearForm form) {
  analysis.recombine(form);
  auto terms = llvm::to_vector(form.terms);
  for (auto [atom, factor] : terms)
    ages.try_emplace(atom, ages.size());
  llvm::sort(terms, [&](auto lhs, auto rhs) { return ages[lhs.first] < ages[rhs.first]; });
  Value sum;
  for (auto [atom, factor] : terms) {
    Value term = factor == 1 ? atom : make<arith::MulIOp>(atom, index(factor));
    sum = sum ? make<arith::AddIOp>(sum, term) : term;
  }
  if (!sum)
    return index(form.constant);
  return form.constant ? make<arith::AddIOp>(sum, index(form.constant)) : sum;
}

Value FoldingBuilder::mul(Value lhs, Value rhs) {
  if (form(lhs).isConstant())
    std::swap(lhs, rhs);
  return form(rhs).isConstant() ? mul(lhs, form(rhs).constant) : make<arith::MulIOp>(lhs, rhs);
}

std::pair<Value, Value> FoldingBuilder::divide(Value lhs, Value rhs) {
  int64_t divisor = matchInteger(rhs).value_or(0);
  LinearForm whole = form(lhs), quotient, rest;
  constexpr int64_t limit = int64_t(1) << 60;
  if (divisor <= 0 || divisor > limit || !analysis.getRange(whole).isWithin(-limit, limit))
    return {make<FloorDivOp>(lhs, rhs), make<FloorModOp>(lhs, rhs)};

  // Multiples of the divisor go straight to the quotient.
  for (auto [atom, factor] : whole.terms) {
    if (factor % divisor == 0)
      quotient.add(atom, factor / divisor);
    else if (analysis.getDivisor(atom) % divisor == 0)
      quotient.add(form(make<FloorDivOp>(atom, rhs)), factor);
    else
      rest.add(atom, factor);
  }
  quotient.add({{}, llvm::divideFloorSigned(whole.constant, divisor)});
  int64_t constant = llvm::mod(whole.constant, divisor);
  // So little of the constant that it can't carry goes straight to the remainder.
  int64_t small = constant % std::gcd(divisor, analysis.getDivisor(rest));
  rest.constant = constant - small;

  Value remainder = materialize(rest);
  if (!analysis.getRange(rest).isWithin(0, divisor - 1)) {
    quotient.add(form(make<FloorDivOp>(remainder, rhs)));
    remainder = make<FloorModOp>(remainder, rhs);
  }
  return {materialize(quotient), add(remainder, small)};
}

SmallVector<Value> FoldingBuilder::getDigits(Value number, ValueRange radices) {
  SmallVector<Value> digits;
  for (auto [place, radix] : llvm::enumerate(radices)) {
    if (place + 1 == radices.size())
      digits.push_back(number);
    else
      std::tie(number, digits.emplace_back()) = divide(number, radix);
  }
  return digits;
}

Value FoldingBuilder::min(Value lhs, Value rhs) {
  if (analysis.getRange(lhs).max <= analysis.getRange(rhs).min)
    return lhs;
  return analysis.isLess(rhs, lhs) ? rhs : make<arith::MinSIOp>(lhs, rhs);
}

Value FoldingBuilder::max(Value lhs, Value rhs) {
  if (analysis.getRange(lhs).min >= analysis.getRange(rhs).max)
    return lhs;
  return analysis.isLess(lhs, rhs) ? rhs : make<arith::MaxSIOp>(lhs, rhs);
}

//===------------------------------------------------------------------------------------------===//
// Conditions
//===------------------------------------------------------------------------------------------===//

Value FoldingBuilder::isNegative(LinearForm form) {
  Interval range = analysis.getRange(form);
  if (range.max < 0 || range.min >= 0)
    return constant(getBoolAttr(range.max < 0));
  int64_t offset = std::exchange(form.constant, 0);
  if (llvm::any_of(form.terms, [](auto term) { return term.second > 0; }))
    return make<arith::CmpIOp>(arith::CmpIPredicate::slt, materialize(form), index(-offset));
  return make<arith::CmpIOp>(arith::CmpIPredicate::sgt, materialize(LinearForm().add(form, -1)),
                             index(offset));
}

Value FoldingBuilder::compare(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
  Value plain = make<arith::CmpIOp>(predicate, lhs, rhs);
  if (Interval known = analysis.getRange(plain); known.min == known.max)
    return constant(getBoolAttr(known.min));
  std::optional<LinearForm> form = getConditionForm(analysis, plain);
  return form ? isNegative(*form) : plain;
}

Value FoldingBuilder::conjoin(Value lhs, Value rhs) {
  Value both = lhs && rhs ? make<arith::AndIOp>(lhs, rhs) : lhs ? lhs : rhs;
  return both && matchInteger(both) == 1 ? nullptr : both;
}

Value FoldingBuilder::conjoinAll(ArrayRef<Value> conditions) {
  Value mask;
  for (Value condition : conditions)
    mask = conjoin(mask, condition);
  return mask;
}

Value FoldingBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  if (!condition)
    return ifTrue;
  // A masked read already gives zero, and so does much that is computed from it.
  if (isZero(ifFalse) && implies(analysis, getSupport(ifTrue), condition))
    return ifTrue;
  return make<arith::SelectOp>(condition, ifTrue, ifFalse);
}

Value FoldingBuilder::read(Value array, ValueRange subscripts, Value mask) {
  Value nothing = zero(cast<ArrayType>(array.getType()).getElementType());
  if (mask && matchInteger(mask) == 0)
    return nothing;
  auto buffer = array.getDefiningOp<BufferOp>();
  SmallVector<Value> used = subscripts;
  for (auto [dimension, extent] : llvm::enumerate(getArrayExtents(array))) {
    if (matchInteger(extent) == 0)
      return nothing;
    if (matchInteger(extent) == 1 || (buffer && matchInteger(buffer.getStrides()[dimension]) == 0))
      used[dimension] = index(0);
  }
  return make<ReadOp>(array, used, conjoin(mask, {}));
}

LinearForm FoldingBuilder::misalignment(const Access &access) {
  if (access.getAlignment() % 16 == 0)
    return {};
  return LinearForm().add(make<MisalignmentOp>(access.buffer.getMemory(), access.getElementBytes()),
                          1);
}

} // namespace mlir::isaac
