#include "Transforms/Gradient/Preimage.h"

#include "llvm/Support/MathExtras.h"

namespace mlir::isaac::gradient {
namespace {

using enum Function;

/// Integer terms, each added or subtracted, and a constant.
struct SignedSum {
  struct Part {
    Term term;
    bool isNegative;
  };

  SignedSum &add(Term term, bool isNegative = false) {
    constexpr uint64_t mostOpened = 256;
    bool opens = term->size < mostOpened && (!term->readsTensors || !term->freeIndices.empty());
    if (opens && (term->is(Add) || term->is(Sub)))
      return add(term->operands[0], isNegative).add(term->operands[1], isNegative != term->is(Sub));
    if (opens && term->is(Neg))
      return add(term->operands[0], !isNegative);
    auto *opposite = llvm::find_if(
        parts, [&](Part part) { return part.term == term && part.isNegative != isNegative; });
    if (term->isLiteral() && term->domain == Domain::Integer && llvm::isInt<48>(term->integer))
      constant += isNegative ? -term->integer : term->integer;
    else if (opposite != parts.end())
      parts.erase(opposite);
    else
      parts.push_back({term, isNegative});
    return *this;
  }

  Term build(Algebra &algebra) const {
    Term sum = algebra.integer(0);
    for (Part part : parts)
      if (!part.isNegative)
        sum = algebra.add(sum, part.term);
    sum = algebra.add(sum, algebra.integer(std::max<int64_t>(constant, 0)));
    for (Part part : parts)
      if (part.isNegative)
        sum = algebra.add(sum, algebra.apply(Neg, part.term));
    if (constant >= 0)
      return sum;
    return parts.empty() ? algebra.integer(constant)
                         : algebra.apply(Sub, {sum, algebra.integer(-constant)});
  }

  SmallVector<Part> parts;
  int64_t constant = 0;
};

/// Only the left side is solved for its unknowns.
struct Equation {
  Term left;
  Term right;
  /// Of the dimension that it comes from.
  Term extent;
};

class Solver {
public:
  Solver(Algebra &algebra, ArrayRef<Term> scope, ArrayRef<Term> conditions,
         ArrayRef<Term> subscripts, ArrayRef<Term> element)
      : algebra(algebra), element(element) {
    // The element's indices may be the very ones of the scope.
    for (Term index : scope)
      unknowns.push_back(found.values[index] = algebra.freshIndex(index->extent));
    // A subscript that names an element is in bounds.
    Terms implied;
    for (auto [subscript, index] : llvm::zip_equal(subscripts, element))
      implied.append(algebra.inRange(subscript, index->extent));
    for (Term condition : conditions)
      if (!llvm::is_contained(implied, condition))
        found.conditions.push_back(algebra.substitute(condition, found.values));
    for (auto [subscript, index] : llvm::zip_equal(subscripts, element))
      equations.push_back({algebra.substitute(subscript, found.values), index, index->extent});
  }

  Preimage run() {
    while (tryEach(&Solver::solvePlain) || tryEach(&Solver::solveQuotient) ||
           tryEach(&Solver::solveDigits) || tryEach(&Solver::solveRemainder) ||
           tryEach(&Solver::solveLinear) || solveCondition()) {
    }
    found.givenConditions = found.conditions.size();
    found.conditions.append(strides);
    for (Equation equation : equations)
      if (!equation.left->isLiteral(0) || !equation.right->isIndex() ||
          !equation.right->extent->isLiteral(1))
        found.conditions.push_back(algebra.apply(Eq, {equation.left, equation.right}));
    Terms taken(element);
    for (Term unknown : unknowns) {
      taken.push_back(algebra.index(unknown->extent, taken));
      found.summed.push_back(taken.back());
      replace(unknown, taken.back());
    }
    return std::move(found);
  }

private:
  /// An equation is out of the list while a rule works on it, and goes back if that fails.
  bool tryEach(bool (Solver::*rule)(Equation)) {
    for (size_t place = 0; place < equations.size(); ++place) {
      Equation equation = equations[place];
      equations.erase(equations.begin() + place);
      if ((this->*rule)(equation))
        return true;
      equations.insert(equations.begin() + place, equation);
    }
    return false;
  }

  void replace(Term unknown, Term value) {
    auto update = [&](Term &term) { term = algebra.substitute(term, unknown, value); };
    for (Equation &equation : equations) {
      update(equation.left);
      update(equation.right);
    }
    for (auto &entry : found.values)
      update(entry.second);
    for (Preimage::Range &range : found.ranges)
      update(range.value);
    llvm::for_each(found.conditions, update);
    llvm::for_each(strides, update);
  }

