// States the facts and the opposite of the goal as linear inequalities with choices among them,
// and shows that no choice has an integer solution. To leave a constraint out is always safe.
#include "Transforms/Specialize/Prover.h"

#include "Transforms/Specialize/Formula.h"
#include "dialect/IndexedOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

namespace mlir::isaac {
namespace {

/// Values are defined in terms of others until there are this many variables.
constexpr unsigned definedVariables = 24;
constexpr unsigned maxVariables = 48;
constexpr unsigned maxConditions = 128;

/// Translates IR into a formula.
class Encoder {
public:
  explicit Encoder(IndexAnalysis &analysis) : analysis(analysis) {}

  void assume(Fact fact) { assume(fact.condition, fact.holds, frames.front(), formulas.front()); }

  const Formula &finish() {
    // Breadth first, so that the budget goes to the values nearest the goal.
    for (; !undefined.empty() && variables < definedVariables; undefined.pop_front()) {
      auto [value, frame] = undefined.front();
      define(value, *frame);
    }
    return formulas.front();
  }

  unsigned getVariableCount() const { return variables; }

private:
  /// The values of one evaluation of a statement. Each read of an earlier statement has its own.
  struct Frame {
    explicit Frame(Formula *definitions) : definitions(definitions) {}

    Formula *definitions;
    DenseMap<Value, Linear> values;
  };

  Linear makeVariable() {
    Linear variable;
    variable.numbers.resize(std::min(++variables, maxVariables + 1) + 1);
    variable.numbers.back() = 1;
    return variable;
  }

  Formula::Choice split(Formula &formula) {
    Formula *first = &formulas.emplace_back();
    return formula.choices.emplace_back(first, &formulas.emplace_back());
  }

  /// Whether `value` may be any number of its type, as one whose arithmetic may wrap is.
  static bool isUnbounded(Value value, Interval range) {
    unsigned bits = value.getType().getIntOrFloatBitWidth();
    return range.min == llvm::minIntN(bits) && range.max == llvm::maxIntN(bits);
  }

  Linear encode(Value value, Frame &frame) {
    if (value.getType().isInteger(64))
      if (LinearForm form = analysis.getForm(value); !isUnbounded(value, analysis.getRange(form)))
        return encode(form, frame);
    if (std::optional<int64_t> constant = matchInteger(value))
      return *constant;
    return encodeAtom(value, frame);
  }

  Linear encode(const LinearForm &form, Frame &frame) {
    Linear sum = form.constant;
    for (auto [atom, factor] : form.terms)
      sum = sum + encodeAtom(atom, frame) * factor;
    return sum;
  }

  Linear encodeAtom(Value value, Frame &user) {
    Frame &frame = isa<KernelOp>(value.getParentBlock()->getParentOp()) ? frames.front() : user;
    auto [entry, isNew] = frame.values.try_emplace(value);
    if (isNew) {
      entry->second = makeVariable();
      Interval range = analysis.getRange(value);
      frame.definitions->order({range.min, entry->second, range.max});
      undefined.emplace_back(value, &frame);
    }
    return entry->second;
  }

  void assume(Value condition, bool holds, Frame &frame, Formula &into) {
    if (std::optional<int64_t> constant = matchInteger(condition)) {
      if ((*constant != 0) != holds)
        into.order({1, 0});
      return;
    }
    Operation *op = condition.getDefiningOp();
    if (!op || ++conditions > maxConditions || variables >= definedVariables)
      return;
    if (isa<arith::XOrIOp>(op) && matchInteger(op->getOperand(1)) == 1) {
      assume(op->getOperand(0), !holds, frame, into);
    } else if (isa<arith::AndIOp, arith::OrIOp>(op)) {
      bool needsBoth = isa<arith::AndIOp>(op) == holds;
      auto [first, second] = needsBoth ? Formula::Choice{&into, &into} : split(into);
      assume(op->getOperand(0), holds, frame, *first);
      assume(op->getOperand(1), holds, frame, *second);
    } else if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
      Linear lhs = encode(comparison.getLhs(), frame);
      arith::CmpIPredicate predicate = comparison.getPredicate();
      compare(holds ? predicate : arith::invertPredicate(predicate), lhs,
              encode(comparison.getRhs(), frame), into);
    }
  }

