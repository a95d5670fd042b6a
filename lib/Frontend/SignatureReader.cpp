// Reads what the host must know of a generic kernel out of its IR.
#include "Frontend/Frontend.h"
#include "Frontend/Limits.h"
#include "Frontend/Literals.h"
#include "isaac/Error.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac {
namespace {

using ::isaac::Expr;
using ::isaac::Signature;
using Kind = Expr::Kind;

std::optional<Kind> findBinaryKind(Function function) {
  using enum Function;
  static const DenseMap<Function, Kind> kinds = {
      {Add, Kind::Add},           {Sub, Kind::Sub},
      {Mul, Kind::Mul},           {Mod, Kind::Mod},
      {FloorDiv, Kind::FloorDiv}, {Min, Kind::Min},
      {Max, Kind::Max},           {BitAnd, Kind::BitAnd},
      {BitOr, Kind::BitOr},       {BitXor, Kind::BitXor},
      {Shl, Kind::ShiftLeft},     {Shr, Kind::ShiftRight},
      {Eq, Kind::Equal},          {Ne, Kind::NotEqual},
      {Lt, Kind::Less},           {Le, Kind::LessEqual},
      {Gt, Kind::Greater},        {Ge, Kind::GreaterEqual},
      {And, Kind::And},           {Or, Kind::Or}};
  auto found = kinds.find(function);
  return found == kinds.end() ? std::nullopt : std::optional(found->second);
}

/// The tensors that some assignment reads at another element than the one it writes, directly or
/// through `let`s.
DenseSet<Value> findScatteredTensors(GenericKernelOp kernel) {
  DenseSet<Value> scattered;
  for (Operation &op : llvm::reverse(*kernel.getBody())) {
    auto define = dyn_cast<GenericDefineOp>(op);
    bool isScattered = !define || (!define.getTarget() && scattered.contains(define));
    op.walk([&](GenericReadOp read) {
      if (isScattered || !llvm::equal(read.getSubscripts(), define.getBody()->getArguments()))
        scattered.insert(read.getTensor());
    });
  }
  return scattered;
}

class SignatureReader {
public:
  explicit SignatureReader(GenericKernelOp kernel) : kernel(kernel) {}

  FailureOr<Signature> read() {
    signature.name = kernel.getName();
    if (ArrayAttr variables = kernel.getTypeVariablesAttr())
      for (StringRef variable : variables.getAsValueRange<StringAttr>())
        signature.typeVariables.emplace_back(variable);
    if (failed(readTypeDefaults()))
      return failure();
    for (GenericSymbolOp symbol : kernel.getOps<GenericSymbolOp>()) {
      symbolNumbers[symbol] = symbolNames.size();
      symbolNames.emplace_back(symbol.getName());
      signature.symbols.push_back({symbolNames.back(), symbol.getPosition().has_value(),
                                   symbol.getDefaultValue(), symbol.getPosition().value_or(0)});
    }
    for (GenericParameterOp parameter : kernel.getOps<GenericParameterOp>())
      if (failed(readParameter(parameter)))
        return failure();
    findInPlaceInputs();

    // What the user wrote comes first, as it best explains a call that breaks several.
    for (bool implied : {false, true})
      for (GenericRequireOp require : kernel.getOps<GenericRequireOp>())
        if (require.getImplied() == implied && failed(readRequirement(require)))
          return failure();
    if (kernel.walk([&](Operation *op) -> WalkResult { return readBounds(op); }).wasInterrupted())
      return failure();
    return std::move(signature);
  }

private:
  LogicalResult readTypeDefaults() {
    auto defaults = kernel->getAttrOfType<DictionaryAttr>(typeDefaultsAttributeName);
    for (auto [number, variable] : llvm::enumerate(signature.typeVariables)) {
      auto name = defaults ? defaults.getAs<StringAttr>(variable) : nullptr;
      if (!name)
        continue;
      Signature::TypeDefault &fallback = signature.typeDefaults.emplace_back(unsigned(number));
      StringRef narrow = stripWide(name);
      fallback.isWide = narrow != name;
      if (std::optional<unsigned> source = kernel.findTypeVariable(narrow);
          source && *source < number)
        fallback.source = source;
      else if (std::optional<::isaac::ElementType> type = ::isaac::parseElementType(narrow))
        fallback.type = *type;
      else
        return emitError(kernel.getLoc()) << "the default of '" << variable << "' is not a type";
    }
    return success();
  }

