#include "Transforms/Specialize/Bounds.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac {
namespace {

using enum arith::CmpIPredicate;

/// Interval arithmetic on run-time extents, written out as code for the host, which refuses a call
/// if that code overflows. Unlike the prover it can multiply and divide one extent by another.
class Encloser {
public:
  /// Both ends are included.
  struct Range {
    Value low;
    Value high;
  };

  explicit Encloser(KernelBuilder &builder) : builder(builder) {}

  std::optional<Range> enclose(Value value) {
    if (auto known = ranges.find(value); known != ranges.end())
      return known->second;
    std::optional<Range> range = value.getType().isInteger(64) ? compute(value) : std::nullopt;
    if (Interval fixed = builder.analysis.getRange(value);
        !range && fixed.isWithin(llvm::minIntN(63), llvm::maxIntN(63)))
      range = Range{builder.index(fixed.min), builder.index(fixed.max)};
    return ranges[value] = overflows ? std::nullopt : range;
  }

  /// Those of the indices that were met. The ranges mean nothing if one of them is 0.
  SmallVector<Value> extents;

private:
  template <typename Op>
  Value apply(Value a, Value b) {
    // Folding wraps, which would hide the overflow from the host.
    std::optional<int64_t> x = matchInteger(a), y = matchInteger(b);
    int64_t ignored = 0;
    if (x && y && std::is_same_v<Op, arith::MulIOp>)
      overflows |= llvm::MulOverflow(*x, *y, ignored) != 0;
    if (x && y && std::is_same_v<Op, arith::AddIOp>)
      overflows |= llvm::AddOverflow(*x, *y, ignored) != 0;
    return builder.make<Op>(a, b);
  }

  Range hull(Range a, Range b) {
    return {apply<arith::MinSIOp>(a.low, b.low), apply<arith::MaxSIOp>(a.high, b.high)};
  }

  /// For an op whose extremes lie at the ends of its operands' ranges.
  template <typename Op>
  Range corners(Range a, Range b) {
    auto corner = [&](Value x, Value y) {
      Value result = apply<Op>(x, y);
      return Range{result, result};
    };
    Range ofLow = hull(corner(a.low, b.low), corner(a.low, b.high));
    return hull(ofLow, hull(corner(a.high, b.low), corner(a.high, b.high)));
  }

  std::optional<Range> computeSum(const LinearForm &form) {
    Range sum{builder.index(form.constant), builder.index(form.constant)};
    for (auto [atom, factor] : form.terms) {
      std::optional<Range> term = enclose(atom);
      if (!term)
        return std::nullopt;
      if (factor < 0)
        std::swap(term->low, term->high);
      Value scale = builder.index(factor);
      sum = {apply<arith::AddIOp>(sum.low, apply<arith::MulIOp>(term->low, scale)),
             apply<arith::AddIOp>(sum.high, apply<arith::MulIOp>(term->high, scale))};
    }
    return sum;
  }

  /// For a shift or a bitwise op with a constant on the right.
  std::optional<Range> computeBitwise(Operation *op) {
    int64_t constant = matchInteger(op->getOperand(1)).value_or(-1);
    std::optional<Range> a = constant >= 0 ? enclose(op->getOperand(0)) : std::nullopt;
    if (a && isa<arith::ShLIOp, arith::ShRSIOp>(op) && constant < 63) {
      Range scale{builder.index(int64_t{1} << constant), builder.index(int64_t{1} << constant)};
      return isa<arith::ShLIOp>(op) ? corners<arith::MulIOp>(*a, scale)
                                    : corners<FloorDivOp>(*a, scale);
    }
    if (!a || isa<arith::ShLIOp, arith::ShRSIOp>(op) ||
        builder.analysis.getRange(op->getOperand(0)).min < 0)
      return std::nullopt;
    if (isa<arith::AndIOp>(op))
      return Range{builder.index(0), apply<arith::MinSIOp>(a->high, op->getOperand(1))};
    auto lowBits = static_cast<int64_t>(llvm::NextPowerOf2(constant) - 1);
    return Range{builder.index(0), apply<arith::OrIOp>(a->high, builder.index(lowBits))};
  }

