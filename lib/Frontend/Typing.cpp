#include "Frontend/Typing.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace mlir::isaac {

using enum ElementType;

ElementType getComputingType(ElementType stored) {
  if (stored == I8 || stored == U8)
    return I32;
  return isFloat(stored) ? std::max(stored, F32) : stored;
}

ElementType getRealType(ElementType type) {
  if (!isComplex(type))
    return type;
  return type == C64 ? F32 : F64;
}

static ElementType getComplexType(ElementType type) {
  return getRealType(type) == F64 ? C128 : C64;
}

/// Computing types are declared narrowest first, but for `c64` and `f64`, which meet in `c128`.
static ElementType widerOf(ElementType a, ElementType b) {
  ElementType real = std::max(getRealType(a), getRealType(b));
  return isComplex(a) || isComplex(b) ? getComplexType(real) : real;
}

static StringRef spell(ElementType type) { return nameOf(type); }

/// How the source writes `function`.
static StringRef spell(Function function) {
  static constexpr std::array operators = {"+",  "-", "*",  "/",  "//", "%",   "**", "<",
                                           "<=", ">", ">=", "==", "!=", "and", "or", "&",
                                           "|",  "^", "<<", ">>", "-",  "not"};
  static_assert(operators.size() == llvm::to_underlying(Function::Where));
  return function < Function::Where ? operators[llvm::to_underlying(function)]
                                    : stringifyFunction(function);
}

static bool acceptsComplex(Function function) {
  using enum Function;
  return llvm::is_contained({Add,   Sub,  Mul,  Div,   Pow,   Eq,    Ne,      Neg,  Where,
                             Pad,   Abs,  Real, Imag,  Conj,  Sqrt,  Rsqrt,   Exp,  Exp2,
                             Expm1, Log,  Log2, Log1p, Sin,   Cos,   Tan,     Asin, Acos,
                             Atan,  Sinh, Cosh, Tanh,  Round, IsNan, Sigmoid, Silu, Tf32},
                            function);
}

static bool needsFloats(Function function) {
  using enum Function;
  if (function < Atan2)
    return function == Div;
  return !llvm::is_contained({Abs, Relu, Real, Imag, Conj}, function);
}

Typing::Typing(GenericKernelOp kernel, std::map<std::string, ElementType> bindings)
    : kernel(kernel), bindings(std::move(bindings)) {
  // An unbound variable counts as `f64`, in which every literal fits.
  for (GenericParameterOp parameter : kernel.getOps<GenericParameterOp>())
    if (getRealType(resolve(parameter.getElementType()).value_or(F64)) == F64)
      defaultFloat = F64;
}

std::optional<ElementType> Typing::resolve(StringRef name) const {
  if (!GenericKernelOp(kernel).findTypeVariable(name))
    return ::isaac::parseElementType(name);
  auto bound = bindings.find(name.str());
  return bound == bindings.end() ? std::nullopt : std::optional(bound->second);
}

ElementType Typing::toFloat(ElementType type) const { return type < F32 ? defaultFloat : type; }

bool Typing::isNumberLiteral(Value value) {
  std::optional<Scalar> literal = getLiteral(value);
  return literal && !std::holds_alternative<bool>(*literal);
}

ElementType Typing::join(ValueRange operands) {
  std::optional<ElementType> ofValues, ofLiterals;
  for (Value operand : operands) {
    std::optional<ElementType> &widest = isNumberLiteral(operand) ? ofLiterals : ofValues;
    widest = widerOf(widest.value_or(Bool), getType(operand));
  }
  ElementType type = ofValues.value_or(I64);
  if (!ofLiterals)
    return type;
  return ofLiterals == F64 ? toFloat(type) : widerOf(type, I32);
}

LogicalResult Typing::checkCondition(Operation *op, Value condition, const Twine &what) {
  if (!condition || types.lookup_or(condition, Bool) == Bool)
    return success();
  return emitError(op->getLoc()) << what << " must be bool, not " << spell(getType(condition))
                                 << "; write a comparison";
}

LogicalResult Typing::checkLiteralsFit(Operation *op, ValueRange operands, ElementType type) {
  for (Value operand : llvm::make_filter_range(operands, [&](Value v) { return getLiteral(v); })) {
    Scalar literal = getLiteral(operand).value_or(false);
    if (const auto *integer = std::get_if<int64_t>(&literal);
        integer && type == I32 && !llvm::isInt<32>(*integer))
      return emitError(op->getLoc()) << "the literal " << *integer << " doesn't fit in i32";
    double wide = toDouble(literal);
    auto narrow = static_cast<float>(wide);
    bool isLost = std::isinf(narrow) != std::isinf(wide) || (narrow == 0) != (wide == 0);
    if (getRealType(type) == F32 && isLost)
      return emitError(op->getLoc())
             << "the literal " << llvm::formatv("{0:e}", wide) << " doesn't fit in f32";
  }
  return success();
}

LogicalResult Typing::infer() {
  kernel.walk([&](Block *block) {
    for (BlockArgument index : block->getArguments())
      types[index] = I64;
  });
  // In post-order, every value is typed before the ops that use it.
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult { return inferOp(op); });
  return failure(result.wasInterrupted());
}