  LogicalResult readParameter(GenericParameterOp op) {
    Signature::Parameter &parameter = signature.parameters.emplace_back();
    parameter.name = op.getName();
    parameter.role = static_cast<Signature::Parameter::Role>(op.getRole());
    parameter.typeVariable = kernel.findTypeVariable(op.getElementType());
    if (!parameter.typeVariable)
      parameter.type = ::isaac::parseElementType(op.getElementType()).value_or(parameter.type);
    for (Value extent : op.getExtents()) {
      FailureOr<Expr> expr = readExpr(op, "an extent of '" + op.getName() + "'", extent);
      if (failed(expr))
        return failure();
      if (expr->isConstant() && expr->value < 0)
        return emitError(op.getLoc()) << "'" << op.getName() << "' has a negative extent";
      parameter.shape.push_back(std::move(*expr));
    }
    if (!op.getDefaultValue())
      return success();

    parameter.defaultValue = literals.fold(op.getDefaultValue());
    if (!parameter.defaultValue)
      return emitError(op.getLoc()) << "the default of '" << op.getName() << "' must be a literal";
    std::complex<double> element;
    if (!parameter.typeVariable && !storeElement(*parameter.defaultValue, parameter.type, &element))
      return emitError(op.getLoc())
             << "the default of '" << op.getName() << "' doesn't fit in " << op.getElementType();
    return success();
  }

  void findInPlaceInputs() {
    DenseSet<Value> scattered = findScatteredTensors(kernel);
    // A scatter's tensor changes at other elements than those that are being read.
    DenseSet<StringRef> targets;
    for (GenericScatterOp scatter : kernel.getOps<GenericScatterOp>())
      if (scatter.getTarget())
        targets.insert(getTensorName(scatter.getTarget()));
    SmallVector<Signature::Parameter *> assigned;
    for (Signature::Parameter &parameter : signature.parameters)
      if (parameter.isWritten() && !targets.contains(parameter.name))
        assigned.push_back(&parameter);
    for (auto [number, input] : llvm::enumerate(kernel.getOps<GenericParameterOp>())) {
      if (input.getRole() != ParameterRole::Input || scattered.contains(input))
        continue;
      for (Signature::Parameter *written : assigned)
        if (written->shape.size() == input.getExtents().size())
          written->inPlaceInputs.push_back(number);
    }
  }

  LogicalResult readRequirement(GenericRequireOp op) {
    FailureOr<Expr> condition = readExpr(op, "a requirement", op.getCondition());
    if (failed(condition))
      return failure();
    if (op.getImplied())
      imply(std::move(*condition), op.getText());
    else
      signature.requirements.push_back({std::move(*condition), op.getText().str()});
    return success();
  }

  /// An index needs a bound that is not negative, and that of `argmax` one that is positive.
  LogicalResult readBounds(Operation *op) {
    auto reduce = dyn_cast<GenericReduceOp>(op);
    if (!reduce && (!isStatement(op) || (isa<GenericDefineOp>(op) && getStatementTarget(op))))
      return success();
    int64_t least = reduce && reduce.givesIndex() && !reduce.getRank() ? 1 : 0;
    ValueRange extents = reduce ? reduce.getExtents() : op->getOperands();
    if (getStatementTarget(op))
      extents = cast<GenericScatterOp>(op).getExtents();
    std::string reason = "the bound of an index can't be negative";
    if (least > 0)
      reason = llvm::formatv("'{0}' can't be over nothing", stringifyReduction(reduce.getKind()));
    for (Value extent : extents) {
      if (!bounded.insert({extent, least}).second)
        continue;
      FailureOr<Expr> bound = readExpr(op, "the bound of an index", extent);
      if (failed(bound))
        return failure();
      if (bound->isConstant() && bound->value < least)
        return emitError(op->getLoc()) << reason;
      bool isExtentName = bound->isSymbol() && !signature.symbols[bound->value].isConst;
      if (!bound->isConstant() && (least > 0 || !isExtentName))
        imply(Expr::binary(Kind::GreaterEqual, std::move(*bound), Expr::constant(least)), reason);
    }
    return success();
  }

  void imply(Expr condition, StringRef reason) {
    std::string text = condition.str(symbolNames);
    if (implied.insert(text).second)
      signature.requirements.push_back({std::move(condition), text + " (" + reason.str() + ")"});
  }

