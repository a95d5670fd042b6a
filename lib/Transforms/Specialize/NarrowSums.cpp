#include "Transforms/Specialize/NarrowSums.h"

#include "Transforms/Specialize/Numbers.h"
#include "dialect/IndexedOps.h"

namespace mlir::isaac {
namespace {

bool isSum(Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return scatter.getAdd();
  auto reduce = dyn_cast<ReduceOp>(op);
  return reduce && reduce.getCombiners().front() == Combiner::Sum;
}

/// Whether the low bits of the first result depend only on those of the first terms.
bool isTotal(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return isSum(op) || (reduce && reduce.getCombiners().front() == Combiner::Prod);
}

Interval hull(Interval a, Interval b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

class Narrower {
public:
  explicit Narrower(KernelOp kernel) : builder(kernel) {}

  /// The totals that `scope` uses must have been offered before it.
  bool offer(IndexScope scope) {
    OpOperand &term = scope.getBlock().getTerminator()->getOpOperand(0);
    Value result = scope->getResult(0);
    std::optional<Interval> range = isSum(scope) ? findNarrowRange(scope) : std::nullopt;
    if (!range && !usesLowBits(result))
      return false;

    builder.setLoc(scope.getLoc());
    builder.setInsertionPoint(term.getOwner());
    DenseMap<Value, Value> narrowed;
    term.set(narrow(term.get(), narrowed));
    result.setType(builder.getI32Type());
    builder.setInsertionPointAfter(scope);
    auto wide = arith::ExtSIOp::create(builder, builder.getI64Type(), result);
    if (range)
      ranges[wide] = *range;
    result.replaceUsesWithIf(wide, [&](OpOperand &use) {
      return use.getOwner() != wide && !isa<arith::SIToFPOp>(use.getOwner());
    });
    for (Operation *user : wide->getUsers())
      if (isa<arith::TruncIOp>(user) && user->getResult(0).getType() == result.getType())
        user->getResult(0).replaceAllUsesWith(result);
    return true;
  }

private:
  /// The range of a sum, if it fits.
  std::optional<Interval> findNarrowRange(IndexScope sum) {
    Interval range = hull(getRange(sum.getBlock().getTerminator()->getOperand(0)), {0, 0});
    for (Value extent : sum.getExtents()) {
      int64_t count = std::max<int64_t>(builder.analysis.getRange(extent).max, 0);
      if (llvm::MulOverflow(range.min, count, range.min) ||
          llvm::MulOverflow(range.max, count, range.max))
        return std::nullopt;
    }
    return range.isWithin(INT32_MIN, INT32_MAX) ? std::optional(range) : std::nullopt;
  }

  /// Unlike the analysis, it sees into earlier statements and sums.
  Interval getRange(Value value) {
    if (auto known = ranges.find(value); known != ranges.end())
      return known->second;
    Interval range = builder.analysis.getRange(value);
    Operation *op = value.getDefiningOp();
    if (auto choice = dyn_cast_or_null<arith::SelectOp>(op))
      range = hull(getRange(choice.getTrueValue()), getRange(choice.getFalseValue()));
    else if (isa_and_nonnull<arith::ExtSIOp>(op))
      range = getRange(op->getOperand(0));
    else if (auto read = dyn_cast_or_null<ReadOp>(op))
      if (auto map = read.getArray().getDefiningOp<MapOp>())
        range = hull(getRange(map.getBlock().getTerminator()->getOperand(0)), {0, 0});
    return ranges[value] = range;
  }

  bool usesLowBits(Value value) {
    if (auto known = lowOnly.find(value); known != lowOnly.end())
      return known->second;
    bool answer = llvm::all_of(value.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      bool isFirst = use.getOperandNumber() == 0;
      if (isa<YieldOp>(user)) {
        user = user->getParentOp();
        return isFirst && (isa<MapOp>(user) || isTotal(user)) && usesLowBits(user->getResult(0));
      }
      bool passesOn = isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
                          arith::XOrIOp, arith::SelectOp>(user) ||
                      (isFirst && isa<arith::ShLIOp, ReadOp>(user));
      if (isa<arith::TruncIOp>(user))
        return true;
      return (passesOn && usesLowBits(user->getResult(0)));
    });
    return lowOnly[value] = answer;
  }

  /// A filter stays outermost, where later passes look for it.
  Value narrow(Value term, DenseMap<Value, Value> &narrowed) {
    if (Value known = narrowed.lookup(term))
      return known;
    if (Operation *op = term.getDefiningOp(); isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(op))
      return buildConversion(builder, op->getOperand(0), builder.getI32Type(),
                             isa<arith::ExtUIOp>(op));
    auto choice = term.getDefiningOp<arith::SelectOp>();
    if (!choice)
      return builder.make<arith::TruncIOp>(builder.getI32Type(), term);
    Value ifTrue = narrow(choice.getTrueValue(), narrowed);
    Value result =
        builder.select(choice.getCondition(), ifTrue, narrow(choice.getFalseValue(), narrowed));
    return narrowed[term] = result;
  }

  KernelBuilder builder;
  DenseMap<Value, Interval> ranges;
  DenseMap<Value, bool> lowOnly;
};

} // namespace

bool narrowSums(KernelOp kernel) {
  SmallVector<IndexScope> totals;
  kernel.walk([&](IndexScope scope) {
    if (isTotal(scope) && scope->getResult(0).getType().isInteger(64))
      totals.push_back(scope);
  });
  Narrower narrower(kernel);
  bool changed = false;
  for (IndexScope total : totals)
    changed |= narrower.offer(total);
  return changed;
}

} // namespace mlir::isaac