  std::optional<Range> compute(Value value) {
    if (value.getDefiningOp<SymbolOp>())
      return Range{value, value};
    if (Value extent = getIndexExtent(value)) {
      extents.push_back(extent);
      return Range{builder.index(0), apply<arith::AddIOp>(extent, builder.index(-1))};
    }
    if (LinearForm form = builder.analysis.getForm(value); !form.terms.contains(value))
      return computeSum(form);

    Operation *op = value.getDefiningOp();
    if (isa<arith::ShLIOp, arith::ShRSIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
      return computeBitwise(op);
    if (!isa<arith::MulIOp, arith::MinSIOp, arith::MaxSIOp, arith::SelectOp, FloorDivOp,
             FloorModOp>(op))
      return std::nullopt;
    std::optional<Range> b = enclose(op->getOperands().back());
    if (b && isa<FloorModOp>(op))
      return hull({builder.index(0), builder.index(0)},
                  {apply<arith::AddIOp>(b->low, builder.index(1)),
                   apply<arith::AddIOp>(b->high, builder.index(-1))});
    std::optional<Range> a = enclose(op->getOperand(op->getNumOperands() - 2));
    if (!a || !b || (isa<FloorDivOp>(op) && b->low != b->high))
      return std::nullopt;
    if (isa<arith::MulIOp>(op))
      return corners<arith::MulIOp>(*a, *b);
    if (isa<FloorDivOp>(op))
      return corners<FloorDivOp>(*a, *b);
    if (isa<arith::MinSIOp>(op))
      return Range{hull(*a, *b).low, apply<arith::MinSIOp>(a->high, b->high)};
    if (isa<arith::MaxSIOp>(op))
      return Range{apply<arith::MaxSIOp>(a->low, b->low), hull(*a, *b).high};
    return hull(*a, *b);
  }

  KernelBuilder &builder;
  DenseMap<Value, std::optional<Range>> ranges;
  bool overflows = false;
};

} // namespace

void Bounds::assume(Value condition) {
  if (matchInteger(condition) != 1)
    requirements.insert(condition);
}

void Bounds::presume(Value condition) {
  if (matchInteger(condition) != 1)
    presumptions.insert(condition);
}

Value Bounds::buildCounts() {
  Value counts = builder.truth(true);
  for (Value extent : statementExtents)
    counts = builder.both(counts, builder.compare(sgt, extent, builder.index(0)));
  for (Fact guard : guards)
    counts =
        builder.both(counts, guard.holds ? guard.condition : builder.negation(guard.condition));
  for (const Pad &pad : pads)
    counts = builder.both(counts, pad.inside);
  return counts;
}

void Bounds::guard(Fact guard, function_ref<void()> build) {
  guards.push_back(guard);
  build();
  guards.pop_back();
}

Value Bounds::pad(function_ref<void()> build) {
  pads.push_back({guards.size(), builder.getInsertionBlock(), builder.truth(true)});
  build();
  return pads.pop_back_val().inside;
}

Value Bounds::compare(const Limit &limit, Value subscript) {
  return limit.extent ? builder.compare(slt, subscript, limit.extent)
                      : builder.compare(sge, subscript, builder.index(0));
}

// The mask is made of the read's own comparisons rather than of its guards. So memory is safe
// whatever a guard was proved to imply, and the same read under two guards is one op.
FailureOr<Value> Bounds::protect(StringRef name, ValueRange subscripts, ValueRange extents) {
  Value mask = builder.truth(true);
  for (auto [dimension, subscript, extent] : llvm::enumerate(subscripts, extents)) {
    for (Value end : {Value(), extent}) {
      Limit limit{name, dimension, subscript, end};
      Value holds = compare(limit, subscript);
      FailureOr<bool> needsMask = matchInteger(holds) == 1 ? false : enforce(limit, holds);
      if (failed(needsMask))
        return failure();
      if (*needsMask)
        mask = builder.both(mask, holds);
    }
  }
  return matchInteger(mask) == 1 ? Value() : mask;
}

LogicalResult Bounds::checkRank(Value rank, Value extent) {
  for (Value end : {Value(), extent}) {
    Limit limit{"", 0, rank, end};
    if (Value holds = compare(limit, rank);
        matchInteger(holds) != 1 && failed(enforce(limit, holds)))
      return failure();
  }
  return success();
}

FailureOr<bool> Bounds::enforce(const Limit &limit, Value holds) {
  if (!pads.empty() && !limit.tensor.empty())
    return failed(addToPad(limit, holds)) ? FailureOr<bool>() : true;
  if (isProved(holds, /*whereItCounts=*/false))
    return false;
  if ((!guards.empty() || !presumptions.empty()) && isProved(holds, /*whereItCounts=*/true))
    return true;
  if (succeeded(requireAtLaunch(limit)))
    return false;
  return builder.emitError() << describeFault(limit);
}

LogicalResult Bounds::addToPad(const Limit &limit, Value holds) {
  Pad &pad = pads.back();
  Value isHarmless = holds;
  for (Fact guard : ArrayRef(guards).drop_front(pad.outerGuards))
    isHarmless = builder.either(isHarmless,
                                guard.holds ? builder.negation(guard.condition) : guard.condition);
  Value inside = builder.both(pad.inside, isHarmless);
  if (succeeded(builder.hoist(inside, pad.block))) {
    pad.inside = inside;
    return success();
  }
  if (isProved(holds, /*whereItCounts=*/true))
    return success();
  return builder.emitError() << "a reduction's index drives this read of '" << limit.tensor
                             << "', so the 'pad' must go inside that reduction";
}

bool Bounds::isProved(Value goal, bool whereItCounts) {
  // The prover would reach no more of them.
  constexpr size_t mostRecent = 128;
  SmallVector<Fact> facts;
  for (Value condition : presumptions.getArrayRef().take_back(whereItCounts ? mostRecent : 0))
    facts.push_back({condition});
  for (Value condition : requirements.getArrayRef().take_back(mostRecent))
    facts.push_back({condition});
  for (Value extent : statementExtents)
    facts.push_back({builder.compare(sgt, extent, builder.index(0))});
  if (whereItCounts)
    llvm::append_range(facts, guards);
  return prove(builder.analysis, goal, facts);
}

LogicalResult Bounds::requireAtLaunch(const Limit &limit) {
  OpBuilder::InsertionGuard restore(builder);
  builder.leaveScopes();
  Encloser encloser(builder);
  std::optional<Encloser::Range> range = encloser.enclose(limit.subscript);
  if (!range)
    return failure();
  Value holds = compare(limit, limit.extent ? range->high : range->low);
  if (matchInteger(holds) == 0)
    return failure();
  llvm::SetVector<Value> extents(statementExtents.begin(), statementExtents.end());
  extents.insert_range(encloser.extents);
  for (Value extent : extents)
    holds = builder.either(builder.compare(sle, extent, builder.index(0)), holds);
  if (matchInteger(holds) != 1 && launchChecks.insert(holds).second)
    RequireOp::create(builder, holds, describeFault(limit));
  // The range of the index that `argtop` gives rests on it.
  if (limit.tensor.empty())
    assume(holds);
  return success();
}

std::string Bounds::describeFault(const Limit &limit) {
  std::string fault = limit.extent ? "reach its extent" : "be negative";
  if (std::optional<int64_t> extent = limit.extent ? matchInteger(limit.extent) : std::nullopt)
    fault += " of " + std::to_string(*extent);
  if (limit.tensor.empty())
    return "the rank of 'top' or 'argtop' may " + fault +
           ", and so have no term; with a filter, such a rank gives the least value or -1";
  return llvm::formatv("a read of '{0}' may be out of bounds, as subscript {1} may {2}; guard it "
                       "with 'where', or wrap it in 'pad'",
                       limit.tensor, limit.dimension + 1, fault);
}

} // namespace mlir::isaac