  FailureOr<Expr> readExpr(Operation *user, const Twine &what, Value value) {
    terms = 0;
    if (std::optional<Expr> expr = toExpr(value)) {
      try {
        return literals.fold(value) ? Expr::constant(expr->evaluate({})) : std::move(*expr);
      } catch (const ::isaac::Error &error) {
        return emitError(user->getLoc())
               << what << " can't be evaluated: " << std::string(error.what());
      }
    }
    if (terms > limits::extentTerms)
      return emitError(user->getLoc())
             << what << " is over the limit of " << limits::extentTerms << " terms";
    return emitError(user->getLoc())
           << what << " may use only integer arithmetic on extents, consts and literals";
  }

  std::optional<Expr> toExpr(Value value) {
    if (++terms > limits::extentTerms)
      return std::nullopt;
    if (auto symbol = symbolNumbers.find(value); symbol != symbolNumbers.end())
      return Expr::symbol(symbol->second);
    if (auto cast = value.getDefiningOp<GenericCastOp>(); cast && cast.getElementType() == "i64")
      return toExpr(cast.getOperand());
    // Folding wraps, and an extent must refuse to overflow, so it is only for a literal's sign.
    auto apply = value.getDefiningOp<GenericApplyOp>();
    bool isSigned = apply && apply.getFunction() == Function::Neg &&
                    apply.getArguments()[0].getDefiningOp<GenericLiteralOp>();
    if (std::optional<Scalar> literal = !apply || isSigned ? literals.fold(value) : std::nullopt) {
      if (const auto *truth = std::get_if<bool>(&*literal))
        return Expr::constant(*truth ? 1 : 0);
      const auto *integer = std::get_if<int64_t>(&*literal);
      return integer ? std::optional(Expr::constant(*integer)) : std::nullopt;
    }
    if (!apply)
      return std::nullopt;
    if (apply.getFunction() == Function::Pow)
      return toPower(apply.getArguments()[0], apply.getArguments()[1]);

    SmallVector<Expr, 3> operands;
    size_t before = terms;
    for (Value argument : apply.getArguments()) {
      std::optional<Expr> operand = toExpr(argument);
      if (!operand)
        return std::nullopt;
      operands.push_back(std::move(*operand));
    }
    switch (apply.getFunction()) {
    case Function::Neg:
      return Expr::constant(0) - std::move(operands[0]);
    case Function::Abs:
      terms += terms - before; // The operand is used twice.
      return Expr::binary(Kind::Max, operands[0], Expr::constant(0) - operands[0]);
    case Function::Not:
      return Expr::logicalNot(std::move(operands[0]));
    case Function::Where:
      return Expr::select(std::move(operands[0]), std::move(operands[1]), std::move(operands[2]));
    default:
      if (std::optional<Kind> kind = findBinaryKind(apply.getFunction()))
        return Expr::binary(*kind, std::move(operands[0]), std::move(operands[1]));
      return std::nullopt;
    }
  }

  /// `2 ** n`, or a power with a literal exponent.
  std::optional<Expr> toPower(Value base, Value exponent) {
    std::optional<Expr> count = toExpr(exponent);
    if (count && literals.fold(base) == Scalar(int64_t{2}))
      return Expr::binary(Kind::ShiftLeft, Expr::constant(1), std::move(*count));
    if (!count || !count->isConstant() || count->value < 0)
      return std::nullopt;
    std::optional<Expr> power = toExpr(base);
    for (int64_t i = 1; power && i < count->value; ++i) {
      std::optional<Expr> factor = toExpr(base);
      power = factor ? std::optional(std::move(*power) * std::move(*factor)) : std::nullopt;
    }
    return power && count->value == 0 ? Expr::constant(1) : power;
  }

  GenericKernelOp kernel;
  Signature signature;
  DenseMap<Value, unsigned> symbolNumbers;
  std::vector<std::string> symbolNames;
  llvm::StringSet<> implied;
  /// The bounds that have been read, each with its least value.
  DenseSet<std::pair<Value, int64_t>> bounded;
  LiteralFolder literals;
  /// Of the expression being read.
  size_t terms = 0;
};

} // namespace

FailureOr<Signature> readSignature(GenericKernelOp kernel) {
  return SignatureReader(kernel).read();
}

} // namespace mlir::isaac
