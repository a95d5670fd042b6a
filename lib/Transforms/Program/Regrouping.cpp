#include "Transforms/Program/Regrouping.h"

#include "Transforms/Program/Repair.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

/// A sum has fewer terms than 2 to this power.
constexpr int countBits = 40;

Value cloneOutside(FoldingBuilder &builder, Value value) {
  Cloner cloner(builder);
  cloner.keepsInBounds = true;
  return cloner.clone(value);
}

Value reduceApart(FoldingBuilder &builder, ReduceOp reduce, Combiner combiner, ValueRange values,
                  function_ref<Value(ValueRange)> buildTerm) {
  auto getUsed = [&](ValueRange indices) {
    return llvm::filter_to_vector(llvm::to_vector(indices),
                                  [&](Value index) { return Dependences(index).get(values) != 0; });
  };
  SmallVector<Value> outer = getUsed(getEnclosingIndices(reduce)),
                     inner = getUsed(reduce.getIndices());
  if (inner.empty())
    return buildTerm(
        llvm::map_to_vector(values, [&](Value value) { return cloneOutside(builder, value); }));
  MapOp map = buildMap(builder, llvm::map_to_vector(outer, getIndexExtent), [&](ValueRange places) {
    Cloner cloner(builder, outer, places);
    cloner.keepsInBounds = true;
    auto buildTerms = [&](ValueRange steps) {
      cloner.mapping.map(inner, steps);
      return SmallVector{buildTerm(cloner.clone(values))};
    };
    return SmallVector<Value>(buildReduce(builder, combiner,
                                          llvm::map_to_vector(inner, getIndexExtent),
                                          reduce.getType(0), buildTerms)
                                  .getResults());
  });
  return readAll(builder, map, outer).front();
}

SmallVector<int64_t> Regrouping::sort(FactorSet set) const {
  SmallVector<int64_t> order = getMembers(set);
  llvm::stable_sort(order,
                    [&](int64_t a, int64_t b) { return factors[a].depth > factors[b].depth; });
  return order;
}

Value Regrouping::apply(Value product, const Factor &factor, function_ref<Value(Value)> copy) {
  if (factor.kind == Factor::Negation)
    return builder.make<arith::NegFOp>(product);
  if (factor.kind == Factor::Over)
    return builder.make<arith::DivFOp>(product, copy(factor.value));
  return type.isInteger() ? builder.make<arith::MulIOp>(product, copy(factor.value))
                          : builder.make<arith::MulFOp>(product, copy(factor.value));
}

Value Regrouping::multiply(FactorSet set, function_ref<Value(Value)> copy) {
  if (Value written = factors.getWritten(set))
    return copy(written);
  // A divisor comes last, so that there is something for it to divide.
  SmallVector<int64_t> order = sort(set);
  std::ranges::stable_partition(
      order, [&](int64_t number) { return factors[number].kind == Factor::Times; });
  Value product = builder.constant(builder.getOneAttr(type));
  FactorSet taken = 0;
  for (int64_t number : order) {
    product = apply(product, factors[number], copy);
    note(taken |= FactorSet(1) << number);
  }
  return product;
}

void Regrouping::note(FactorSet set) {
  if (type.isInteger() || set == all || factors.getWritten(set))
    return;
  Magnitude product = factors.getMagnitude(set);
  needsRepair |= product.mayOverflow(type);
  // Up to that gain, no term is off by as much as the least normal number.
  if (product.mayUnderflow(type) &&
      factors.getMagnitude(all & ~set).most >= Magnitude::of(type).bits) {
    amplifiers |= all & ~set;
    needsRepair = true;
  }
}

void Regrouping::noteSum(FactorSet set) {
  note(set);
  if (type.isInteger() || set == all)
    return;
  FactorSet shrinking = factors.filter(all & ~set, [](const Factor &factor) {
    APFloat scale(0.0);
    return factor.kind != Factor::Negation &&
           !(matchPattern(factor.value, m_ConstantFloat(&scale)) &&
             (factor.kind == Factor::Times ? std::abs(scale.convertToDouble()) >= 1
                                           : std::abs(scale.convertToDouble()) <= 1));
  });
  Magnitude sum = factors.getMagnitude(set);
  sum.most += countBits;
  // An infinite factor no longer meets the sign of each term.
  needsRepair |= !factors.getMagnitude(all & ~set).isFinite || (shrinking && sum.mayOverflow(type));
}

Value Regrouping::exposeUnderflow(Value result) {
  Value one = builder.number(type, 1), gain = one;
  for (int64_t number : getMembers(amplifiers)) {
    const Factor &factor = factors[number];
    if (factor.kind == Factor::Negation || factor.magnitude.most < 0)
      continue;
    Value largest =
        reduceApart(builder, factors.reduce, Combiner::Max, factor.value, [&](ValueRange value) {
          Value size = builder.make<math::AbsFOp>(value[0]);
          return factor.kind == Factor::Over ? builder.make<arith::DivFOp>(one, size) : size;
        });
    gain = builder.make<arith::MulFOp>(gain, builder.make<arith::MaxNumFOp>(largest, one));
  }
  Magnitude limits = Magnitude::of(type);
  // Beside a larger result, what the terms have lost is below its rounding.
  Value noticeable = builder.make<arith::MulFOp>(
      gain, builder.number(type, std::ldexp(1.0, limits.least + limits.bits + countBits / 2)));
  Value isSuspect = builder.conjoin(
      builder.make<arith::CmpFOp>(arith::CmpFPredicate::OGT, gain,
                                  builder.number(type, std::ldexp(1.0, limits.bits))),
      builder.make<arith::CmpFOp>(arith::CmpFPredicate::OLT, builder.make<math::AbsFOp>(result),
                                  noticeable));
  return builder.select(isSuspect, builder.number(type, NAN), result);
}

void Regrouping::finish(FactorSet scales, function_ref<Value(Value)> prepare) {
  SmallVector<int64_t> order = sort(scales);
  FactorSet taken = all & ~scales;
  for (int64_t number : order)
    note(taken |= FactorSet(1) << number);
  auto scale = [&](Value result) {
    result = prepare ? prepare(result) : result;
    for (int64_t number : order)
      result =
          apply(result, factors[number], [&](Value value) { return cloneOutside(builder, value); });
    return amplifiers ? exposeUnderflow(result) : result;
  };
  if ((needsRepair || meetsZero) && !type.isInteger())
    return repairResults(builder, factors.reduce, scale, /*trustsInfinity=*/!needsRepair);
  builder.setInsertionPointAfter(factors.reduce);
  for (Value result : factors.reduce.getResults()) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Value scaled = scale(result);
    for (OpOperand *use : uses)
      use->set(scaled);
  }
}

} // namespace mlir::isaac
