#include "dialect/IndexAnalysis.h"

#include "dialect/PartialOps.h"
#include "dialect/ThreadOps.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace mlir::isaac {

scf::ForOp getCountedLoop(Value value) {
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : nullptr;
}

Value stripBroadcasts(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getSource();
  return value;
}

std::optional<int64_t> matchInteger(Value value) {
  APInt number;
  if (!matchPattern(stripBroadcasts(value), m_ConstantInt(&number)))
    return std::nullopt;
  return number.getBitWidth() == 1 ? int64_t(number.getZExtValue()) : number.getSExtValue();
}

template <typename Answer, typename Compute>
static Answer remember(DenseMap<Value, Answer> &answers, Value value, Compute compute) {
  if (auto known = answers.find(value); known != answers.end())
    return known->second;
  Answer answer = compute();
  answers[value] = answer;
  return answer;
}

//===------------------------------------------------------------------------------------------===//
// Linear forms
//===------------------------------------------------------------------------------------------===//

static int64_t multiplyAdd(int64_t a, int64_t b, int64_t c) {
  return int64_t(uint64_t(a) * uint64_t(b) + uint64_t(c));
}

LinearForm &LinearForm::add(Value atom, int64_t factor) {
  if ((terms[atom] = multiplyAdd(factor, 1, terms[atom])) == 0)
    terms.erase(atom);
  return *this;
}

LinearForm &LinearForm::add(const LinearForm &other, int64_t factor) {
  constant = multiplyAdd(other.constant, factor, constant);
  for (auto [atom, coefficient] : other.terms)
    add(atom, multiplyAdd(coefficient, factor, 0));
  return *this;
}

LinearForm IndexAnalysis::getForm(Value value) {
  return remember(forms, value, [&] { return computeForm(stripBroadcasts(value)); });
}

LinearForm IndexAnalysis::computeForm(Value value) {
  if (std::optional<int64_t> constant = matchInteger(value))
    return {{}, *constant};
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
      getElementTypeOrSelf(value).isInteger(64)) {
    LinearForm lhs = getForm(op->getOperand(0)), rhs = getForm(op->getOperand(1));
    if (!isa<arith::MulIOp>(op)) {
      recombine(lhs.add(rhs, isa<arith::AddIOp>(op) ? 1 : -1));
      return lhs;
    }
    if (lhs.isConstant())
      std::swap(lhs, rhs);
    if (rhs.isConstant())
      return LinearForm().add(lhs, rhs.constant);
  }
  return LinearForm().add(value, 1);
}

void IndexAnalysis::recombine(LinearForm &form) {
  for (auto [remainder, factor] : form.terms) {
    auto mod = remainder.getDefiningOp<FloorModOp>();
    std::optional<int64_t> divisor = mod ? matchInteger(mod.getRhs()) : std::nullopt;
    if (!divisor || *divisor == 0)
      continue;
    for (auto [quotient, quotientFactor] : form.terms) {
      auto div = quotient.getDefiningOp<FloorDivOp>();
      if (!div || div.getLhs() != mod.getLhs() || matchInteger(div.getRhs()) != divisor ||
          quotientFactor != multiplyAdd(factor, *divisor, 0))
        continue;
      form.terms.erase(quotient);
      form.terms.erase(remainder);
      recombine(form.add(getForm(mod.getLhs()), factor));
      return;
    }
  }
}

//===------------------------------------------------------------------------------------------===//
// Ranges
//===------------------------------------------------------------------------------------------===//

using Wide = __int128;

static Interval getTypeRange(Type type) {
  unsigned bits = std::min(getElementTypeOrSelf(type).getIntOrFloatBitWidth(), 64U);
  return bits == 1 ? Interval{0, 1} : Interval{llvm::minIntN(bits), llvm::maxIntN(bits)};
}

/// The smallest interval around `values`, unless one has left `limits` and so wraps.
static Interval enclose(std::initializer_list<Wide> values, Interval limits = {}) {
  auto [low, high] = std::minmax(values);
  return low < limits.min || high > limits.max ? limits : Interval{int64_t(low), int64_t(high)};
}

