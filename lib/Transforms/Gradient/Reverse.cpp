#include "Transforms/Gradient/Reverse.h"

#include "Transforms/Gradient/Adjoint.h"
#include "Transforms/Gradient/Derivatives.h"
#include "Transforms/Gradient/Homogeneity.h"
#include "Transforms/Gradient/Operands.h"

namespace mlir::isaac::gradient {
namespace {

using enum Function;

class Reverser {
public:
  explicit Reverser(Algebra &algebra) : algebra(algebra), zero(algebra.integer(0)) {}

  Terms run(ArrayRef<Tensor *> all, ArrayRef<Seed> seeds, ArrayRef<Tensor *> inputs) {
    DenseSet<Tensor *> results;
    for (Seed seed : seeds) {
      results.insert(seed.result);
      pending[seed.result].push_back({{}, algebra.read(seed.gradient)});
    }
    std::vector<Tensor *> order = findNeeded(all, results);
    Homogeneity homogeneity(algebra, order, results);
    active.insert_range(inputs);
    for (Tensor *tensor : order) {
      if (!isActive(tensor->body))
        continue;
      auto found = homogeneity.findResponses(tensor);
      if (found)
        responses[tensor] = *found;
      if (!found || !found->empty())
        active.insert(tensor);
    }

    for (Tensor *tensor : llvm::reverse(order)) {
      if (!active.contains(tensor))
        continue;
      respond(tensor);
      if (pending.contains(tensor))
        reverseStatement(tensor);
    }
    return llvm::map_to_vector<4>(inputs, [&](Tensor *input) {
      if (!pending.contains(input))
        return zero;
      Adjoint total = addAdjoints(algebra, pending.at(input));
      return algebra.where(algebra.all(total.conditions), total.value, zero);
    });
  }

private:
  static std::vector<Tensor *> findNeeded(ArrayRef<Tensor *> all, DenseSet<Tensor *> needed) {
    for (Tensor *tensor : llvm::reverse(all))
      if (needed.contains(tensor))
        needed.insert_range(findTensors(tensor->body));
    std::vector<Tensor *> order;
    llvm::copy_if(all, std::back_inserter(order), [&](Tensor *t) { return needed.contains(t); });
    return order;
  }

  /// Whether `term` has a derivative by some input.
  bool isActive(Term term) {
    if (term->isRead())
      return active.contains(term->tensor);
    if (auto found = activity.find(term); found != activity.end())
      return found->second;
    bool any = llvm::any_of(llvm::seq<unsigned>(term->operands.size()),
                            [&](unsigned place) { return isActive(term, place); });
    return activity[term] = any;
  }

  bool isActive(Term term, unsigned operand) {
    return isDifferentiable(term, operand) && isActive(term->operands[operand]);
  }

  void deliver(Term read, ArrayRef<Term> points, const Adjoint &adjoint) {
    if (std::optional<Adjoint> part = transposeRead(algebra, read, points, adjoint))
      pending[read->tensor].push_back(std::move(*part));
  }

  void respond(Tensor *statistic) {
    for (const Response &response : responses.lookup(statistic)) {
      if (!totals.contains(response.scaled))
        continue;
      Adjoint adjoint = totals.at(response.scaled);
      adjoint.value = multiply(algebra, adjoint.value, algebra.read(response.scaled));
      adjoint.value = multiply(algebra, adjoint.value, response.rate);
      deliver(algebra.read(statistic, response.element), response.scaled->indices, adjoint);
    }
  }

  /// Names what has grown long, which keeps a long kernel's gradient as long as it is.
  void shorten(Adjoint &adjoint, uint64_t longest) {
    constexpr uint64_t longestCondition = 48;
    if (Term condition = algebra.all(adjoint.conditions); condition->size > longestCondition)
      adjoint.conditions = {algebra.bind(statement->name + "_counts", condition, scope)};
    if (adjoint.value->size <= longest)
      return;
    Product scale(adjoint.value);
    bool isShort = llvm::count_if(scale.factors(), [](Term f) { return f->isUniform(); }) < 4;
    Product rest = scale.take([&](Term f) { return !isShort || !f->isUniform() || f->size > 4; });
    scale.multiply(algebra.bind("grad_" + statement->name, rest.build(algebra), scope));
    adjoint.value = scale.build(algebra);
  }

  void reverseStatement(Tensor *tensor) {
    constexpr uint64_t longestInlined = 48, longestBroadcast = 10;
    statement = tensor;
    scope = tensor->indices;
    Adjoint adjoint = addAdjoints(algebra, pending.at(tensor));
    root = stripRounding(tensor->body);
    Terms factors = findContracted(root, scope);
    if (factors.empty())
      shorten(adjoint, root->isReduce() ? longestBroadcast : longestInlined);
    totals[tensor] = adjoint;
    auto deliverHere = [&](Term read, const Adjoint &part) { deliver(read, scope, part); };
    if (!root->isReduce())
      return propagate(root, adjoint, deliverHere);

    scope.append(root->indices);
    Terms filter = splitConjunction(root->operands[1]);
    if (factors.empty()) {
      shareAmongTerms(adjoint);
      adjoint.conditions.append(filter);
      return propagate(root->operands[0], adjoint, deliverHere);
    }
    shorten(adjoint, UINT64_MAX);
    shareAmongTerms(adjoint);
    adjoint.conditions.append(filter);
    Terms wanted = llvm::filter_to_vector<4>(factors, [&](Term f) { return isActive(f); });
    GradientOperand operand(algebra, *tensor, adjoint.value, factors, wanted);
    adjoint.value = operand.getValue();
    propagate(root->operands[0], adjoint, [&](Term read, const Adjoint &part) {
      deliver(read, scope, operand.complete(read, part));
    });
  }

