#include "Transforms/Gradient/Homogeneity.h"

#include "Transforms/Gradient/Product.h"

#include <cmath>
#include <numbers>
#include <set>

namespace mlir::isaac::gradient {
namespace {

using enum Function;

/// What becomes of a value `v` when each element of the statistic is moved by a `d` of its own.
struct Law {
  enum Kind : uint8_t {
    Fixed,
    Shifted, ///< `v + rate * d[element]`
    Scaled,  ///< `v * exp(rate * d[element])`
    Unknown
  };

  Kind kind = Fixed;
  Product rate;
  Terms element;
  /// Whether a sum lies between the statistic and the value.
  bool isSummed = false;

  bool isFixedOr(Kind other) const { return kind == Fixed || kind == other; }

  bool differsOnlyInCoefficient(const Law &other) const {
    return kind == other.kind && element == other.element && rate.above == other.rate.above &&
           rate.below == other.rate.below;
  }

  Law times(double factor, Kind newKind) const {
    Law result = *this;
    result.rate.coefficient *= factor;
    result.kind = kind == Fixed ? Fixed : newKind;
    return result;
  }
};

bool isClose(double a, double b) { return std::abs(a - b) <= 1e-14 * std::abs(a); }

/// Adds the rates of two laws of the `kind`, the second with a `sign`.
Law addRates(Law::Kind kind, const Law &a, Law b, double sign) {
  if (!a.isFixedOr(kind) || !b.isFixedOr(kind))
    return {Law::Unknown};
  b = b.times(sign, kind);
  if (a.kind == Law::Fixed || b.kind == Law::Fixed)
    return a.kind == Law::Fixed ? b : a;
  if (!a.differsOnlyInCoefficient(b))
    return {Law::Unknown};
  if (isClose(a.rate.coefficient, -b.rate.coefficient))
    return {};
  b.rate.coefficient += a.rate.coefficient;
  b.isSummed |= a.isSummed;
  return b;
}

} // namespace

/// Follows one statistic's move up to the results, or to the tensors that it is told to stop at.
class Homogeneity::Trial {
public:
  Trial(Homogeneity &graph, Tensor *statistic, Law::Kind move)
      : graph(graph), algebra(graph.algebra), statistic(statistic), move(move) {}

  std::optional<SmallVector<Response>> run() {
    constexpr unsigned mostAttempts = 4;
    for (unsigned attempt = 0; attempt < mostAttempts; ++attempt) {
      Tensor *lost = follow();
      if (!lost)
        return respond();
      for (Tensor *source : findTensors(lost->body)) {
        if (source == statistic)
          return std::nullopt;
        if (laws.contains(source))
          stops.insert(source);
      }
    }
    return std::nullopt;
  }

private:
  /// Returns the first tensor that has no law, if any.
  Tensor *follow() {
    constexpr size_t mostFollowed = 48;
    laws.clear();
    ends.clear();
    known.clear();
    laws[statistic] = {move, {}, statistic->indices};
    const auto &first = graph.readers[statistic];
    for (std::set<size_t> pending(first.begin(), first.end()); !pending.empty();) {
      Tensor *tensor = graph.order[pending.extract(pending.begin()).value()];
      Law law = find(tensor->body);
      if (law.kind == Law::Unknown || laws.size() > mostFollowed)
        return tensor;
      if (law.kind == Law::Fixed)
        continue;
      if (stops.contains(tensor) || graph.results.contains(tensor)) {
        ends.emplace_back(tensor, std::move(law));
        continue;
      }
      laws[tensor] = std::move(law);
      pending.insert(graph.readers[tensor].begin(), graph.readers[tensor].end());
    }
    return nullptr;
  }

  std::optional<SmallVector<Response>> respond() {
    SmallVector<Response> responses;
    for (auto &[tensor, law] : ends) {
      // A scaled statistic's gradient divides by it, which is safe only if the kernel does too.
      bool divides = law.rate.coefficient < 0 && !law.rate.hasFactors();
      if (law.kind != Law::Scaled || !law.isSummed || (move == Law::Scaled && !divides))
        return std::nullopt;
      if (move == Law::Scaled)
        law.rate.multiply(algebra.read(statistic, law.element), /*divides=*/true);
      responses.push_back({tensor, law.element, law.rate.build(algebra)});
    }
    return responses;
  }

  Law find(Term term) {
    if (!term->readsTensors)
      return {};
    if (auto found = known.find(term); found != known.end())
      return found->second;
    auto operands = llvm::map_to_vector<3>(term->operands, [&](Term part) { return find(part); });
    Law law{Law::Unknown};
    if (llvm::all_of(operands, [](const Law &operand) { return operand.kind == Law::Fixed; }))
      law = term->isRead() ? findOfRead(term) : Law();
    else if (term->kind == Node::Kind::Cast && term->domain == Domain::Float)
      law = operands[0];
    else if (term->kind == Node::Kind::Apply)
      law = findOfApply(term, operands);
    else if (term->isReduce() && operands[1].kind == Law::Fixed && operands[2].kind == Law::Fixed)
      law = findOfReduce(term, operands[0]);
    if (law.kind != Law::Fixed && term->complexWhen != 0)
      law = {Law::Unknown};
    return known[term] = law;
  }

