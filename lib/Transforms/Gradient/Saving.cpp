#include "Transforms/Gradient/Saving.h"

#include "Transforms/Gradient/Product.h"

#include <cmath>

namespace mlir::isaac::gradient {
namespace {

using enum Function;

/// The tensor cores do about this many multiply-adds while a byte is written and read back.
constexpr double termsPerByte = 256;
/// A shallower reduction is no more work than an elementwise formula.
constexpr double leastDepth = 8;

class Chooser {
public:
  Chooser(const Listing &forward, const DenseSet<Tensor *> &candidates, const SymbolValues &symbols)
      : candidates(candidates), symbols(symbols) {
    for (const Parameter &parameter : forward.parameters) {
      if (parameter.tensor)
        largest = std::max(largest, countPoints(parameter.tensor->indices));
      if (parameter.role == ParameterRole::Output)
        outputs.insert(parameter.tensor);
    }
  }

  llvm::SetVector<Tensor *> run(ArrayRef<Tensor *> order, ArrayRef<Tensor *> gradients) {
    for (Tensor *tensor : order)
      noteUses(tensor);
    for (Tensor *gradient : gradients)
      compute(gradient);
    llvm::SetVector<Tensor *> saved;
    for (Tensor *tensor : llvm::reverse(order)) {
      if (!needed.contains(tensor) || !isOptional(tensor))
        continue;
      if (outputs.contains(tensor) || isWorthSaving(tensor))
        saved.insert(tensor);
      else
        compute(tensor);
    }
    return saved;
  }

private:
  bool isOptional(Tensor *tensor) const {
    return candidates.contains(tensor) || outputs.contains(tensor);
  }

  void noteUses(Tensor *tensor) {
    for (Term factor : findContracted(stripRounding(tensor->body), tensor->indices))
      if (factor->isRead())
        operands.insert(factor->tensor);
    visit(tensor->body, [&](Term term) {
      if (term->kind == Node::Kind::Apply && isComparison(term->function))
        for (Term side : term->operands)
          if (side->isRead())
            compared.insert(side->tensor);
    });
  }

  void compute(Tensor *first) {
    for (SmallVector<Tensor *> pending{first}; !pending.empty();)
      for (Tensor *source : findTensors(pending.pop_back_val()->body))
        if (needed.insert(source).second && source->body && !isOptional(source))
          pending.push_back(source);
  }

  /// Only sizes are compared, so the rarer operators may give their largest operand.
  double estimate(Term extent) const {
    if (extent->kind == Node::Kind::Symbol)
      return static_cast<double>(symbols.at(extent->name.str()));
    if (extent->operands.empty())
      return extent->real;
    double a = estimate(extent->operands.front()), b = estimate(extent->operands.back());
    switch (extent->function) {
    case Add:
      return a + b;
    case Sub:
      return a - b;
    case Neg:
      return -a;
    case Mul:
      return a * b;
    case FloorDiv:
      return std::floor(a / b);
    case Pow:
      return std::pow(a, b);
    case Shl:
    case Shr:
      return a * std::exp2(extent->is(Shl) ? b : -b);
    case Min:
      return std::min(a, b);
    default:
      return std::max(a, b);
    }
  }

  double countPoints(ArrayRef<Term> indices) const {
    double count = 1;
    for (Term index : indices)
      count *= estimate(index->extent);
    return count;
  }

  static double countBytesEach(Tensor *tensor) {
    return tensor->type ? static_cast<double>(bytesOf(*tensor->type->known)) : 4;
  }

  double countBytes(Tensor *tensor) const {
    return countPoints(tensor->indices) * countBytesEach(tensor);
  }

  bool isCostly(Tensor *reduction) const {
    Term root = stripRounding(reduction->body);
    // Terms that are computed again may round otherwise, and then none would equal the best.
    bool isOneTerm =
        root->is(Reduction::Max) || root->is(Reduction::Min) || root->is(Reduction::Top);
    if (isOneTerm && compared.contains(reduction))
      return false;
    double depth = countPoints(root->indices);
    if (depth >= termsPerByte * countBytesEach(reduction))
      return true;
    if (depth < leastDepth || countPoints(reduction->indices) > largest)
      return false;
    // A shallow product of what is at hand is quickly done again, inside the loop that needs it.
    Terms factors = findContracted(root, reduction->indices);
    return factors.empty() || depth > termsPerByte || llvm::any_of(factors, [](Term factor) {
             return factor->isRead() && factor->tensor->body;
           });
  }

  bool isWorthSaving(Tensor *tensor) const {
    if (stripRounding(tensor->body)->isReduce())
      return isCostly(tensor);
    // It takes the place of a costly reduction, or else it is in memory anyway, as an operand.
    constexpr size_t mostSearched = 32;
    llvm::SetVector<Tensor *> sources = findTensors(tensor->body);
    bool isOperand = operands.contains(tensor);
    for (size_t i = 0; i < std::min(sources.size(), mostSearched); ++i) {
      Tensor *source = sources[i];
      if (!source->body || (needed.contains(source) && !isOperand))
        continue;
      if (!stripRounding(source->body)->isReduce())
        sources.insert_range(findTensors(source->body));
      else if (isCostly(source) && countBytes(tensor) <= countBytes(source))
        return true;
    }
    return false;
  }

  const DenseSet<Tensor *> &candidates;
  const SymbolValues &symbols;
  /// The elements of the largest argument or result.
  double largest = 0;
  DenseSet<Tensor *> outputs, needed, operands, compared;
};

} // namespace

llvm::SetVector<Tensor *> chooseSaved(const Listing &forward, ArrayRef<Tensor *> order,
                                      ArrayRef<Tensor *> gradients,
                                      const DenseSet<Tensor *> &candidates,
                                      const SymbolValues &symbols) {
  return Chooser(forward, candidates, symbols).run(order, gradients);
}

} // namespace mlir::isaac::gradient