  /// Another reduction over the statement's terms.
  Term reduceAlike(StringRef role, Reduction kind, Term term, Term condition = nullptr) {
    Term filter = root->operands[1];
    Term reduce = algebra.reduce(kind, root->indices, term,
                                 condition ? algebra.all({filter, condition}) : filter,
                                 takesRank(kind) ? root->operands[2] : nullptr);
    return algebra.bind(statement->name + "_" + role, reduce, scope);
  }

  /// Turns the adjoint of a reduction into that of its term.
  void shareAmongTerms(Adjoint &adjoint) {
    Term term = root->operands[0], result = algebra.read(statement), one = algebra.integer(1);
    Term &value = adjoint.value;
    switch (root->reduction) {
    case Reduction::Mean:
      if (!root->operands[1]->isLiteral(1))
        value = divide(algebra, value, reduceAlike("count", Reduction::Sum, one));
      else
        for (Term index : root->indices)
          value = divide(algebra, value, index->extent);
      return;
    case Reduction::LogSumExp:
      value = multiply(algebra, value, algebra.apply(Exp, algebra.apply(Sub, {term, result})));
      return;
    case Reduction::Max:
    case Reduction::Min: {
      Term isBest = adjoint.conditions.emplace_back(algebra.apply(Eq, {term, result}));
      value = divide(algebra, value, reduceAlike("ties", Reduction::Sum, one, isBest));
      return;
    }
    case Reduction::Top:
      adjoint.conditions.push_back(
          algebra.apply(Eq, {reduceAlike("at", Reduction::ArgTop, term), root->indices[0]}));
      return;
    case Reduction::Prod:
      value = multiply(algebra, value, conjugate(algebra, multiplyOthers(term)));
      return;
    default:
      return;
    }
  }

  /// The product of the terms but `term`. The case of two zeros is for the second derivative.
  Term multiplyOthers(Term term) {
    Term isZero = algebra.apply(Eq, {term, zero}), one = algebra.integer(1);
    Term zeros = reduceAlike("zeros", Reduction::Sum, one, isZero);
    Term rest = reduceAlike("nonzero", Reduction::Prod, term, algebra.negation(isZero));
    Term otherZero = algebra.apply(Sub, {reduceAlike("zero", Reduction::Sum, term, isZero), term});
    Term atZero = algebra.where(algebra.apply(Eq, {zeros, one}), rest,
                                algebra.where(algebra.apply(Eq, {zeros, algebra.integer(2)}),
                                              algebra.apply(Mul, {rest, otherZero}), zero));
    return algebra.where(isZero, atZero, algebra.apply(Div, {algebra.read(statement), term}));
  }

  /// The statement's own tensor where that can stand for `term`, which then needn't be computed
  /// again.
  Term findResult(Term term) {
    if (term != root)
      return term;
    if (term != statement->body) {
      const TypeName *type = statement->body->type;
      bool isCoarse = type && type->known && bytesOf(*type->known) < 2;
      if (isCoarse || !llvm::is_contained({Div, Relu, Tanh, Sigmoid}, term->function))
        return term;
    }
    return algebra.read(statement);
  }

  /// Takes the adjoint of an elementwise term back to its reads.
  void propagate(Term top, const Adjoint &adjoint,
                 function_ref<void(Term, const Adjoint &)> arrive) {
    auto isLater = [](Term a, Term b) { return a->id > b->id; };
    std::map<Term, SmallVector<Adjoint, 1>, decltype(isLater)> waiting;
    waiting[top].push_back(adjoint);
    while (!waiting.empty()) {
      auto entry = waiting.extract(waiting.begin());
      Term term = entry.key();
      if (term->isRead()) {
        if (!responses.contains(term->tensor))
          arrive(term, addAdjoints(algebra, entry.mapped()));
        continue;
      }
      Adjoint total = addAdjoints(algebra, entry.mapped());
      for (auto [place, operand] : llvm::enumerate(term->operands)) {
        if (!isActive(term, place))
          continue;
        Adjoint &part = waiting[operand].emplace_back(total);
        if (!term->is(Where))
          part.value = pullBack(algebra, term, findResult(term), place, total.value);
        else if (place == 1)
          part.conditions.append(splitConjunction(term->operands[0]));
        else
          part.conditions.push_back(algebra.negation(term->operands[0]));
      }
    }
  }

  Algebra &algebra;
  Term zero;
  DenseSet<Tensor *> active;
  DenseMap<Term, bool> activity;
  /// The tensors whose gradients don't come from their reads.
  DenseMap<Tensor *, SmallVector<Response>> responses;
  DenseMap<Tensor *, SmallVector<Adjoint, 1>> pending;
  DenseMap<Tensor *, Adjoint> totals;

  // The statement being reversed.
  Tensor *statement = nullptr;
  Term root = nullptr;
  Terms scope;
};

} // namespace

Terms differentiate(Algebra &algebra, ArrayRef<Tensor *> order, ArrayRef<Seed> seeds,
                    ArrayRef<Tensor *> inputs) {
  return Reverser(algebra).run(order, seeds, inputs);
}

} // namespace mlir::isaac::gradient
