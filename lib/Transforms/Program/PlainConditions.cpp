#include "Transforms/Program/PlainConditions.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"

namespace mlir::isaac {
namespace {

using enum arith::CmpIPredicate;

/// Sums and products of two such numbers don't wrap.
constexpr int64_t modest = int64_t(1) << 56;
/// Each `min` or `max` that is opened doubles the bounds.
constexpr unsigned maxOpened = 4;

class Speller {
public:
  Speller(FoldingBuilder &builder, ReduceOp reduce)
      : builder(builder), onIndex(reduce.getIndices()), onOuter(getEnclosingIndices(reduce)),
        hasOneIndex(reduce.getIndices().size() == 1) {}

  Value spell(Value condition, bool outcome) {
    if (Value known = spelled[outcome].lookup(condition))
      return known;
    Value plain = spellOnce(condition, outcome);
    return spelled[outcome][condition] = plain;
  }

private:
  Value spellOnce(Value condition, bool outcome);
  /// Null unless that shows bounds which the comparison hides.
  Value openComparison(arith::CmpIPredicate predicate, Value lhs, Value rhs);
  /// The same for `form < 0`.
  Value openForm(const LinearForm &form, unsigned depth = 0);
  std::optional<LinearForm> openQuotient(Operation *quotient, int64_t sign, LinearForm rest);

  bool isModest(const LinearForm &form) {
    return builder.analysis.getRange(form).isWithin(-modest, modest);
  }
  Value buildIsNegative(const LinearForm &form) {
    return builder.less(builder.materialize(form), builder.index(0));
  }

  FoldingBuilder &builder;
  Dependences onIndex, onOuter;
  bool hasOneIndex;
  std::array<DenseMap<Value, Value>, 2> spelled;
};

Value Speller::spellOnce(Value condition, bool outcome) {
  Operation *op = condition.getDefiningOp();
  if (isa_and_nonnull<arith::XOrIOp>(op) && matchInteger(op->getOperand(1)) == 1)
    return spell(op->getOperand(0), !outcome);
  if (isa_and_nonnull<arith::AndIOp, arith::OrIOp>(op)) {
    Value lhs = spell(op->getOperand(0), outcome), rhs = spell(op->getOperand(1), outcome);
    if (outcome && lhs == op->getOperand(0) && rhs == op->getOperand(1))
      return condition;
    return isa<arith::AndIOp>(op) == outcome ? builder.make<arith::AndIOp>(lhs, rhs)
                                             : builder.make<arith::OrIOp>(lhs, rhs);
  }
  auto comparison = dyn_cast_or_null<arith::CmpIOp>(op);
  if (!comparison)
    return outcome ? condition
                   : builder.make<arith::XOrIOp>(condition,
                                                 builder.constant(builder.getBoolAttr(true)));
  arith::CmpIPredicate predicate =
      outcome ? comparison.getPredicate() : arith::invertPredicate(comparison.getPredicate());
  if (Value bounds = openComparison(predicate, comparison.getLhs(), comparison.getRhs()))
    return bounds;
  return outcome ? condition : builder.compare(predicate, comparison.getLhs(), comparison.getRhs());
}

Value Speller::openComparison(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
  if (!hasOneIndex || !lhs.getType().isInteger(64) ||
      !llvm::is_contained({slt, sle, sgt, sge, eq}, predicate))
    return nullptr;
  // A limit that may be any `i64` decides the same once it is cut to the other side's range.
  bool isClamped = false;
  for (auto [limit, varying] : {std::pair(&lhs, rhs), {&rhs, lhs}})
    if (predicate != eq && !onIndex.get(*limit) && !isModest(builder.form(*limit)) &&
        onIndex.get(varying) && !getIndexExtent(varying) && isModest(builder.form(varying))) {
      Interval range = builder.analysis.getRange(varying);
      *limit = builder.min(builder.max(*limit, builder.index(range.min - 1)),
                           builder.index(range.max + 1));
      isClamped = true;
    }
  if (predicate == sgt || predicate == sge)
    std::swap(lhs, rhs);
  std::optional<LinearForm> form =
      getLessForm(builder.analysis, lhs, rhs, predicate != slt && predicate != sgt);
  if (!form)
    return nullptr;
  Value bounds = openForm(*form);
  if (predicate != eq)
    return bounds || !isClamped ? bounds : buildIsNegative(*form);
  Value opposite = bounds ? openForm(*getLessForm(builder.analysis, rhs, lhs, 1)) : nullptr;
  return opposite ? builder.make<arith::AndIOp>(bounds, opposite) : nullptr;
}

Value Speller::openForm(const LinearForm &form, unsigned depth) {
  auto open = [&](const LinearForm &inner) {
    Value bounds = openForm(inner, depth + 1);
    return bounds ? bounds : buildIsNegative(inner);
  };
  for (auto [atom, sign] : form.terms) {
    Operation *op = atom.getDefiningOp();
    LinearForm rest = LinearForm(form).add(atom, -sign);
    if (depth == maxOpened || !op || (sign != 1 && sign != -1) || !onIndex.get(atom) ||
        !isModest(rest))
      continue;
    if (isa<FloorDivOp, arith::ShRSIOp>(op))
      if (std::optional<LinearForm> opened = openQuotient(op, sign, rest))
        return open(*opened);
    if (!(sign > 0 ? isa<arith::MaxSIOp>(op) : isa<arith::MinSIOp>(op)))
      continue;
    LinearForm first = builder.form(op->getOperand(0)), second = builder.form(op->getOperand(1));
    if (!isModest(first) || !isModest(second))
      continue;
    Value bounds = open(LinearForm(rest).add(first, sign));
    return builder.make<arith::AndIOp>(bounds, open(rest.add(second, sign)));
  }
  return nullptr;
}

/// A form that is negative where `sign * quotient + rest` is.
std::optional<LinearForm> Speller::openQuotient(Operation *quotient, int64_t sign,
                                                LinearForm rest) {
  Value dividend = quotient->getOperand(0), divisor = quotient->getOperand(1);
  if (isa<arith::ShRSIOp>(quotient)) {
    int64_t bits = matchInteger(divisor).value_or(-1);
    divisor = builder.index(bits >= 0 && bits < 56 ? int64_t(1) << bits : 0);
  }
  // A quotient of a pixel and a tap subscripts a transposed convolution, and must stay as it is.
  Interval by = builder.analysis.getRange(divisor);
  if (by.min < 1 || onIndex.get(divisor) || onOuter.get(dividend) ||
      !isModest(builder.form(dividend)) || onIndex.get(llvm::to_vector(rest.terms.keys())) ||
      !builder.analysis.getRange(rest).isWithin(-modest / by.max, modest / by.max))
    return std::nullopt;
  // `x // d < r` where `x < r * d`, and `x // d > r` where `x >= (r + 1) * d`.
  Value edge = builder.mul(builder.materialize(rest.add({{}, sign < 0})), divisor);
  return builder.form(edge).add(builder.form(dividend), sign).add({{}, sign < 0 ? -1 : 0});
}

} // namespace

Value buildPlainCondition(FoldingBuilder &builder, ReduceOp reduce, Value condition, bool outcome) {
  return Speller(builder, reduce).spell(condition, outcome);
}

} // namespace mlir::isaac
