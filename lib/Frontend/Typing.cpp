#include "Frontend/Typing.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace mlir::isaac {

using enum ElementType;

std::string spellWide(StringRef name) {
  return stripWide(name) == name ? ("wide(" + name + ")").str() : name.str();
}

ElementType getRealType(ElementType type) {
  if (!isComplex(type))
    return type;
  return type == C64 ? F32 : F64;
}

static ElementType getComplexType(ElementType type) {
  return getRealType(type) == F64 ? C128 : C64;
}

static bool isWhole(ElementType type) { return type == Bool || isInteger(type); }

static ElementType widerOf(ElementType a, ElementType b) {
  static constexpr std::array order = {Bool, I32, U32, I64, U64, F32, F64};
  if (std::minmax({a, b}) == std::pair(I32, U32))
    return I64;
  ElementType real =
      *std::max(llvm::find(order, getRealType(a)), llvm::find(order, getRealType(b)));
  return isComplex(a) || isComplex(b) ? getComplexType(real) : real;
}

/// Arithmetic takes a `bool` for an integer.
static ElementType toNumber(ElementType type) { return type == Bool ? I32 : type; }

/// The type in which terms of the computing type `type` are added or multiplied up.
static ElementType getTotalType(ElementType type) {
  if (!isWhole(type))
    return type;
  return isUnsigned(type) ? U64 : I64;
}

StringRef getDeclaredType(Value tensor) {
  if (Value target = getStatementTarget(tensor.getDefiningOp()))
    tensor = target;
  if (auto parameter = tensor.getDefiningOp<GenericParameterOp>())
    return parameter.getElementType();
  auto define = tensor.getDefiningOp<GenericDefineOp>();
  auto cast = define ? define.getElement().getDefiningOp<GenericCastOp>() : nullptr;
  return cast ? cast.getElementType() : "";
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

Typing::Typing(GenericKernelOp kernel, const std::map<std::string, ElementType> &bindings)
    : kernel(kernel) {
  if (ArrayAttr names = kernel.getTypeVariablesAttr())
    for (StringRef name : names.getAsValueRange<StringAttr>()) {
      auto bound = bindings.find(name.str());
      variables[name] = bound == bindings.end() ? std::nullopt : std::optional(bound->second);
      isGeneric |= !variables[name];
    }
  // An unbound variable counts as `f64`, in which every literal fits.
  for (GenericParameterOp parameter : kernel.getOps<GenericParameterOp>())
    if (getRealType(resolve(parameter.getElementType()).value_or(F64)) == F64)
      defaultFloat = F64;
}

std::optional<ElementType> Typing::resolve(StringRef name) const {
  if (StringRef narrow = stripWide(name); narrow != name) {
    std::optional<ElementType> type = resolve(narrow);
    return type ? std::optional(getComputingType(*type)) : type;
  }
  auto variable = variables.find(name);
  return variable == variables.end() ? ::isaac::parseElementType(name) : variable->second;
}

ElementType Typing::toFloat(ElementType type) const { return isWhole(type) ? defaultFloat : type; }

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
  return ofLiterals == F64 ? toFloat(type) : toNumber(type);
}

LogicalResult Typing::checkCondition(Operation *op, Value condition, const Twine &what) {
  if (!condition || types.lookup_or(condition, Bool) == Bool)
    return success();
  return emitError(op->getLoc()) << what << " must be bool, not " << spell(getType(condition))
                                 << "; write a comparison";
}

LogicalResult Typing::checkInteger(Operation *op, Value value, const Twine &what) {
  if (!value || isWhole(types.lookup_or(value, I64)))
    return success();
  return emitError(op->getLoc()) << what << " must be an integer, not " << spell(getType(value));
}

LogicalResult Typing::checkSubscripts(Operation *op, Value tensor, ValueRange subscripts) {
  return success(llvm::all_of(subscripts, [&](Value subscript) {
    return succeeded(checkInteger(op, subscript, "a subscript of '" + getTensorName(tensor) + "'"));
  }));
}

static bool fitsIn(int64_t integer, ElementType type) {
  if (type == U32)
    return llvm::isUInt<32>(integer);
  return type == I32 ? llvm::isInt<32>(integer) : type != U64 || integer >= 0;
}

