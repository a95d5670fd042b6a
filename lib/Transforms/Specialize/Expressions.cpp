#include "Transforms/Specialize/Expressions.h"

#include "Frontend/Limits.h"
#include "Transforms/Specialize/Bits.h"

namespace mlir::isaac {

using enum ElementType;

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
    part = buildConversion(builder, part, partType, isUnsigned(typing.getType(generic)));
  return number;
}

Parts ExpressionLowering::lowerWhole(Value generic, ElementType type) {
  Parts number = lowerAs(generic, type);
  if (isComplex(type) && number.size() == 1)
    number.push_back(builder.number(number[0], 0));
  return number;
}

Parts ExpressionLowering::lowerStored(Value generic, ElementType type) {
  return buildStore(builder, lower(generic), typing.getType(generic), type);
}

SmallVector<Value> ExpressionLowering::lowerExtents(ValueRange extents) {
  return llvm::map_to_vector(extents, [&](Value extent) { return lowerAs(extent, I64)[0]; });
}

Parts ExpressionLowering::lowerOp(Operation *op) {
  if (auto apply = dyn_cast<GenericApplyOp>(op))
    return lowerApply(apply);
  if (auto read = dyn_cast<GenericReadOp>(op))
    return lowerRead(read);
  if (auto reduce = dyn_cast<GenericReduceOp>(op))
    return lowerReduce(reduce);
  if (auto bits = dyn_cast<GenericFromBitsOp>(op))
    return lowerBits(op, bits.getFormat());
  if (auto bits = dyn_cast<GenericToBitsOp>(op))
    return lowerBits(op, bits.getFormat());
  auto conversion = cast<GenericCastOp>(op);
  ElementType type = typing.resolve(conversion.getElementType()).value_or(F32);
  return buildLoad(builder, lowerStored(conversion.getOperand(), type), type);
}

Parts ExpressionLowering::lowerBits(Operation *op, StringRef format) {
  Value operand = op->getOperand(0);
  std::optional<ElementType> type = typing.resolve(format);
  if (isa<GenericToBitsOp>(op))
    return {type ? buildEncoding(builder, lowerStored(operand, *type)[0])
                 : buildPacking(builder, format, lowerAs(operand, typing.getOperandType(op))[0])};
  if (!type)
    return {buildUnpacking(builder, format, lowerAs(operand, I32)[0])};
  Type stored = getStoredType(builder.getContext(), *type);
  Value bits =
      buildConversion(builder, lower(operand)[0], builder.getIntegerType(8 * bytesOf(*type)),
                      isUnsigned(typing.getType(operand)));
  return buildLoad(builder, {builder.make<arith::BitcastOp>(stored, bits)}, *type);
}

/// The check is a statement of its own. So the index is clamped, to keep reads safe until then.
Value ExpressionLowering::lowerChecked(Value index, Value extent) {
  Value holds = builder.isWithin(index, extent), zero = builder.index(0);
  if (matchInteger(holds) == 1)
    return index;
  faults.add(builder.both(bounds.buildCounts(), builder.negation(holds)));
  bounds.presume(builder.compare(arith::CmpIPredicate::sgt, extent, zero));
  Value last = builder.make<arith::SubIOp>(builder.make<arith::MaxSIOp>(extent, builder.index(1)),
                                           builder.index(1));
  return builder.make<arith::MaxSIOp>(builder.make<arith::MinSIOp>(index, last), zero);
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
  if (function == Checked)
    return {lowerChecked(reals[0], reals[1])};
  if (function == Random)
    return {buildRandom(builder, reals[0], reals[1], isUnsigned(typing.getType(arguments[1])))};
  if (function == Pow && isInteger(type) && !hasFailed && matchInteger(reals[1]).value_or(-1) < 0) {
    emitError(apply.getLoc()) << "an integer's power needs a constant exponent of 0 or more";
    hasFailed = true;
  }
  if (hasFailed)
    return buildZero(typing.getType(apply));
  return {(isUnsigned(type) ? buildUnsigned : buildReal)(builder, function, reals)};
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

} // namespace mlir::isaac
