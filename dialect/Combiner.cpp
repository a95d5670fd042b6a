#include "dialect/Combiner.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::isaac {

DenseI32ArrayAttr packCombiners(MLIRContext *context, ArrayRef<Combiner> combiners) {
  return DenseI32ArrayAttr::get(
      context, llvm::map_to_vector(combiners, [](Combiner kind) { return int32_t(kind); }));
}

SmallVector<Combiner> unpackCombiners(DenseI32ArrayAttr kinds) {
  return llvm::map_to_vector(kinds.asArrayRef(), [](int32_t kind) { return Combiner(kind); });
}

unsigned getCombinerWidth(Combiner combiner) {
  using enum Combiner;
  if (combiner == Moments)
    return 4;
  return llvm::is_contained({ArgMax, ArgMin, SumExp, ComplexProd}, combiner) ? 2 : 1;
}

static bool acceptsTerm(Combiner combiner, TypeRange term) {
  Type first = getElementTypeOrSelf(term.front()), last = getElementTypeOrSelf(term.back());
  bool isNumber = first.isF32() || first.isF64() || first.isInteger(32) || first.isInteger(64);
  switch (combiner) {
  case Combiner::Any:
  case Combiner::All:
    return first.isInteger(1);
  case Combiner::ArgMax:
  case Combiner::ArgMin:
    return isNumber && last.isInteger(64);
  case Combiner::SumExp:
  case Combiner::ComplexProd:
  case Combiner::Moments:
    return isNumber && isa<FloatType>(first) &&
           llvm::all_of(term, [&](Type type) { return getElementTypeOrSelf(type) == first; });
  default:
    return isNumber;
  }
}

SmallVector<State> getStates(ArrayRef<Combiner> combiners) {
  SmallVector<State> states;
  for (Combiner combiner : combiners)
    states.push_back({combiner, states.empty() ? 0 : states.back().first + states.back().width,
                      getCombinerWidth(combiner)});
  return states;
}

LogicalResult verifyCombiners(Operation *op, DenseI32ArrayAttr kinds, TypeRange types) {
  if (kinds.empty())
    return op->emitOpError("needs a combiner");
  for (int32_t kind : kinds.asArrayRef()) {
    std::optional<Combiner> combiner = symbolizeCombiner(kind);
    if (!combiner)
      return op->emitOpError("has the unknown combiner ") << kind;
    unsigned width = getCombinerWidth(*combiner);
    if (types.size() < width || !acceptsTerm(*combiner, types.take_front(width)))
      return op->emitOpError("has no term of the right types for '")
             << stringifyCombiner(*combiner) << "'";
    types = types.drop_front(width);
  }
  if (!types.empty())
    return op->emitOpError("has more values than its combiners take");
  return success();
}

static TypedAttr getNumber(Type type, int64_t value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, double(value));
  return IntegerAttr::get(type, value);
}

static TypedAttr getExtreme(Type type, bool lowest) {
  if (auto floatType = dyn_cast<FloatType>(type))
    return FloatAttr::get(type, APFloat::getInf(floatType.getFloatSemantics(), lowest));
  unsigned bits = type.getIntOrFloatBitWidth();
  return IntegerAttr::get(type,
                          lowest ? APInt::getSignedMinValue(bits) : APInt::getSignedMaxValue(bits));
}

TypedAttr getLowest(Type type) {
  return FloatAttr::get(
      type, APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(), /*Negative=*/true));
}

SmallVector<TypedAttr> getIdentities(ArrayRef<Combiner> combiners, TypeRange types) {
  SmallVector<TypedAttr> identities;
  for (Combiner combiner : combiners) {
    Type type = types[identities.size()];
    switch (combiner) {
    case Combiner::Sum:
    case Combiner::Any:
    case Combiner::Moments:
      identities.append(getCombinerWidth(combiner), getNumber(type, 0));
      break;
    case Combiner::Prod:
    case Combiner::All:
      identities.push_back(getNumber(type, 1));
      break;
    case Combiner::Max:
    case Combiner::Min:
      identities.push_back(getExtreme(type, combiner == Combiner::Max));
      break;
    case Combiner::ArgMax:
    case Combiner::ArgMin:
      identities.append({getExtreme(type, combiner == Combiner::ArgMax),
                         getExtreme(types[identities.size() + 1], false)});
      break;
    case Combiner::SumExp:
      identities.append({getExtreme(type, true), getNumber(type, 0)});
      break;
    case Combiner::ComplexProd:
      identities.append({getNumber(type, 1), getNumber(type, 0)});
      break;
    }
  }
  return identities;
}