  bool solve(Term unknown, Term value) {
    llvm::erase(unknowns, unknown);
    replace(unknown, value);
    found.ranges.push_back({value, unknown->extent});
    return true;
  }

  bool isSolvable(Term term, Term value) const {
    return llvm::is_contained(unknowns, term) && !value->uses(term);
  }

  /// Whether the host can work `term` out, as it must an index's bound.
  static bool isExtent(Term term) {
    bool isPlain = term->isUniform();
    visit(term, [&](Term part) {
      isPlain &= part->domain == Domain::Integer && !part->is(Pow) && !part->is(Checked) &&
                 (part->operands.empty() ? !part->isRead() : part->kind == Node::Kind::Apply) &&
                 (part->kind != Node::Kind::Apply || part->function <= Min);
    });
    return isPlain;
  }

  static bool isDivisor(Term term) { return term->isLiteral() ? term->real > 0 : isExtent(term); }

  /// States that `factor` compares so with 0, unless `user` has no points.
  void assume(Term factor, Function comparison, Term user) {
    if (factor->isLiteral())
      return;
    Term condition = algebra.apply(comparison, {factor, algebra.integer(0)});
    for (Term index : user->freeIndices) {
      if (index->extent == factor)
        return;
      if (!index->extent->isLiteral())
        condition =
            algebra.apply(Or, {condition, algebra.apply(Eq, {index->extent, algebra.integer(0)})});
    }
    algebra.assumptions.insert(condition);
  }

  /// A key is left as a condition, since a keyed sum costs only its terms.
  bool isKeyed(Term term) const {
    bool keyed = false;
    visit(term, [&](Term part) { keyed |= part->isRead() && part->usesAny(unknowns); });
    return keyed;
  }

  bool solvePlain(Equation equation) {
    return isSolvable(equation.left, equation.right) && solve(equation.left, equation.right);
  }

  /// `n // d == t` is `n == t * d + r`, for a new `r < d`.
  bool solveQuotient(Equation equation) {
    Term left = equation.left;
    if (!left->is(FloorDiv) || !left->usesAny(unknowns) || isKeyed(left) ||
        !isDivisor(left->operands[1]))
      return false;
    Term divisor = left->operands[1];
    assume(divisor, Gt, left);
    Term value = algebra.apply(Mul, {equation.right, divisor});
    Term isExact = algebra.apply(Eq, {algebra.apply(Mod, left->operands), algebra.integer(0)});
    if (llvm::is_contained(found.conditions, isExact))
      llvm::erase(found.conditions, isExact);
    else
      value = algebra.add(value, unknowns.emplace_back(algebra.freshIndex(divisor)));
    equations.push_back({left->operands[0], value, equation.extent});
    return true;
  }

  /// `a * E + i == t`, for `i < E`, gives `i` and `a` as the digits of `t`.
  bool solveDigits(Equation equation) {
    SignedSum left, right;
    left.add(equation.left);
    right.add(equation.right).constant -= left.constant;
    Terms varying;
    for (auto [term, isNegative] : left.parts) {
      if (isNegative && term->usesAny(unknowns))
        return false;
      if (term->usesAny(unknowns))
        varying.push_back(term);
      else
        right.add(term, !isNegative);
    }
    if (varying.size() != 2)
      return false;
    if (varying[0]->isIndex())
      std::swap(varying[0], varying[1]);
    Term high = varying[0], low = varying[1], value = right.build(algebra);
    if (!high->is(Mul) || !isSolvable(low, value) || high->uses(low))
      return false;
    for (unsigned side : {0, 1}) {
      if (!algebra.isSameExtent(high->operands[side], low->extent))
        continue;
      equations.push_back({high->operands[1 - side], algebra.apply(FloorDiv, {value, low->extent}),
                           equation.extent});
      return solve(low, algebra.apply(Mod, {value, low->extent}));
    }
    return false;
  }

  /// `unknown * factor` is a part of a sum whose other parts are `rest`.
  struct Isolated {
    Term unknown;
    /// Null for 1.
    Term factor;
    /// What the product must equal.
    Term value;
  };