static Interval computeBinary(Operation *op, Interval a, Interval b, Interval limits) {
  bool natural = a.min >= 0 && b.min >= 0;
  auto corners = [&](auto function) {
    return enclose({function(a.min, b.min), function(a.min, b.max), function(a.max, b.min),
                    function(a.max, b.max)},
                   limits);
  };
  if (isa<arith::AddIOp>(op))
    return corners(std::plus<Wide>());
  if (isa<arith::SubIOp>(op))
    return corners(std::minus<Wide>());
  if (isa<arith::MulIOp>(op))
    return corners(std::multiplies<Wide>());
  if (isa<arith::MinSIOp>(op))
    return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (isa<arith::MaxSIOp>(op))
    return {std::max(a.min, b.min), std::max(a.max, b.max)};
  if (isa<FloorDivOp>(op) && b.min > 0)
    return corners([](int64_t x, int64_t y) { return Wide(llvm::divideFloorSigned(x, y)); });
  if (isa<FloorDivOp>(op) && natural)
    return {0, a.max};
  if (isa<FloorModOp>(op) && b.min >= 0)
    return {0, std::min(std::max<int64_t>(b.max, 1) - 1, natural ? a.max : limits.max)};
  if (isa<arith::ShRSIOp>(op) && b.isWithin(0, 63))
    return corners([](int64_t x, int64_t y) { return Wide(x >> y); });
  if (isa<arith::ShRUIOp>(op) && b.isWithin(a.min >= 0 ? 0 : 1, 63))
    return {0, a.min >= 0 ? a.max >> b.min : limits.max >> (b.min - 1)};
  if (isa<arith::RemUIOp>(op) && b.min > 0)
    return {0, b.max - 1};
  if (isa<arith::ShLIOp>(op) && b.isWithin(0, 62))
    return corners([](int64_t x, int64_t y) { return Wide(x) * (Wide(1) << y); });
  if (isa<arith::AndIOp>(op) && (a.min >= 0 || b.min >= 0))
    return {limits.max == 1 ? a.min & b.min : 0,
            std::min(a.min >= 0 ? a.max : limits.max, b.min >= 0 ? b.max : limits.max)};
  if (isa<arith::OrIOp, arith::XOrIOp>(op) && natural)
    return {isa<arith::OrIOp>(op) ? std::max(a.min, b.min) : 0,
            int64_t(llvm::NextPowerOf2(a.max | b.max) - 1)};
  return limits;
}

Interval IndexAnalysis::getRange(Value value) {
  return remember(ranges, value, [&] { return computeRange(stripBroadcasts(value)); });
}

Interval IndexAnalysis::getRange(const LinearForm &form) {
  Interval sum{form.constant, form.constant};
  for (auto [atom, factor] : form.terms) {
    Interval range = getRange(atom);
    Interval term = enclose({Wide(range.min) * factor, Wide(range.max) * factor});
    sum = enclose({Wide(sum.min) + term.min, Wide(sum.max) + term.max});
  }
  return sum;
}

/// Sums of two numbers that lie within this don't wrap.
constexpr int64_t safeLimit = int64_t(1) << 61;

LinearForm IndexAnalysis::getHighest(const LinearForm &form) {
  LinearForm highest = form;
  for (auto [atom, factor] : form.terms) {
    if (factor < 0)
      continue;
    if (Value extent = getIndexExtent(atom))
      highest.add(atom, -factor).add(getForm(extent), factor).add({{}, -1}, factor);
    auto quotient = atom.getDefiningOp<FloorDivOp>();
    int64_t divisor = quotient ? matchInteger(quotient.getRhs()).value_or(0) : 0;
    Value extent = divisor > 0 ? getIndexExtent(stripBroadcasts(quotient.getLhs())) : nullptr;
    // Where the index ends at a multiple of the divisor, its quotient ends at that one's.
    LinearForm end = extent ? getForm(extent) : LinearForm();
    if (end.isConstant() || !getRange(end).isWithin(-safeLimit, safeLimit) ||
        llvm::any_of(end.terms, [&](auto term) { return term.second % divisor != 0; }))
      continue;
    for (int64_t &coefficient : llvm::make_second_range(end.terms))
      coefficient /= divisor;
    end.constant = llvm::divideFloorSigned(end.constant - 1, divisor);
    highest.add(atom, -factor).add(end, factor);
  }
  return highest;
}

bool IndexAnalysis::isLess(Value lhs, Value rhs) {
  Interval left = getRange(lhs), right = getRange(rhs);
  if (left.max < right.min)
    return true;
  if (!getElementTypeOrSelf(lhs).isInteger(64) || !left.isWithin(-safeLimit, safeLimit) ||
      !right.isWithin(-safeLimit, safeLimit))
    return false;
  LinearForm difference = getForm(lhs).add(getForm(rhs), -1);
  return getRange(getHighest(difference)).max < 0 || getRange(difference).max < 0;
}

Interval IndexAnalysis::computeComparison(arith::CmpIOp comparison) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = comparison.getPredicate();
  Value lhs = comparison.getLhs(), rhs = comparison.getRhs();
  if (getElementTypeOrSelf(lhs).isInteger(1))
    return {0, 1};
  if (predicate == sgt || predicate == sle)
    std::swap(lhs, rhs);
  int64_t ifLess = predicate == slt || predicate == sgt || predicate == ne;
  bool isOrder = llvm::is_contained({slt, sle, sgt, sge}, predicate);
  bool isEquality = predicate == eq || predicate == ne;
  if (((isOrder || isEquality) && isLess(lhs, rhs)) || (isEquality && isLess(rhs, lhs)))
    return {ifLess, ifLess};
  if (isOrder && getRange(lhs).min >= getRange(rhs).max)
    return {1 - ifLess, 1 - ifLess};
  return {0, 1};
}

