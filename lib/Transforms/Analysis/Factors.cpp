#include "Transforms/Analysis/Factors.h"

#include "Transforms/Analysis/Scalars.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

Factors::Factors(ReduceOp reduce) : reduce(reduce), indices(getEnclosingIndices(reduce)) {
  summed = llvm::maskTrailingOnes<SourceSet>(reduce.getIndices().size()) << indices.size();
  llvm::append_range(indices, reduce.getIndices());
  dependences = Dependences(indices);
}

FactorSet Factors::addFactor(Value value, Factor::Kind kind, unsigned depth) {
  Factor &factor = factors.emplace_back(Factor{value, kind, 0, {}, depth});
  FactorSet set = FactorSet(1) << (factors.size() - 1);
  if (!value)
    return set;
  factor.indices = dependences.get(value);
  factor.magnitude = Magnitude::of(analysis, value);
  if (kind == Factor::Times) {
    written[set] = value;
    return set;
  }
  factor.magnitude = factor.magnitude.invert();
  APFloat divisor(0.0);
  factor.magnitude.isFinite =
      matchPattern(value, m_ConstantFloat(&divisor)) && divisor.isFiniteNonZero();
  return set;
}

FactorSet Factors::open(Value value, unsigned depth, unsigned &room, SmallVector<Value> *filters) {
  if (matchPattern(value, m_OneFloat()) || matchInteger(value) == 1)
    return 0;
  Operation *op = isHostValue(value) ? nullptr : value.getDefiningOp();
  if (auto choice = dyn_cast_or_null<arith::SelectOp>(op);
      choice && filters && isZero(choice.getFalseValue())) {
    filters->push_back(choice.getCondition());
    return open(choice.getTrueValue(), depth, room, filters);
  }
  if (isa_and_nonnull<arith::ExtUIOp, arith::UIToFPOp>(op) && filters &&
      op->getOperand(0).getType().isInteger(1)) {
    filters->push_back(op->getOperand(0));
    return 0;
  }
  bool multiplies = isa_and_nonnull<arith::MulFOp, arith::MulIOp>(op);
  bool negates =
      isa_and_nonnull<arith::NegFOp>(op) && op->getOperand(0).getDefiningOp<arith::MulFOp>();
  if (room == 0 || !(multiplies || negates || isa_and_nonnull<arith::DivFOp>(op)))
    return addFactor(value, Factor::Times, depth);
  --room;
  auto openOperand = [&](unsigned number) {
    bool isAlone = negates || !(dependences.get(op->getOperand(1 - number)) & summed);
    bool varies = dependences.get(op->getOperand(number)) & summed;
    return open(op->getOperand(number), depth + 1, room, isAlone && varies ? filters : nullptr);
  };
  FactorSet set = openOperand(0);
  set |= multiplies ? openOperand(1)
         : negates  ? addFactor(nullptr, Factor::Negation, depth + 1)
                    : addFactor(op->getOperand(1), Factor::Over, depth + 1);
  if (set)
    written.try_emplace(set, value);
  return set;
}

Factors::Term Factors::add(Value term, unsigned most) {
  Term found;
  unsigned room = most - 1;
  found.factors = open(term, 0, room, &found.filters);
  return found;
}

std::array<FactorSet, 2> Factors::addOperands(Value product) {
  Operation *op = product.getDefiningOp();
  FactorSet lhs = addFactor(op->getOperand(0), Factor::Times, 1);
  FactorSet rhs = addFactor(op->getOperand(1), Factor::Times, 1);
  written[lhs | rhs] = product;
  return {lhs, rhs};
}

FactorSet Factors::filter(FactorSet set, function_ref<bool(const Factor &)> keeps) const {
  for (int64_t number : getMembers(set))
    set ^= FactorSet(!keeps(factors[number])) << number;
  return set;
}

SmallVector<FactorSet> Factors::groupByIndices(FactorSet set) const {
  SmallVector<FactorSet> groups;
  for (; set; set &= ~groups.back()) {
    SourceSet first = factors[llvm::countr_zero(set)].indices;
    groups.push_back(filter(set, [&](const Factor &factor) { return factor.indices == first; }));
  }
  return groups;
}

SourceSet Factors::getIndices(FactorSet set) const {
  SourceSet used = 0;
  for (int64_t number : getMembers(set))
    used |= factors[number].indices;
  return used;
}

double Factors::countPoints(SourceSet used) const {
  double points = 1;
  for (int64_t number : getMembers(used)) {
    Interval extent = analysis.getRange(getIndexExtent(indices[number]));
    points *= double(std::min(extent.max, std::max<int64_t>(extent.min, 8192)));
  }
  return points;
}

Magnitude Factors::getMagnitude(FactorSet set) const {
  Magnitude product;
  for (int64_t number : getMembers(set))
    product = product * factors[number].magnitude;
  return product;
}

} // namespace mlir::isaac