  void compare(arith::CmpIPredicate predicate, const Linear &a, const Linear &b, Formula &into) {
    using enum arith::CmpIPredicate;
    if (predicate == slt || predicate == sle || predicate == eq)
      into.order({a + int64_t{predicate == slt}, b});
    if (predicate == sgt || predicate == sge || predicate == eq)
      into.order({b + int64_t{predicate == sgt}, a});
    if (predicate == ne) {
      auto [less, greater] = split(into);
      compare(slt, a, b, *less);
      compare(sgt, a, b, *greater);
    }
  }

  /// States what the op behind `value` says of its variable.
  void define(Value value, Frame &frame) {
    Linear x = frame.values.at(value);
    Formula &into = *frame.definitions;
    if (Value extent = getIndexExtent(value))
      return into.order({x + 1, encode(extent, frame)});
    auto defineChoice = [&](Value condition, const Linear &ifTrue, const Linear &ifFalse) {
      auto [yes, no] = split(into);
      assume(condition, true, frame, *yes);
      yes->equate(x, ifTrue);
      assume(condition, false, frame, *no);
      no->equate(x, ifFalse);
    };
    TypeSwitch<Operation *>(value.getDefiningOp())
        .Case([&](SymbolOp symbol) {
          if (symbol.getDivisor() > 1)
            into.equate(x, makeVariable() * static_cast<int64_t>(symbol.getDivisor()));
        })
        .Case([&](arith::SelectOp select) {
          Linear ifTrue = encode(select.getTrueValue(), frame);
          defineChoice(select.getCondition(), ifTrue, encode(select.getFalseValue(), frame));
        })
        .Case([&](arith::ExtUIOp cast) {
          if (cast.getIn().getType().isInteger(1))
            defineChoice(cast.getIn(), 1, 0);
          else
            defineWrapped(value, encode(cast.getIn(), frame), cast.getIn().getType(), frame);
        })
        .Case([&](arith::ExtSIOp cast) { into.equate(x, encode(cast.getIn(), frame)); })
        .Case([&](arith::TruncIOp cast) { defineRing(value, encode(cast.getIn(), frame), frame); })
        .Case([&](ReadOp read) { defineRead(read, x, frame); })
        .Case([&](ReduceOp reduce) { defineBestIndex(reduce, value, frame); })
        .Case([&](RankOp rank) { defineRankedIndex(rank, value, frame); })
        .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp, arith::ShRSIOp,
              arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::MinSIOp, arith::MaxSIOp,
              FloorDivOp, FloorModOp>([&](Operation *op) { defineBinary(op, x, frame); });
  }

  /// States that `value` is `exact`, give or take a multiple of 2 to the width of `type`.
  void defineWrapped(Value value, const Linear &exact, Type type, Frame &frame) {
    int64_t root = int64_t{1} << (type.getIntOrFloatBitWidth() / 2);
    frame.definitions->equate(frame.values.at(value), exact + makeVariable() * root * root);
  }

  void defineRing(Value value, const Linear &exact, Frame &frame) {
    if (isUnbounded(value, analysis.getRange(value)))
      return defineWrapped(value, exact, value.getType(), frame);
    frame.definitions->equate(frame.values.at(value), exact);
  }