LogicalResult Typing::checkLiteralsFit(Operation *op, ValueRange operands, ElementType type) {
  for (Value operand : llvm::make_filter_range(operands, [&](Value v) { return getLiteral(v); })) {
    Scalar literal = getLiteral(operand).value_or(false);
    if (const auto *integer = std::get_if<int64_t>(&literal); integer && !fitsIn(*integer, type))
      return emitError(op->getLoc())
             << "the literal " << *integer << " doesn't fit in " << spell(type);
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
        if (failed(checkSubscripts(op, read.getTensor(), read.getSubscripts())))
          return failure();
        return types.contains(read.getTensor()) ? set(getType(read.getTensor())) : success();
      })
      .Case([&](GenericRequireOp require) {
        return checkCondition(op, require.getCondition(), "a requirement");
      })
      .Case([&](GenericApplyOp apply) { return inferApply(apply); })
      .Case([&](GenericReduceOp reduce) { return inferReduce(reduce); })
      .Case([&](GenericDefineOp define) { return inferStatement(op, define.getElement()); })
      .Case([&](GenericScatterOp scatter) {
        if (failed(checkSubscripts(op, scatter, scatter.getSubscripts())) ||
            failed(checkCondition(op, scatter.getFilter(), "the filter of a scatter")))
          return failure();
        return inferStatement(op, scatter.getElement());
      })
      .Case([&](GenericBindOp bind) { return inferBind(bind); })
      .Case<GenericFromBitsOp, GenericToBitsOp>(
          [&](auto bits) { return inferBits(op, bits.getFormat()); })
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
  if (function == Checked || function == Random) {
    for (Value operand : operands)
      if (failed(checkInteger(apply, operand, "an argument of '" + spell(function) + "'")))
        return failure();
    operandTypes[apply] = I64;
    types[apply] = function == Random ? F32 : I64;
    return success();
  }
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
    type = toNumber(type);
  if (needsFloats(function))
    type = toFloat(type);
  for (Value operand : operands)
    if (ElementType own = getType(operand);
        type == U64 && (own == I32 || own == I64) && !isNumberLiteral(operand))
      return emitError(apply.getLoc()) << "'" << spell(function) << "' can't take u64 with "
                                       << spell(own) << "; cast one to the other's type";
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
      (isLogical && failed(checkCondition(reduce, term, "a term of '" + name + "'"))) ||
      failed(checkInteger(reduce, reduce.getRank(), "the rank of '" + name + "'")))
    return failure();
  if (!types.contains(term))
    return success();

  ElementType type = isLogical ? Bool : toNumber(join(term));
  bool isTotal = kind == Sum || kind == Prod || kind == Mean;
  if (isTotal)
    type = getTotalType(type);
  if (kind == LogSumExp)
    type = toFloat(type);
  if (isComplex(type) && !isTotal)
    return emitError(reduce.getLoc()) << "'" << name << "' can't take " << spell(type);
  operandTypes[reduce] = type;
  types[reduce] = kind == Mean ? toFloat(type) : type;
  if (reduce.givesIndex())
    types[reduce] = I64;
  return checkLiteralsFit(reduce, term, type);
}

LogicalResult Typing::inferStatement(Operation *statement, Value element) {
  Value result = statement->getResult(0), target = getStatementTarget(statement);
  if (target && types.contains(target))
    types[result] = ElementType{getType(target)};
  if (!types.contains(element) || (target && !types.contains(target)))
    return success();
  ElementType type = join(element);
  auto scatter = dyn_cast<GenericScatterOp>(statement);
  bool adds = scatter && scatter.getUpdate() == Update::Add;
  if (!target) {
    types[result] = operandTypes[statement] = adds ? getTotalType(type) : type;
    return checkLiteralsFit(statement, element, type);
  }
  ElementType stored = getType(target);
  if ((isComplex(type) && !isComplex(stored)) || (isFloat(type) && isWhole(stored)))
    return emitError(statement->getLoc())
           << "storing " << spell(type) << " in '" << getTensorName(result)
           << "' needs a cast, as in '" << spell(stored) << "(...)'";
  // A literal takes the type of the tensor that it is added to.
  if (isNumberLiteral(element) && isFloat(type))
    type = getRealType(getComputingType(stored));
  operandTypes[statement] = adds ? getTotalType(type) : stored;
  return success();
}

LogicalResult Typing::inferBind(GenericBindOp bind) {
  StringRef name = bind.getElementType();
  Value tensor = bind.getTensor();
  // What integers become as floats may yet change.
  std::optional<ElementType> held, declared = resolve(getDeclaredType(tensor));
  if (!isGeneric)
    held = getType(tensor);
  if (!variables.contains(stripWide(name)) && !resolve(name))
    variables[name] = declared ? declared : held;
  std::optional<ElementType> wanted = resolve(name);
  if (!held || !wanted || held == wanted ||
      (declared ? declared == wanted : held == getComputingType(*wanted)))
    return success();
  return emitError(bind.getLoc()) << bind.getText() << " must be " << spell(*wanted) << ", but '"
                                  << getTensorName(tensor) << "' is "
                                  << spell(declared.value_or(*held));
}

LogicalResult Typing::inferBits(Operation *op, StringRef format) {
  Value operand = op->getOperand(0);
  bool decodes = isa<GenericFromBitsOp>(op);
  if (decodes && failed(checkInteger(op, operand, "the bits of 'from_bits'")))
    return failure();
  std::optional<ElementType> type = resolve(format);
  if (!variables.contains(format) && isPackedFormat(format))
    type = unpackedType;
  if (!type)
    return success();
  if (isComplex(*type))
    return emitError(op->getLoc()) << "'" << (decodes ? "from_bits" : "to_bits")
                                   << "' needs a real type, not " << spell(*type);
  ElementType bits = bytesOf(*type) == 8 ? U64 : U32;
  types[op->getResult(0)] = decodes ? getComputingType(*type) : bits;
  if (types.contains(operand))
    operandTypes[op] = getRealType(toFloat(getType(operand)));
  return success();
}

} // namespace mlir::isaac
