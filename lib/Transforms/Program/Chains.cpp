#include "Transforms/Program/Chains.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/SumOfProducts.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Program/PlainConditions.h"
#include "Transforms/Program/Products.h"
#include "Transforms/Program/Regrouping.h"
#include "Transforms/Program/Repair.h"

namespace mlir::isaac {
namespace {

/// Every order of so many groups is tried.
constexpr unsigned maxGroups = 9, maxFactors = 16;
/// To write an element and read it again takes about as long as so many multiplications.
constexpr double storeCost = 64;
/// The source's own grouping needs no check for underflow.
constexpr double regroupingCost = 1.05;

bool changeEach(KernelOp kernel, function_ref<bool(FoldingBuilder &, ReduceOp)> change) {
  FoldingBuilder builder(&kernel.getBody()->front());
  bool changed = false;
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
    if (ReduceOp reduce = getReduction(map)) {
      builder.setLoc(reduce.getLoc());
      changed |= change(builder, reduce);
    }
  eraseDeadOps(kernel);
  return changed;
}

class Chain {
public:
  Chain(FoldingBuilder &builder, ReduceOp reduce)
      : builder(builder), factors(reduce), term(factors.add(reduce.getTerms()[0], maxFactors)),
        scales(factors.without(term.factors, factors.summed)),
        regrouping(builder, factors, term.factors) {
    for (FactorSet set : factors.groupByIndices(term.factors & ~scales))
      groups.push_back({set, factors.getIndices(set)});
    for (Value filter : term.filters)
      for (Value condition : getConjuncts(filter))
        groups.push_back({0, factors.getIndices(condition), condition});
  }

  bool run() {
    if (groups.size() < 2 || groups.size() > maxGroups)
      return false;
    unsigned whole = (1U << groups.size()) - 1;
    if ((join(whole).indices & factors.summed) != factors.summed)
      return false;
    findOrder();
    if (getSummedAt(whole) == factors.summed)
      return false;
    builder.setInsertionPoint(factors.reduce);
    Value total = build(whole, IRMapping());
    // A condition becomes a zero, which may meet an infinity.
    regrouping.needsRepair |= !term.filters.empty();
    regrouping.finish(scales, [&](Value) { return total; });
    return true;
  }

private:
  /// Factors with the same indices, or a condition.
  struct Group {
    FactorSet factors = 0;
    SourceSet indices = 0;
    Value condition;
  };
  struct Step {
    double cost = INFINITY;
    /// The groups of one operand.
    unsigned part = 0;
  };

  // These take sets of groups.
  Group join(unsigned set) const {
    Group joined;
    for (int64_t number : getMembers(set))
      joined.factors |= groups[number].factors, joined.indices |= groups[number].indices;
    return joined;
  }
  /// The summed indices that no other group has.
  SourceSet getPrivate(unsigned set) const {
    return join(set).indices & factors.summed & ~join(~set & ((1U << groups.size()) - 1)).indices;
  }
  /// Those of them that neither operand has summed.
  SourceSet getSummedAt(unsigned set) const {
    unsigned part = steps[set].part;
    return getPrivate(set) & ~(part ? getPrivate(part) | getPrivate(set ^ part) : 0);
  }

  void findOrder() {
    steps.resize(1U << groups.size());
    SmallVector<SourceSet> kept(steps.size());
    for (unsigned set = 1; set < steps.size(); ++set) {
      kept[set] = join(set).indices & ~getPrivate(set);
      if (llvm::has_single_bit(set))
        steps[set].cost = 0;
      double weight = factors.getWritten(join(set).factors) ? 1 : regroupingCost;
      for (unsigned part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
        SourceSet used = kept[part] | kept[set ^ part];
        double own = factors.countPoints(used) +
                     (used != kept[set] ? storeCost * factors.countPoints(kept[set]) : 0);
        if (double cost = steps[part].cost + steps[set ^ part].cost + weight * own;
            cost < steps[set].cost)
          steps[set] = {cost, part};
      }
    }
  }

  Value buildProduct(unsigned set, const IRMapping &indices) {
    if (unsigned part = steps[set].part) {
      Value first = build(set ^ part, indices), second = build(part, indices);
      return first.getType().isInteger() ? builder.make<arith::MulIOp>(first, second)
                                         : builder.make<arith::MulFOp>(first, second);
    }
    Cloner cloner(builder);
    cloner.mapping = indices;
    const Group &group = groups[llvm::countr_zero(set)];
    Value product =
        regrouping.multiply(group.factors, [&](Value value) { return cloner.clone(value); });
    return builder.select(cloner.clone(group.condition), product, builder.zero(product.getType()));
  }

  Value build(unsigned set, IRMapping indices) {
    auto summed = llvm::map_to_vector(getMembers(getSummedAt(set)),
                                      [&](int64_t number) { return factors.indices[number]; });
    if (summed.empty()) {
      regrouping.note(join(set).factors);
      return buildProduct(set, indices);
    }
    regrouping.noteSum(join(set).factors);
    auto buildTerms = [&](ValueRange fresh) {
      indices.map(summed, fresh);
      return SmallVector{buildProduct(set, indices)};
    };
    return buildReduce(builder, Combiner::Sum, llvm::map_to_vector(summed, getIndexExtent),
                       factors.reduce.getResultTypes(), buildTerms)
        .getResult(0);
  }

