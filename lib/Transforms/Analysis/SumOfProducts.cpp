#include "Transforms/Analysis/SumOfProducts.h"

#include "Transforms/Analysis/Conditions.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {
namespace {

constexpr unsigned maxFactors = 12, maxGroups = 8;

/// Factors that stay together. With none it stands for a condition.
struct Group {
  FactorSet factors = 0;
  SourceSet indices = 0;
};

using Sides = std::array<Group, 2>;

/// The bf16 products that exact sides would take, and then the elements to fetch or compute. The
/// source's own grouping wins ties.
std::tuple<int, double, int> getCost(const Factors &factors, const Sides &sides) {
  std::tuple cost(1, 0.0, 0);
  for (const Group &side : sides) {
    std::get<0>(cost) *= (std::min(factors.getMagnitude(side.factors).bits, 24) + 7) / 8;
    std::get<1>(cost) +=
        factors.countPoints(side.indices) * (std::popcount(side.factors) > 1 ? 2 : 1);
    std::get<2>(cost) += !factors.getWritten(side.factors);
  }
  return cost;
}

std::optional<Sides> divideGroups(const SumOfProducts &sum, ArrayRef<FactorSet> sets,
                                  bool mayBeVector) {
  const Factors &factors = sum.factors;
  auto groups =
      llvm::map_to_vector(sets, [&](FactorSet set) { return Group{set, factors.getIndices(set)}; });
  // Where two factors make a matrix, a condition on their common indices may add a batch of those.
  if (groups.size() == 2 && (groups[0].indices & ~groups[1].indices) &&
      (groups[1].indices & ~groups[0].indices))
    for (Value condition : sum.conditions)
      if (SourceSet used = factors.getIndices(condition);
          !(used & (groups[0].indices ^ groups[1].indices)))
        groups[0].indices |= used, groups[1].indices |= used;
  for (Value condition : sum.conditions)
    if (SourceSet used = factors.getIndices(condition);
        llvm::all_of(groups, [&](const Group &group) {
          return group.factors == 0 ? used != group.indices : (used & ~group.indices) != 0;
        }))
      groups.push_back({0, used});
  if (groups.size() > maxGroups)
    return std::nullopt;
  bool hasWeight = !factors.reduce.getOps<WeightOp>().empty();
  std::optional<Sides> best;
  for (unsigned choice : llvm::seq(1U << groups.size())) {
    Sides sides;
    for (auto [number, group] : llvm::enumerate(groups)) {
      sides[choice >> number & 1].factors |= group.factors;
      sides[choice >> number & 1].indices |= group.indices;
    }
    SourceSet left = sides[0].indices, right = sides[1].indices;
    bool isMatrix = llvm::countr_zero(left & ~right) < llvm::countr_zero(right & ~left) &&
                    ((right & ~left) || (mayBeVector && sides[1].factors)) &&
                    (left & right & factors.summed) == factors.summed;
    // A weight has its value only in its own loop, so no product of it can be checked apart.
    if (hasWeight && llvm::any_of(sides, [&](const Group &side) {
          return side.factors && !factors.getWritten(side.factors);
        }))
      continue;
    if (isMatrix && (!best || getCost(factors, sides) < getCost(factors, *best)))
      best = sides;
  }
  // An index that only conditions have makes a batch, whose two sides are then both masked.
  if (best) {
    SourceSet left = factors.getIndices((*best)[0].factors),
              right = factors.getIndices((*best)[1].factors);
    SourceSet foreign = ((*best)[0].indices | (*best)[1].indices) & ~(left | right);
    if ((left & ~right) && (right & ~left))
      for (Group &side : *best)
        side.indices |= foreign;
    if (SourceSet own = (*best)[0].indices, other = (*best)[1].indices;
        llvm::countr_zero(other & ~own) < llvm::countr_zero(own & ~other))
      std::swap((*best)[0], (*best)[1]);
  }
  return best;
}

/// Every product of a reduction must have sides with the same indices.
LogicalResult addProduct(SumOfProducts &sum, ArrayRef<FactorSet> groups, bool negated,
                         bool mayBeVector) {
  std::optional<Sides> sides = divideGroups(sum, groups, mayBeVector);
  if (!sides)
    return failure();
  std::array indices{(*sides)[0].indices, (*sides)[1].indices};
  if (sum.indices[0] && sum.indices != indices)
    return failure();
  sum.indices = indices;
  sum.sums.back().push_back({{(*sides)[0].factors, (*sides)[1].factors}, negated});
  return success();
}

LogicalResult addTerm(SumOfProducts &sum, Value term, bool isAlone,
                      const SumOfProducts::Options &options) {
  Factors &factors = sum.factors;
  auto [all, filters] = factors.add(term, isAlone ? maxFactors : 1);
  SetVector<Value, SmallVector<Value>> conditions;
  for (Value filter : filters)
    conditions.insert_range(getConjuncts(filter));
  if (!sum.sums.empty() && !llvm::equal(conditions, sum.conditions))
    return failure();
  sum.conditions = conditions.takeVector();
  sum.sums.emplace_back();
  if (isAlone) {
    sum.scales = factors.without(all, factors.summed);
    if (options.hasBlocks)
      sum.blockScales = factors.without(all & ~sum.scales, std::bit_floor(factors.summed));
    sum.varying = all &= ~(sum.scales | sum.blockScales);
  }

  // The products of a complex term share their operands, so those stay as they are.
  Value whole = llvm::has_single_bit(all) ? factors.getWritten(all) : nullptr;
  SmallVector<SignedProduct> products = whole ? getProducts(whole) : SmallVector<SignedProduct>();
  if (factors.size() + 2 * products.size() + 2 >= 8 * sizeof(FactorSet))
    return failure();
  if (products.empty())
    return addProduct(sum, factors.groupByIndices(all), /*negated=*/false, options.mayBeVector);
  return success(llvm::all_of(products, [&](const SignedProduct &product) {
    return succeeded(addProduct(sum, factors.addOperands(product.op->getResult(0)), product.negated,
                                options.mayBeVector));
  }));
}

} // namespace

std::optional<SumOfProducts> SumOfProducts::match(ReduceOp reduce, const Options &options) {
  if (reduce.getGuard() || hasProduct(reduce) ||
      getEnclosingIndices(reduce).size() + reduce.getIndices().size() >= Dependences::maxSources ||
      llvm::any_of(reduce.getCombiners(), [](Combiner kind) { return kind != Combiner::Sum; }))
    return std::nullopt;
  SumOfProducts sum{Factors(reduce)};
  ValueRange terms =
      options.terms.empty() ? ValueRange(reduce.getTerms()) : ValueRange(options.terms);
  for (Value term : terms)
    if (failed(addTerm(sum, term, terms.size() == 1, options)))
      return std::nullopt;
  if (sum.factors.getIndices(sum.blockScales) & ~(sum.indices[0] | sum.indices[1]))
    return std::nullopt;
  for (auto [masks, indices] : llvm::zip(sum.masks, sum.indices))
    masks = llvm::filter_to_vector(sum.conditions, [&](Value condition) {
      return !(sum.factors.getIndices(condition) & ~indices);
    });
  return sum;
}

} // namespace mlir::isaac