  void defineBinary(Operation *op, const Linear &x, Frame &frame) {
    Formula &into = *frame.definitions;
    std::optional<int64_t> constant = matchInteger(op->getOperand(1));
    bool isShift = isa<arith::ShLIOp, arith::ShRSIOp>(op);
    if (isShift && constant)
      constant = *constant < 63 ? std::optional(int64_t{1} << *constant) : std::nullopt;
    if (!constant && (isShift || isa<arith::MulIOp, arith::OrIOp, arith::XOrIOp>(op)))
      return;
    int64_t c = constant.value_or(0);
    Linear a = encode(op->getOperand(0), frame), b = encode(op->getOperand(1), frame);
    // x lies from 0 to `limit`, unless that is negative.
    auto capBy = [&](const Linear &limit) {
      auto [negative, capped] = split(into);
      negative->order({limit, -1});
      capped->order({0, x, limit});
    };

    if (isa<arith::AddIOp, arith::SubIOp>(op)) {
      defineRing(op->getResult(0), isa<arith::AddIOp>(op) ? a + b : a - b, frame);
    } else if (isa<arith::MulIOp, arith::ShLIOp>(op)) {
      defineRing(op->getResult(0), a * c, frame);
    } else if (isa<FloorDivOp, arith::ShRSIOp>(op) && c > 0) {
      into.order({0, a - x * c, c - 1});
    } else if (isa<FloorModOp>(op) && c > 0) {
      into.equate(x, a - makeVariable() * c);
    } else if (isa<FloorModOp>(op)) {
      capBy(b - 1);
    } else if (isa<FloorDivOp>(op) && analysis.getRange(op->getOperand(1)).min >= 0) {
      capBy(a);
    } else if (isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
      int64_t sign = isa<arith::MinSIOp>(op) ? 1 : -1;
      auto [left, right] = split(into);
      into.order({x * sign, a * sign});
      into.order({x * sign, b * sign});
      left->equate(x, a);
      right->equate(x, b);
    } else if (isa<arith::AndIOp>(op)) {
      capBy(a);
      capBy(b);
    } else if (isa<arith::OrIOp, arith::XOrIOp>(op) && c > 0 && llvm::isUInt<62>(c)) {
      // Only the low bits change, so both lie in one aligned block.
      auto size = static_cast<int64_t>(llvm::NextPowerOf2(c));
      Linear start = makeVariable() * size;
      into.order({start, a, start + (size - 1)});
      into.order({start, x, start + (size - 1)});
    }
  }

  /// A read of a statement's result is its formula at those subscripts.
  void defineRead(ReadOp read, const Linear &x, Frame &frame) {
    auto map = read.getArray().getDefiningOp<MapOp>();
    if (!map)
      return;
    Formula *into = frame.definitions;
    if (Value mask = read.getMask()) {
      auto [on, off] = split(*into);
      assume(mask, true, frame, *on);
      assume(mask, false, frame, *off);
      off->equate(x, 0);
      into = on;
    }
    Frame &inner = frames.emplace_back(into);
    for (auto [index, subscript] : llvm::zip(map.getIndices(), read.getSubscripts()))
      inner.values[index] = encode(subscript, frame);
    unsigned number = cast<OpResult>(read.getArray()).getResultNumber();
    into->equate(x, encode(map.getBlock().getTerminator()->getOperand(number), inner));
  }

  /// The index that `argmax` gives is in range, or else the identity that a filter left.
  void defineBestIndex(ReduceOp reduce, Value value, Frame &frame) {
    Combiner combiner = reduce.getCombiners().front();
    if ((combiner != Combiner::ArgMax && combiner != Combiner::ArgMin) ||
        value != reduce.getResult(1))
      return;
    Linear x = frame.values.at(value);
    Formula *found = frame.definitions;
    if (reduce.getTerms()[1] != reduce.getIndices()[0]) {
      auto [some, none] = split(*found);
      none->equate(x, Interval().max);
      found = some;
    }
    found->order({0, x, encode(reduce.getExtents()[0], frame) - 1});
  }

  /// The index that `argtop` gives is in range, or else -1 for a rank that has no term.
  void defineRankedIndex(RankOp op, Value value, Frame &frame) {
    if (value != op.getIndex())
      return;
    Linear x = frame.values.at(value), extent = encode(op.getExtents()[0], frame);
    frame.definitions->order({-1, x, extent - 1});
    if (matchInteger(op.getFilter()) != 1)
      return;
    Linear rank = encode(op.getRank(), frame);
    auto [some, none] = split(*frame.definitions);
    some->order({0, x});
    auto [below, above] = split(*none);
    below->order({rank, -1});
    above->order({extent, rank});
  }

  IndexAnalysis &analysis;
  std::deque<Formula> formulas{1};
  std::deque<Frame> frames{Frame(&formulas.front())};
  std::deque<std::pair<Value, Frame *>> undefined;
  unsigned variables = 0;
  unsigned conditions = 0;
};

} // namespace

bool prove(IndexAnalysis &analysis, Value goal, ArrayRef<Fact> facts) {
  Encoder encoder(analysis);
  encoder.assume({goal, false});
  for (Fact fact : llvm::reverse(facts))
    encoder.assume(fact);
  const Formula &formula = encoder.finish();
  unsigned variables = encoder.getVariableCount();
  return variables <= maxVariables && refute(formula, variables);
}

} // namespace mlir::isaac
