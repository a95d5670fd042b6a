#include "Transforms/Specialize/Expressions.h"

#include "Frontend/Limits.h"
#include "dialect/Combiner.h"

namespace mlir::isaac {

using enum ElementType;

static bool hasZero(ValueRange extents) {
  return llvm::any_of(extents, [](Value extent) { return matchInteger(extent) == 0; });
}

Parts ExpressionLowering::buildZero(ElementType type) {
  Value zero = buildLiteral(builder, false, getPartType(builder.getContext(), type));
  return Parts(isComplex(type) ? 2 : 1, zero);
}

void ExpressionLowering::bindIndices(Block *generic, IndexScope scope) {
  for (auto [from, to] : llvm::zip(generic->getArguments(), scope.getIndices())) {
    to.setLoc(from.getLoc());
    bindNumber(from, {to});
  }
}

//===------------------------------------------------------------------------------------------===//
// Statements
//===------------------------------------------------------------------------------------------===//

SmallVector<Value> ExpressionLowering::lowerExtents(ValueRange extents) {
  return llvm::map_to_vector(extents, [&](Value extent) { return lowerAs(extent, I64)[0]; });
}

void ExpressionLowering::lowerRequirement(GenericRequireOp require) {
  bounds.assume(lower(require.getCondition())[0]);
}

LogicalResult ExpressionLowering::lowerStatement(GenericDefineOp define) {
  // Every extent belongs outside the map, where the host can see it.
  define.walk([&](GenericReduceOp reduce) { lowerExtents(reduce.getExtents()); });
  SmallVector<Value> extents = lowerExtents(define.getExtents());
  bounds.beginStatement(extents);

  Table::ScopeTy scope(lowered);
  auto map = MapOp::create(builder, extents, ValueRange(buildZero(typing.getType(define))));
  builder.open(map);
  bindIndices(define.getBody(), map);
  Arrays element = lowerElement(define, hasZero(extents));
  for (auto [result, part] : llvm::zip(map.getResults(), element.parts))
    result.setType(ArrayType::get(extents.size(), part.getType()));
  bindTensor(define, {Parts(builder.close(element.parts)), element.type});
  return failure(hasFailed);
}

ExpressionLowering::Arrays ExpressionLowering::lowerElement(GenericDefineOp define, bool isEmpty) {
  ElementType type = typing.getType(define);
  Parts number = isEmpty ? buildZero(getComputingType(type)) : lower(define.getElement());
  // A `let` of a widened value keeps the narrow one, which loses nothing and takes less memory.
  Operation *op = number[0].getDefiningOp();
  if (!define.getTarget() && (type == F32 || type == I32) &&
      isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    for (ElementType narrow : {isa<arith::ExtUIOp>(op) ? U8 : I8, F8E4M3, F8E5M2, F16, BF16})
      if (op->getOperand(0).getType() == getStoredType(builder.getContext(), narrow))
        return {{op->getOperand(0)}, narrow};
  return {buildStore(builder, number, type), type};
}

//===------------------------------------------------------------------------------------------===//
// Values
//===------------------------------------------------------------------------------------------===//

Parts ExpressionLowering::lower(Value generic) {
  if (lowered.count(generic) != 0)
    return lowered.lookup(generic);
  if (!hasFailed && ++terms > limits::terms) {
    emitError(generic.getLoc()) << "over the limit of " << limits::terms
                                << " terms in a kernel, with its functions inlined";
    hasFailed = true;
  }
  if (hasFailed)
    return buildZero(typing.getType(generic));
  if (typing.getLiteral(generic))
    return lowerAs(generic, typing.getType(generic));
  Location outer = builder.getLoc();
  builder.setLoc(generic.getLoc());
  Parts number = lowerOp(generic.getDefiningOp());
  builder.setLoc(outer);
  lowered.insert(generic, number);
  return number;
}

Parts ExpressionLowering::lowerAs(Value generic, ElementType type) {
  Type partType = getPartType(builder.getContext(), type);
  if (std::optional<Scalar> literal = typing.getLiteral(generic))
    return {buildLiteral(builder, *literal, partType)};
  Parts number = lower(generic);
  for (Value &part : number)
    part = buildConversion(builder, part, partType);
  return number;
}

Parts ExpressionLowering::lowerWhole(Value generic, ElementType type) {
  Parts number = lowerAs(generic, type);
  if (isComplex(type) && number.size() == 1)
    number.push_back(builder.number(number[0], 0));
  return number;
}

Parts ExpressionLowering::lowerOp(Operation *op) {
  if (auto apply = dyn_cast<GenericApplyOp>(op))
    return lowerApply(apply);
  if (auto read = dyn_cast<GenericReadOp>(op))
    return lowerRead(read);
  if (auto reduce = dyn_cast<GenericReduceOp>(op))
    return lowerReduce(reduce);
  auto conversion = cast<GenericCastOp>(op);
  ElementType type = typing.resolve(conversion.getElementType()).value_or(F32);
  return buildLoad(builder, buildStore(builder, lower(conversion.getOperand()), type), type);
}

Parts ExpressionLowering::lowerApply(GenericApplyOp apply) {
  using enum Function;
  Function function = apply.getFunction();
  ElementType type = typing.getOperandType(apply);
  OperandRange arguments = apply.getArguments();
  if (function == Pad)
    return lowerPad(arguments[0], arguments[1], type);
  if (function == Where)
    return choose(
        lower(arguments[0])[0], [&] { return lowerWhole(arguments[1], type); },
        [&] { return lowerWhole(arguments[2], type); });
  if (function == And || function == Or) {
    // As in Python, the right side counts only where the left doesn't decide.
    Value left = lower(arguments[0])[0];
    if (matchInteger(left) == int64_t{function == Or})
      return {left};
    Value right = buildGuarded({left, function == And}, [&] { return lower(arguments[1]); })[0];
    return {function == And ? builder.both(left, right) : builder.either(left, right)};
  }

  auto operands = llvm::map_to_vector<2>(arguments, [&](Value v) { return lowerAs(v, type); });
  if (isComplex(type))
    return buildComplex(builder, function, operands);
  Parts reals = llvm::map_to_vector<2>(operands, [](const Parts &number) { return number[0]; });
  if (function == Complex)
    return reals;
  if (function == Pow && isInteger(type) && !hasFailed && matchInteger(reals[1]).value_or(-1) < 0) {
    emitError(apply.getLoc()) << "an integer's power needs a constant exponent of 0 or more";
    hasFailed = true;
  }
  return hasFailed ? buildZero(typing.getType(apply)) : Parts{buildReal(builder, function, reals)};
}

Parts ExpressionLowering::lowerRead(GenericReadOp read) {
  SmallVector<Value> subscripts = lowerExtents(read.getSubscripts());
  const Arrays &arrays = getTensor(read.getTensor());
  FailureOr<Value> mask;
  if (!hasFailed)
    mask = bounds.protect(getTensorName(read.getTensor()), subscripts,
                          getArrayExtents(arrays.parts[0]));
  if (failed(mask)) {
    hasFailed = true;
    return buildZero(typing.getType(read));
  }
  Parts element = llvm::map_to_vector<2>(
      arrays.parts, [&](Value array) { return builder.make<ReadOp>(array, subscripts, *mask); });
  return buildLoad(builder, element, arrays.type);
}

//===------------------------------------------------------------------------------------------===//
// Choices
//===------------------------------------------------------------------------------------------===//

Parts ExpressionLowering::buildGuarded(Fact guard, function_ref<Parts()> build) {
  Table::ScopeTy scope(lowered);
  Parts number;
  bounds.guard(guard, [&] { number = build(); });
  return number;
}

Parts ExpressionLowering::choose(Value condition, function_ref<Parts()> ifTrue,
                                 function_ref<Parts()> ifFalse) {
  if (std::optional<int64_t> known = matchInteger(condition))
    return *known != 0 ? ifTrue() : ifFalse();
  Parts chosen = buildGuarded({condition, true}, ifTrue);
  Parts other = buildGuarded({condition, false}, ifFalse);
  for (auto [part, otherPart] : llvm::zip(chosen, other))
    part = builder.select(condition, part, otherPart);
  return chosen;
}

Parts ExpressionLowering::lowerPad(Value padded, Value fill, ElementType type) {
  Parts number;
  Value inside = bounds.pad([&] {
    Table::ScopeTy scope(lowered);
    number = lowerWhole(padded, type);
  });
  return choose(inside, [&] { return number; }, [&] { return lowerWhole(fill, type); });
}

//===------------------------------------------------------------------------------------------===//
// Reductions
//===------------------------------------------------------------------------------------------===//

static SmallVector<Combiner> getCombiners(Reduction kind, ElementType type) {
  if (kind == Reduction::Sum || kind == Reduction::Mean)
    return SmallVector<Combiner>(isComplex(type) ? 2 : 1, Combiner::Sum);
  if (isComplex(type))
    return {Combiner::ComplexProd};
  // The other reductions have combiners of the same names.
  return {symbolizeCombiner(stringifyReduction(kind)).value_or(Combiner::Sum)};
}

static bool countsTerms(GenericReduceOp reduce) {
  return reduce.getKind() == Reduction::Mean && reduce.getFilter();
}

/// The combined parts, and then the index of an `argmax` or the count of a filtered `mean`.
Parts ExpressionLowering::lowerTerms(GenericReduceOp reduce, ValueRange extents) {
  ElementType type = typing.getOperandType(reduce);
  SmallVector<Combiner> combiners = getCombiners(reduce.getKind(), type);
  SmallVector<Type> types(ValueRange(buildZero(type)).getTypes());
  if (countsTerms(reduce))
    combiners.push_back(Combiner::Sum);
  if (countsTerms(reduce) || reduce.givesIndex())
    types.push_back(getPartType(builder.getContext(), I64));
  auto buildIdentities = [&] {
    return llvm::map_to_vector<2>(getIdentities(combiners, types),
                                  [&](TypedAttr identity) { return builder.constant(identity); });
  };
  if (hasZero(extents))
    return buildIdentities();

  Value hasTerms = builder.truth(true);
  for (Value extent : extents)
    hasTerms = builder.both(hasTerms,
                            builder.compare(arith::CmpIPredicate::sgt, extent, builder.index(0)));
  auto op = ReduceOp::create(builder, combiners, extents, types);
  builder.open(op);
  auto buildTerm = [&] {
    Parts term = lowerWhole(reduce.getTerm(), type);
    if (term.size() < types.size())
      term.push_back(reduce.givesIndex() ? op.getIndices()[0] : builder.index(1));
    return term;
  };
  return Parts(builder.close(buildGuarded({hasTerms, true}, [&] {
    bindIndices(reduce.getBody(), op);
    Value filter = reduce.getFilter() ? lower(reduce.getFilter())[0] : builder.truth(true);
    return choose(filter, buildTerm, buildIdentities);
  })));
}

Parts ExpressionLowering::lowerReduce(GenericReduceOp reduce) {
  SmallVector<Value> extents = lowerExtents(reduce.getExtents());
  Parts results = lowerTerms(reduce, extents);
  if (reduce.givesIndex()) {
    Value index = results[1];
    if (!reduce.getFilter())
      return {index};
    Value isNone = builder.compare(arith::CmpIPredicate::eq, index, builder.index(Interval().max));
    return {builder.select(isNone, builder.index(-1), index)};
  }
  if (reduce.getKind() != Reduction::Mean)
    return results;

  Value count = builder.index(1);
  for (Value extent : extents)
    count = builder.make<arith::MulIOp>(count, extent);
  if (countsTerms(reduce))
    count = results.pop_back_val();
  for (Value &part : results)
    part = builder.make<arith::DivFOp>(part, buildConversion(builder, count, part.getType()));
  return results;
}

} // namespace mlir::isaac