LogicalResult Typing::inferOp(Operation *op) {
  auto set = [&](std::optional<ElementType> type) {
    Value result = op->getResult(0);
    if (type)
      types[result] = isTensor(result) ? *type : getComputingType(*type);
    return success();
  };
  if (std::optional<Scalar> literal =
          op->getNumResults() == 1 ? getLiteral(op->getResult(0)) : std::nullopt)
    return set(std::array{Bool, I64, F64}[literal->index()]);

  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](GenericSymbolOp) { return set(I64); })
      .Case<GenericParameterOp, GenericCastOp>(
          [&](auto typed) { return set(resolve(typed.getElementType())); })
      .Case([&](GenericReadOp read) -> LogicalResult {
        for (Value subscript : read.getSubscripts())
          if (types.lookup_or(subscript, I64) > I64)
            return emitError(op->getLoc())
                   << "a subscript of '" << getTensorName(read.getTensor())
                   << "' must be an integer, not " << spell(getType(subscript));
        return types.contains(read.getTensor()) ? set(getType(read.getTensor())) : success();
      })
      .Case([&](GenericRequireOp require) {
        return checkCondition(op, require.getCondition(), "a requirement");
      })
      .Case([&](GenericApplyOp apply) { return inferApply(apply); })
      .Case([&](GenericReduceOp reduce) { return inferReduce(reduce); })
      .Case([&](GenericDefineOp define) { return inferDefine(define); })
      .Default([](Operation *) { return success(); });
}

LogicalResult Typing::inferApply(GenericApplyOp apply) {
  using enum Function;
  Function function = apply.getFunction();
  ValueRange operands = apply.getArguments();
  auto refuse = [&](ElementType type) {
    return emitError(apply.getLoc()) << "'" << spell(function) << "' can't take " << spell(type);
  };
  bool isLogical = function == And || function == Or || function == Not;
  for (Value condition : operands.take_front(isLogical ? 2 : size_t{function == Where}))
    if (failed(checkCondition(apply, condition, "a condition of '" + spell(function) + "'")))
      return failure();
  if (function == Where)
    operands = operands.drop_front();
  if (!llvm::all_of(operands, [&](Value operand) { return types.contains(operand); }))
    return success();

  ElementType type = join(operands);
  bool isBitwise = function >= BitAnd && function <= BitXor;
  if (isComplex(type) && !acceptsComplex(function))
    return refuse(type);
  if ((isBitwise || function == Shl || function == Shr) && isFloat(type))
    return refuse(type);
  if (!isLogical && !isBitwise && function != Where && function != Pad)
    type = widerOf(type, I32);
  if (needsFloats(function))
    type = toFloat(type);
  if (function == Tf32)
    type = isComplex(type) ? C64 : F32;
  if (isComparison(function) && isFloat(type) &&
      llvm::all_of(operands, [&](Value operand) { return isNumberLiteral(operand); }))
    type = F64;
  operandTypes[apply] = type;

  if (isComparison(function) || function == IsNan)
    types[apply] = Bool;
  else if (function == Abs || function == Real || function == Imag)
    types[apply] = getRealType(type);
  else
    types[apply] = function == Complex ? getComplexType(type) : type;
  return checkLiteralsFit(apply, operands, type);
}

LogicalResult Typing::inferReduce(GenericReduceOp reduce) {
  using enum Reduction;
  Reduction kind = reduce.getKind();
  Value term = reduce.getTerm();
  StringRef name = stringifyReduction(kind);
  bool isLogical = kind == Any || kind == All;
  if (failed(checkCondition(reduce, reduce.getFilter(), "the filter of '" + name + "'")) ||
      (isLogical && failed(checkCondition(reduce, term, "a term of '" + name + "'"))))
    return failure();
  if (!types.contains(term))
    return success();

  ElementType type = isLogical ? Bool : widerOf(join(term), I32);
  if (kind == Mean)
    type = toFloat(type);
  if (isComplex(type) && kind != Sum && kind != Prod && kind != Mean)
    return emitError(reduce.getLoc()) << "'" << name << "' can't take " << spell(type);
  operandTypes[reduce] = type;
  types[reduce] = reduce.givesIndex() ? I64 : type;
  return checkLiteralsFit(reduce, term, type);
}

LogicalResult Typing::inferDefine(GenericDefineOp define) {
  Value element = define.getElement(), target = define.getTarget();
  if (target && types.contains(target))
    types[define] = ElementType{getType(target)};
  if (!types.contains(element) || (target && !types.contains(target)))
    return success();
  ElementType type = join(element);
  if (!target) {
    types[define] = type;
    return checkLiteralsFit(define, element, type);
  }
  ElementType stored = getType(target);
  if ((isComplex(type) && !isComplex(stored)) || (isFloat(type) && stored <= I64))
    return emitError(define.getLoc()) << "storing " << spell(type) << " in '" << define.getName()
                                      << "' needs a cast, as in '" << spell(stored) << "(...)'";
  return success();
}

} // namespace mlir::isaac
