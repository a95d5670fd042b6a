#include "Transforms/Gradient/Adjoint.h"

#include "Transforms/Gradient/Preimage.h"
#include "Transforms/Gradient/Product.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::isaac::gradient {

Adjoint addAdjoints(Algebra &algebra, ArrayRef<Adjoint> parts) {
  Terms common = llvm::filter_to_vector<4>(parts.front().conditions, [&](Term condition) {
    return llvm::all_of(
        parts, [&](const Adjoint &part) { return llvm::is_contained(part.conditions, condition); });
  });
  llvm::MapVector<Term, Terms> groups;
  for (const Adjoint &part : parts) {
    Terms own = llvm::filter_to_vector<4>(
        part.conditions, [&](Term condition) { return !llvm::is_contained(common, condition); });
    groups[algebra.all(own)].push_back(part.value);
  }
  if (groups.size() == 2 && groups.front().first == algebra.negation(groups.back().first))
    return {common, algebra.where(groups.front().first, addFactored(algebra, groups.front().second),
                                  addFactored(algebra, groups.back().second))};

  Terms values;
  for (auto &[condition, group] : groups)
    values.push_back(algebra.where(condition, addFactored(algebra, group), algebra.integer(0)));
  // Reads of several parts of a tensor tend to cover it, so their union would be a useless filter.
  llvm::SetVector<Term> chosen;
  for (const Adjoint &part : parts)
    chosen.insert(algebra.all(llvm::filter_to_vector<4>(part.conditions, [&](Term condition) {
      return !llvm::is_contained(common, condition) && !llvm::is_contained(part.reach, condition);
    })));
  if (!chosen.contains(algebra.truth(true)))
    common.push_back(combineInPairs(
        chosen.takeVector(), [&](Term a, Term b) { return algebra.apply(Function::Or, {a, b}); }));
  return {common, addFactored(algebra, values)};
}

/// Whether `product` is 0 outside `range` anyway, since it reads a tensor there.
static bool vanishesOutside(Algebra &algebra, const Product &product, Preimage::Range range) {
  // Any other factor could be infinite at a point that the kernel never had.
  if (!llvm::all_of(product.above, [](Term f) { return f->isUniform() || isLoad(f); }) ||
      !llvm::all_of(product.below, [](Term f) { return f->isUniform(); }))
    return false;
  for (Term factor : llvm::make_filter_range(product.above, isLoad)) {
    while (!factor->isRead())
      factor = factor->operands[0];
    for (auto [subscript, index] : llvm::zip(factor->operands, factor->tensor->indices))
      if (subscript == range.value && algebra.isSameExtent(index->extent, range.extent))
        return true;
  }
  return false;
}

/// Whether `term` is a value less its own mean over `summed`, which sums to 0.
static bool isDeviation(Algebra &algebra, Term term, ArrayRef<Term> summed) {
  if (term->is(Function::Conj))
    term = term->operands[0];
  if (!term->is(Function::Sub))
    return false;
  Term centre = term->operands[1];
  if (!centre->isRead() || !centre->isSafe || centre->usesAny(summed) || !centre->tensor->body ||
      !centre->tensor->body->is(Reduction::Mean))
    return false;
  Term mean = algebra.expand(centre);
  return mean->operands[1]->isLiteral(1) &&
         llvm::equal(mean->indices, summed,
                     [](Term a, Term b) { return a->extent == b->extent; }) &&
         algebra.substitute(mean->operands[0], mean->indices, summed) == term->operands[0];
}

std::optional<Adjoint> transposeRead(Algebra &algebra, Term read, ArrayRef<Term> scope,
                                     const Adjoint &adjoint) {
  Tensor *tensor = read->tensor;
  Preimage from = findPreimage(algebra, scope, adjoint.conditions, read->operands, tensor->indices);
  Term value = algebra.substitute(adjoint.value, from.values);
  Product outside(value);

  Terms conditions;
  for (Preimage::Range range : from.ranges)
    if (!range.value->usesAny(from.summed) || !vanishesOutside(algebra, outside, range))
      conditions.append(algebra.inRange(range.value, range.extent));
  Terms reach = conditions;
  conditions.append(from.conditions);
  llvm::append_range(reach, ArrayRef(from.conditions).drop_front(from.givenConditions));
  if (from.summed.empty())
    return Adjoint{conditions, value, reach};

  auto varies = [&](Term term) { return term->usesAny(from.summed); };
  Term filter = algebra.all(llvm::filter_to_vector<4>(conditions, varies));
  llvm::erase_if(conditions, varies);
  // A filter may leave no term, and then a factor that isn't finite mustn't count.
  Product inside = outside.take([&](Term factor) {
    return varies(factor) || (!filter->isLiteral() && !factor->isUniform());
  });
  Term term = inside.build(algebra);
  if (filter->isLiteral() && isDeviation(algebra, term, from.summed))
    return std::nullopt;

  Terms summed;
  for (Term index : from.summed)
    if (term->uses(index) || filter->uses(index))
      summed.push_back(index);
    else
      outside.multiply(index->extent);
  Product result;
  if (!summed.empty())
    result.multiply(algebra.bind("grad_" + tensor->name,
                                 algebra.reduce(Reduction::Sum, summed, term, filter),
                                 tensor->indices));
  result.multiply(outside);
  return Adjoint{conditions, result.build(algebra), reach};
}

} // namespace mlir::isaac::gradient