  FoldingBuilder &builder;
  Factors factors;
  Factors::Term term;
  FactorSet scales;
  Regrouping regrouping;
  SmallVector<Group> groups;
  /// The best way to multiply each set of groups.
  SmallVector<Step> steps;
};

/// A condition without which `factor` is zero, or null.
Value buildZeroingCondition(FoldingBuilder &builder, ReduceOp reduce, Value factor) {
  Operation *op = factor.getDefiningOp();
  auto choice = dyn_cast_or_null<arith::SelectOp>(op);
  bool isFlag = isa_and_nonnull<arith::UIToFPOp>(op) && op->getOperand(0).getType().isInteger(1);
  if (!isFlag && !(choice && isZero(choice.getFalseValue())))
    return nullptr;
  return buildPlainCondition(builder, reduce, op->getOperand(0), /*outcome=*/true);
}

bool skipZeros(FoldingBuilder &builder, ReduceOp reduce) {
  if (reduce.getCombiners() != SmallVector{Combiner::Sum} || reduce.getIndices().size() != 1 ||
      !isa<FloatType>(reduce.getType(0)) || !SumOfProducts::match(reduce))
    return false;
  Factors factors(reduce);
  Value term = reduce.getTerms()[0], zero = builder.zero(term.getType());
  Operation *yield = &reduce.getBlock().back();
  FactorSet all = factors.add(term, maxFactors).factors;
  for (int64_t number : getMembers(all)) {
    const Factor &mask = factors[number];
    builder.setInsertionPoint(yield);
    Value kept =
        mask.kind == Factor::Times ? buildZeroingCondition(builder, reduce, mask.value) : nullptr;
    if (!kept || factors.getIndices(kept) == factors.summed ||
        getIndexBounds(builder.analysis, kept, reduce.getIndices()[0]).empty())
      continue;
    Cloner unmasked(builder);
    auto choice = mask.value.getDefiningOp<arith::SelectOp>();
    unmasked.mapping.map(mask.value,
                         choice ? choice.getTrueValue() : builder.number(term.getType(), 1));
    Value filtered = builder.select(kept, unmasked.clone(term), zero);
    repairResults(builder, reduce, [&](Value result) {
      for (int64_t other : getMembers(all)) {
        const Factor &factor = factors[other];
        if (other == number || factor.magnitude.isFinite)
          continue;
        // A factor that has the condition's indices needs only its dropped part looked at.
        SmallVector<Value> values{factor.value};
        if (!(factors.getIndices(kept) & ~factor.indices))
          values.push_back(kept);
        result = builder.make<arith::AddFOp>(
            result, reduceApart(builder, reduce, Combiner::Sum, values, [&](ValueRange copies) {
              Value poison = factor.kind == Factor::Over
                                 ? builder.make<arith::DivFOp>(zero, copies[0])
                                 : builder.make<arith::MulFOp>(copies[0], zero);
              return copies.size() == 1 ? poison : builder.select(copies[1], zero, poison);
            }));
      }
      return result;
    });
    yield->setOperand(0, filtered);
    return true;
  }
  return false;
}

} // namespace

bool orderChains(KernelOp kernel) {
  return changeEach(kernel, [](FoldingBuilder &builder, ReduceOp reduce) {
    return reduce.getCombiners() == SmallVector{Combiner::Sum} && reduce.getIndices().size() > 1 &&
           getEnclosingIndices(reduce).size() + reduce.getIndices().size() <
               Dependences::maxSources &&
           llvm::all_of(
               reduce.getExtents(),
               [&](Value n) { return builder.analysis.getRange(n).min > 0; }) &&
           Chain(builder, reduce).run();
  });
}

bool skipZeroFactors(KernelOp kernel) { return changeEach(kernel, skipZeros); }

bool separateSums(KernelOp kernel) {
  return changeEach(kernel, [](FoldingBuilder &builder, ReduceOp reduce) {
    Value first = reduce.getTerms().front();
    std::optional<SumOfProducts> sum = llvm::all_equal(reduce.getResultTypes())
                                           ? std::nullopt
                                           : SumOfProducts::match(reduce, {.terms = first});
    if (!sum || llvm::is_contained(sum->sums[0][0].sides, 0))
      return false;
    builder.setInsertionPoint(reduce);
    for (auto [result, term] : llvm::zip(reduce.getResults(), reduce.getTerms())) {
      auto buildTerms = [&](ValueRange indices) {
        return SmallVector{Cloner(builder, reduce.getIndices(), indices).clone(term)};
      };
      result.replaceAllUsesWith(
          buildReduce(builder, Combiner::Sum, reduce.getExtents(), result.getType(), buildTerms)
              .getResult(0));
    }
    return true;
  });
}

} // namespace mlir::isaac