  Law findOfRead(Term read) {
    Law law = laws.lookup(read->tensor);
    // The zeros around a tensor aren't shifted.
    if (law.kind == Law::Shifted && !read->isSafe)
      return {Law::Unknown};
    for (Term &part : llvm::concat<Term>(law.element, law.rate.above, law.rate.below))
      part = algebra.substitute(part, read->tensor->indices, read->operands);
    return law;
  }

  /// The law of a value that is one of two.
  static Law join(ArrayRef<Term> terms, ArrayRef<Law> both) {
    for (unsigned side : {0, 1}) {
      Term other = terms[1 - side];
      if (both[side].kind == Law::Scaled ? other->isLiteral(0)
                                         : other->isLiteral() && std::isinf(other->real))
        return both[side];
    }
    bool isSame = both[0].differsOnlyInCoefficient(both[1]) &&
                  isClose(both[0].rate.coefficient, both[1].rate.coefficient);
    return isSame ? both[0] : Law{Law::Unknown};
  }

  static Law findOfApply(Term term, ArrayRef<Law> operands) {
    const Law &a = operands.front(), &b = operands.back();
    auto convert = [&](Law::Kind from, double factor, Law::Kind to) {
      return a.kind == from ? a.times(factor, to) : Law{Law::Unknown};
    };
    switch (term->function) {
    case Add:
    case Sub:
      if (a.kind == Law::Scaled || b.kind == Law::Scaled)
        return join(term->operands, operands);
      return addRates(Law::Shifted, a, b, term->is(Add) ? 1 : -1);
    case Mul:
    case Div:
      for (unsigned side = 0; side < (term->is(Mul) ? 2U : 1U); ++side) {
        if (operands[side].kind != Law::Shifted || operands[1 - side].kind != Law::Fixed)
          continue;
        Law law = operands[side];
        law.rate.multiply(term->operands[1 - side], term->is(Div));
        return law;
      }
      return addRates(Law::Scaled, a, b, term->is(Mul) ? 1 : -1);
    case Neg:
      return a.kind == Law::Shifted ? a.times(-1, a.kind) : a;
    case Tf32:
      return a;
    case Exp:
    case Exp2:
      return convert(Law::Shifted, term->is(Exp) ? 1 : std::numbers::ln2, Law::Scaled);
    case Log:
    case Log2:
      return convert(Law::Scaled, term->is(Log) ? 1 : std::numbers::log2e, Law::Shifted);
    case Max:
    case Min:
      return join(term->operands, operands);
    case Where:
      if (a.kind == Law::Fixed)
        return join(ArrayRef(term->operands).drop_front(), operands.drop_front());
      [[fallthrough]];
    default:
      return {Law::Unknown};
    }
  }

  static Law findOfReduce(Term reduce, Law law) {
    Terms parts = law.rate.factors();
    parts.append(law.element);
    bool isSum = reduce->is(Reduction::Sum) || reduce->is(Reduction::Mean);
    bool isLevel = reduce->is(Reduction::Max) || reduce->is(Reduction::Min) ||
                   reduce->is(Reduction::LogSumExp);
    if (llvm::any_of(parts, [&](Term part) { return part->usesAny(reduce->indices); }) ||
        !(law.kind == Law::Scaled ? isSum : isLevel))
      return {Law::Unknown};
    law.isSummed |= isSum;
    return law;
  }

  Homogeneity &graph;
  Algebra &algebra;
  Tensor *statistic;
  Law::Kind move;
  DenseSet<Tensor *> stops;
  DenseMap<Tensor *, Law> laws;
  DenseMap<Term, Law> known;
  SmallVector<std::pair<Tensor *, Law>, 1> ends;
};

Homogeneity::Homogeneity(Algebra &algebra, ArrayRef<Tensor *> order,
                         const DenseSet<Tensor *> &results)
    : algebra(algebra), order(order), results(results) {
  for (auto [place, tensor] : llvm::enumerate(order))
    for (Tensor *source : findTensors(tensor->body))
      readers[source].push_back(place);
}

std::optional<SmallVector<Response>> Homogeneity::findResponses(Tensor *statistic) {
  if (results.contains(statistic))
    return std::nullopt;
  auto responses = Trial(*this, statistic, Law::Shifted).run();
  if (!responses && stripRounding(statistic->body)->is(Reduction::Sum))
    responses = Trial(*this, statistic, Law::Scaled).run();
  return responses;
}

} // namespace mlir::isaac::gradient
