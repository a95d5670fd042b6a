#include "Transforms/Gradient/Flatten.h"

#include "Transforms/Gradient/Product.h"

namespace mlir::isaac::gradient {
namespace {

using enum Function;

/// A sum keeps its rounding, so that the narrow value is what a forward call can save.
bool isOneReduction(Term term) {
  Term inner = stripRounding(term);
  return term->isReduce() || inner->is(Reduction::Sum) || inner->is(Reduction::Mean);
}

class Flattener {
public:
  Flattener(Algebra &algebra, FlatKernel &result) : algebra(algebra), result(result) {}

  void run(Tensor *statement) {
    owner = statement;
    scope = statement->indices;
    Term body = statement->body;
    statement->body = isOneReduction(body) ? flattenReduction(body, false) : flatten(body, false);
    result.order.push_back(statement);
  }

private:
  Term hoist(StringRef role, Term term) {
    Term read = algebra.bind(owner->name + "_" + role, term, scope, Tensor::Origin::Hoisted);
    if (placed.insert(read->tensor).second)
      result.order.push_back(read->tensor);
    return read;
  }

  Term flatten(Term term, bool isGuarded) {
    isGuarded &= !term->isSafe;
    if (Term known = flattened[isGuarded].lookup(term))
      return known;
    Term flat = flattenNew(term, isGuarded);
    return flattened[isGuarded][term] = flat;
  }

  Term flattenNew(Term term, bool isGuarded) {
    if (isOneReduction(term)) {
      StringRef kind = stringifyReduction(stripRounding(term)->reduction);
      Term read = hoist(kind, flattenReduction(term, isGuarded));
      if (!isGuarded)
        result.hoisted[term] = read;
      return read;
    }
    if (term->is(Checked))
      return flatten(term->operands[0], isGuarded);
    if (term->is(Pad))
      return flattenPad(term->operands[0], term->operands[1]);
    Terms operands;
    bool guards = term->is(Where) || term->is(And) || term->is(Or);
    for (Term operand : term->operands)
      operands.push_back(flatten(operand, isGuarded || (guards && !operands.empty())));
    return algebra.withOperands(term, operands);
  }

  Term flattenReduction(Term term, bool isGuarded) {
    if (!term->isReduce())
      return algebra.withOperands(term, flattenReduction(term->operands[0], isGuarded));
    Terms outer = scope;
    Term rank = flatten(term->operands[2], isGuarded);
    scope.append(term->indices);
    Term value = flatten(term->operands[0], isGuarded || !term->operands[1]->isLiteral(1));
    Term filter = flatten(term->operands[1], isGuarded);

    // The gradient of a product's computed operand is a product first, and elementwise after it.
    Terms contracted = findContracted(algebra.withOperands(term, {value, filter, rank}), outer);
    Product product(value);
    for (Term &factor : product.above)
      if (llvm::is_contained(contracted, factor) && !isLoad(factor) && factor->readsTensors &&
          factor->domain == Domain::Float && factor->freeIndices.size() < value->freeIndices.size())
        factor = hoist("factor", factor);
    if (product.above != Product(value).above)
      value = product.build(algebra);
    scope = outer;
    return algebra.withOperands(term, {value, filter, rank});
  }

  Term flattenPad(Term padded, Term fill) {
    Term checked = padded, inside = nullptr;
    if (isLoad(padded) && fill->isLiteral(0) && fill->domain <= padded->domain) {
      while (!checked->isRead())
        checked = checked->operands[0];
      inside = findInside(checked->operands);
    } else {
      inside = findInside(padded);
    }
    Term value = flatten(padded, true);
    return algebra.where(inside, value, flatten(fill, true));
  }

  /// The condition that no read which belongs to a `pad` around `terms` is out of bounds.
  Term findInside(ArrayRef<Term> terms) {
    Terms conditions;
    for (Term term : terms) {
      if (term->isSafe)
        continue;
      if (!insides.contains(term)) {
        Term inside = findInsideNew(term);
        insides[term] = inside;
      }
      conditions.append(splitConjunction(insides.at(term)));
    }
    return algebra.all(conditions);
  }

  Term findInsideNew(Term term) {
    ArrayRef<Term> operands = term->operands;
    auto unless = [&](Term excuse, Term counted) {
      Terms conditions = splitConjunction(findInside(counted));
      for (Term &condition : conditions)
        if (!excuse->isLiteral(0))
          condition = algebra.apply(Or, {excuse, condition});
      return algebra.all(conditions);
    };
    auto holds = [&](Term condition) { return flatten(condition, true); };
    auto fails = [&](Term condition) { return algebra.negation(holds(condition)); };
    if (term->is(Pad))
      return unless(findInside(operands[0]), operands[1]);
    if (term->is(Where))
      return algebra.all({findInside(operands[0]), unless(fails(operands[0]), operands[1]),
                          unless(holds(operands[0]), operands[2])});
    if (term->is(And) || term->is(Or))
      return algebra.all(
          {findInside(operands[0]),
           unless(term->is(And) ? fails(operands[0]) : holds(operands[0]), operands[1])});
    if (term->isReduce()) {
      // What depends on the reduction's own indices has to be proved.
      Terms conditions = splitConjunction(algebra.all(
          {findInside(operands.drop_front()), unless(fails(operands[1]), operands[0])}));
      llvm::erase_if(conditions, [&](Term condition) { return condition->usesAny(term->indices); });
      return algebra.all(conditions);
    }
    Terms conditions{findInside(operands)};
    if (term->isRead())
      for (auto [subscript, index] : llvm::zip(operands, term->tensor->indices))
        conditions.append(algebra.inRange(flatten(subscript, true), index->extent));
    return algebra.all(conditions);
  }

  Algebra &algebra;
  FlatKernel &result;
  Tensor *owner = nullptr;
  Terms scope;
  /// Without a guard, and with one.
  std::array<DenseMap<Term, Term>, 2> flattened;
  DenseMap<Term, Term> insides;
  DenseSet<Tensor *> placed;
};

} // namespace

FlatKernel flatten(Algebra &algebra, const Listing &listing) {
  FlatKernel result;
  Flattener flattener(algebra, result);
  for (const Statement &statement : listing.statements)
    flattener.run(statement.tensor);
  return result;
}

Term padReads(Algebra &algebra, Term body) {
  return algebra.rewrite(body, [&](Term, Term now) {
    if (!now->isRead() || now->isSafe)
      return now;
    return algebra.apply(
        Pad, {now, now->domain == Domain::Bool ? algebra.truth(false) : algebra.integer(0)});
  });
}

} // namespace mlir::isaac::gradient