  std::optional<Isolated> isolate(Term left, Term right, Term unknown) {
    SignedSum all, rest;
    all.add(left);
    auto isOwn = [&](SignedSum::Part part) { return part.term->uses(unknown); };
    if (llvm::count_if(all.parts, isOwn) != 1 || right->uses(unknown))
      return std::nullopt;
    auto [own, isNegative] = *llvm::find_if(all.parts, isOwn);
    Term factor = nullptr;
    if (own != unknown) {
      if (!own->is(Mul) || !llvm::is_contained(own->operands, unknown))
        return std::nullopt;
      factor = own->operands[own->operands[0] == unknown ? 1 : 0];
      if (!isExtent(factor) || factor->isLiteral(0))
        return std::nullopt;
    }
    rest.add(right, isNegative).add(left, !isNegative).add(own);
    return Isolated{unknown, factor && factor->isLiteral(1) ? nullptr : factor,
                    rest.build(algebra)};
  }

  /// Picks the unknown with the longest range, as far as the source tells, to leave the least to
  /// sum.
  std::optional<Isolated> isolateBest(Term left, Equation equation) {
    if (isKeyed(left))
      return std::nullopt;
    DenseSet<Term> related;
    visit(equation.extent, [&](Term part) { related.insert(part); });
    auto rate = [&](Term unknown) {
      bool isRelated = unknown->extent == equation.extent;
      visit(unknown->extent, [&](Term part) {
        isRelated |= part->kind == Node::Kind::Symbol && related.contains(part);
      });
      return std::tuple(!unknown->extent->isLiteral(), unknown->extent->real,
                        isRelated ? unknown->extent->size : 0);
    };
    std::optional<Isolated> best;
    for (Term unknown : unknowns)
      if (auto next = isolate(left, equation.right, unknown);
          next && (!best || rate(unknown) > rate(best->unknown)))
        best = next;
    return best;
  }

  /// `(i + a) % d == t` is `i == (t - a) % d + q * d`, for a new `q`.
  bool solveRemainder(Equation equation) {
    if (!equation.left->is(Mod) || !isDivisor(equation.left->operands[1]))
      return false;
    Term divisor = equation.left->operands[1];
    std::optional<Isolated> own = isolateBest(equation.left->operands[0], equation);
    if (!own || own->factor)
      return false;
    assume(divisor, Gt, equation.left);
    found.ranges.push_back({equation.right, divisor});
    Term value =
        own->value == equation.right ? own->value : algebra.apply(Mod, {own->value, divisor});
    Term extent = own->unknown->extent;
    if (!algebra.isSameExtent(extent, divisor)) {
      Term positive =
          divisor->isLiteral() ? divisor : algebra.apply(Max, {divisor, algebra.integer(1)});
      Term last = SignedSum().add(extent).add(positive).add(algebra.integer(-1)).build(algebra);
      unknowns.push_back(algebra.freshIndex(algebra.apply(FloorDiv, {last, positive})));
      value = algebra.add(algebra.apply(Mul, {unknowns.back(), divisor}), value);
    }
    return solve(own->unknown, value);
  }

  bool solveLinear(Equation equation) {
    std::optional<Isolated> own = isolateBest(equation.left, equation);
    if (!own)
      return false;
    if (!own->factor)
      return solve(own->unknown, own->value);
    assume(own->factor, Ne, equation.left);
    Term remainder = algebra.apply(Mod, {own->value, own->factor});
    strides.push_back(algebra.apply(Eq, {remainder, algebra.integer(0)}));
    return solve(own->unknown, algebra.apply(FloorDiv, {own->value, own->factor}));
  }

  /// A condition may name an unknown's only value, which makes a gather of a keyed sum.
  bool solveCondition() {
    for (Term condition : found.conditions) {
      for (unsigned side = 0; side < 2 && condition->is(Eq); ++side) {
        Term unknown = condition->operands[side], value = condition->operands[1 - side];
        if (value->domain != Domain::Integer || !isSolvable(unknown, value))
          continue;
        llvm::erase(found.conditions, condition);
        return solve(unknown, value);
      }
    }
    return false;
  }

  Algebra &algebra;
  ArrayRef<Term> element;
  Terms unknowns;
  /// The conditions that divisions are exact.
  Terms strides;
  SmallVector<Equation> equations;
  Preimage found;
};

} // namespace

Preimage findPreimage(Algebra &algebra, ArrayRef<Term> scope, ArrayRef<Term> conditions,
                      ArrayRef<Term> subscripts, ArrayRef<Term> element) {
  return Solver(algebra, scope, conditions, subscripts, element).run();
}

} // namespace mlir::isaac::gradient