template <typename FloatOp, typename IntegerOp>
static Value buildBinary(OpBuilder &builder, Location loc, Value lhs, Value rhs) {
  if (isa<FloatType>(lhs.getType()))
    return FloatOp::create(builder, loc, lhs, rhs);
  return IntegerOp::create(builder, loc, lhs, rhs);
}

Value buildAttains(OpBuilder &builder, Location loc, Value value, Value best) {
  if (isa<IntegerType>(value.getType()))
    return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, value, best);
  Value isEqual = arith::CmpFOp::create(builder, loc, arith::CmpFPredicate::OEQ, value, best);
  Value isNan = arith::CmpFOp::create(builder, loc, arith::CmpFPredicate::UNO, value, value);
  return arith::OrIOp::create(builder, loc, isEqual, isNan);
}

/// The better value, and the lower index among the terms that attain it.
static SmallVector<Value> buildBest(OpBuilder &builder, Location loc, Combiner order,
                                    ValueRange lhs, ValueRange rhs) {
  Value best = buildCombination(builder, loc, order, lhs[0], rhs[0])[0];
  auto attains = [&](Value value) { return buildAttains(builder, loc, value, best); };
  Value first = arith::MinSIOp::create(builder, loc, lhs[1], rhs[1]);
  Value ifLeft = arith::SelectOp::create(builder, loc, attains(rhs[0]), first, lhs[1]);
  return {best, arith::SelectOp::create(builder, loc, attains(lhs[0]), ifLeft, rhs[1])};
}

Value buildRescaledWeight(OpBuilder &builder, Location loc, Value x, Value weight, Value top) {
  // While every term is -inf the sum must stay 0, and -inf - -inf would make it NaN.
  Value lowest = arith::ConstantOp::create(builder, loc, getLowest(x.getType()));
  Value finiteTop = arith::MaximumFOp::create(builder, loc, top, lowest);
  // The faster form is within 5 ulp, which is less than the sum loses anyway.
  Value scale = math::ExpOp::create(builder, loc, arith::SubFOp::create(builder, loc, x, finiteTop),
                                    arith::FastMathFlags::afn);
  return builder.createOrFold<arith::MulFOp>(loc, scale, weight);
}

SmallVector<Value> buildCombination(OpBuilder &builder, Location loc, Combiner combiner,
                                    ValueRange lhs, ValueRange rhs) {
  switch (combiner) {
  case Combiner::Sum:
    return {buildBinary<arith::AddFOp, arith::AddIOp>(builder, loc, lhs[0], rhs[0])};
  case Combiner::Prod:
    return {buildBinary<arith::MulFOp, arith::MulIOp>(builder, loc, lhs[0], rhs[0])};
  case Combiner::Max:
    return {buildBinary<arith::MaximumFOp, arith::MaxSIOp>(builder, loc, lhs[0], rhs[0])};
  case Combiner::Min:
    return {buildBinary<arith::MinimumFOp, arith::MinSIOp>(builder, loc, lhs[0], rhs[0])};
  case Combiner::Any:
    return {arith::OrIOp::create(builder, loc, lhs[0], rhs[0])};
  case Combiner::All:
    return {arith::AndIOp::create(builder, loc, lhs[0], rhs[0])};
  case Combiner::ArgMax:
    return buildBest(builder, loc, Combiner::Max, lhs, rhs);
  case Combiner::ArgMin:
    return buildBest(builder, loc, Combiner::Min, lhs, rhs);
  case Combiner::SumExp: {
    Value top = arith::MaximumFOp::create(builder, loc, lhs[0], rhs[0]);
    Value left = buildRescaledWeight(builder, loc, lhs[0], lhs[1], top);
    Value right = buildRescaledWeight(builder, loc, rhs[0], rhs[1], top);
    return {top, arith::AddFOp::create(builder, loc, left, right)};
  }
  case Combiner::Moments:
    return combineMoments(builder, loc, {lhs.take_front(4), rhs.take_front(4)});
  case Combiner::ComplexProd: {
    auto times = [&](unsigned i, unsigned j) -> Value {
      return arith::MulFOp::create(builder, loc, lhs[i], rhs[j]);
    };
    std::array products{times(0, 0), times(1, 1), times(0, 1), times(1, 0)};
    return {arith::SubFOp::create(builder, loc, products[0], products[1]),
            arith::AddFOp::create(builder, loc, products[2], products[3])};
  }
  }
  llvm_unreachable("the verifier refuses other combiners");
}

} // namespace mlir::isaac