Interval IndexAnalysis::computeRange(Value value) {
  if (std::optional<int64_t> constant = matchInteger(value))
    return {*constant, *constant};
  if (Value extent = getIndexExtent(value))
    return {0, std::max<int64_t>(getRange(extent).max, 1) - 1};
  Interval limits = getTypeRange(value.getType());
  if (scf::ForOp loop = getCountedLoop(value)) {
    int64_t first = getRange(loop.getLowerBound()).min, end = getRange(loop.getUpperBound()).max;
    if (end <= first)
      return {first, first};
    int64_t divisor = std::max<int64_t>(getDivisor(value), 1);
    return {first, std::max(first, llvm::divideFloorSigned(end - 1, divisor) * divisor)};
  }
  Operation *op = value.getDefiningOp();
  if (!op)
    return limits;
  return TypeSwitch<Operation *, Interval>(op)
      .Case([](SymbolOp symbol) {
        return Interval{int64_t(symbol.getMin()), int64_t(symbol.getMax())};
      })
      .Case([](PartsOp parts) { return Interval{0, int64_t(parts.getMost())}; })
      .Case([](IotaOp iota) { return Interval{0, getShape(iota)[iota.getAxis()] - 1}; })
      .Case([](MisalignmentOp op) { return Interval{0, int64_t(15 / op.getBytes())}; })
      .Case([&](HullOp hull) { return getRange(hull.getSource()); })
      .Case([&](arith::CmpIOp comparison) { return computeComparison(comparison); })
      .Case([&](arith::SelectOp select) {
        Interval a = getRange(select.getTrueValue()), b = getRange(select.getFalseValue());
        return enclose({a.min, a.max, b.min, b.max});
      })
      .Case([&](arith::ExtSIOp cast) {
        return getElementTypeOrSelf(cast.getIn()).isInteger(1) ? Interval{-1, 0}
                                                               : getRange(cast.getIn());
      })
      .Case([&](arith::ExtUIOp cast) {
        Interval range = getRange(cast.getIn());
        return range.min >= 0 ? range
                              : Interval{0, 2 * getTypeRange(cast.getIn().getType()).max + 1};
      })
      .Case([&](arith::TruncIOp cast) {
        Interval range = getRange(cast.getIn());
        return enclose({range.min, range.max}, limits);
      })
      .Default([&](Operation *) {
        if (op->getNumOperands() != 2 || !op->hasTrait<OpTrait::SameOperandsAndResultType>())
          return limits;
        return computeBinary(op, getRange(op->getOperand(0)), getRange(op->getOperand(1)), limits);
      });
}

//===------------------------------------------------------------------------------------------===//
// Divisors
//===------------------------------------------------------------------------------------------===//

/// A divisor of the product of multiples of `a` and `b`.
static int64_t multiplyDivisors(int64_t a, int64_t b) {
  int64_t product = 0;
  bool overflows = llvm::MulOverflow(a, b, product) || product == Interval().min;
  return overflows ? 1 : std::abs(product);
}

int64_t IndexAnalysis::getDivisor(Value value) { return getDivisor(getForm(value)); }

int64_t IndexAnalysis::getDivisor(const LinearForm &form) {
  int64_t divisor = multiplyDivisors(form.constant, 1);
  for (auto [atom, factor] : form.terms) {
    int64_t ofAtom = remember(divisors, atom, [&] { return computeDivisor(atom); });
    divisor = std::gcd(divisor, multiplyDivisors(factor, ofAtom));
  }
  // Of the divisors of a sum that may wrap, only the powers of two are sure to survive.
  bool mayWrap = llvm::any_of(form.terms, [&](auto term) {
    return !getCountedLoop(term.first) &&
           !getRange(term.first).isWithin(llvm::minIntN(48), llvm::maxIntN(48));
  });
  return mayWrap ? divisor & -divisor : divisor;
}

int64_t IndexAnalysis::computeDivisor(Value atom) {
  if (scf::ForOp loop = getCountedLoop(atom))
    return std::gcd(getDivisor(loop.getLowerBound()), getDivisor(loop.getStep()));
  Operation *op = atom.getDefiningOp();
  if (auto symbol = dyn_cast_or_null<SymbolOp>(op))
    return int64_t(symbol.getDivisor());
  if (!op || !getElementTypeOrSelf(atom).isInteger(64))
    return 1;
  if (isa<arith::MulIOp>(op))
    return multiplyDivisors(getDivisor(op->getOperand(0)), getDivisor(op->getOperand(1)));
  if (isa<arith::MinSIOp, arith::MaxSIOp, FloorModOp>(op))
    return std::gcd(getDivisor(op->getOperand(0)), getDivisor(op->getOperand(1)));
  if (auto division = dyn_cast<FloorDivOp>(op)) {
    int64_t by = matchInteger(division.getRhs()).value_or(0), of = getDivisor(division.getLhs());
    return by > 0 && of % by == 0 ? of / by : 1;
  }
  return 1;
}

} // namespace mlir::isaac
