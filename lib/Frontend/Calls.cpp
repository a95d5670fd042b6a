// Inlines the kernels that a kernel calls.
#include "Frontend/KernelImporter.h"
#include "Frontend/Limits.h"
#include "Frontend/Typing.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac::frontend {

using llvm::formatv;

/// One call. Its arguments are imported under the caller's names, and the rest under the callee's.
class KernelImporter::Call {
public:
  Call(KernelImporter &importer, const StatementSyntax &statement, Sources::Callee callee)
      : importer(importer), expressions(importer.expressions), builder(importer.builder),
        statement(statement), node(*statement.value), syntax(*callee.syntax), names{callee.scope},
        loc(expressions.locate(node.token)) {}

  LogicalResult import() {
    if (failed(matchArguments()))
      return failure();
    for (const ParameterSyntax &parameter : syntax.parameters)
      if (failed(takeArgument(parameter)))
        return failure();

    if (!names.scope->stockName.empty())
      names.scope->file.attributeTo(loc);
    std::swap(names, expressions.names);
    if (failed(bindTypes()) || failed(bindExtents()))
      return failure();
    for (const ParameterSyntax &parameter : syntax.parameters)
      if (!parameter.isConst && failed(bindParameter(parameter)))
        return failure();
    if (failed(importer.importBody(syntax)))
      return failure();
    std::swap(names, expressions.names);
    return takeResults();
  }

private:
  InFlightDiagnostic error() { return emitError(loc) << "'" << syntax.name.text << "' "; }

  static bool takesTensor(const ParameterSyntax &parameter) {
    return !parameter.isConst &&
           (parameter.role == ParameterRole::Input || parameter.role == ParameterRole::InOut);
  }

  std::optional<std::string> findType(const Node &argument) {
    return argument.kind == Node::Kind::Name ? expressions.findType(argument.token.text)
                                             : std::nullopt;
  }

  // Under the caller's names.

  LogicalResult matchArguments() {
    // A type that is given by position is for the next variable that no tensor binds.
    SmallVector<StringRef> places, typePlaces;
    llvm::StringSet<> boundTypes;
    size_t outputs = 0;
    for (const ParameterSyntax &parameter : syntax.parameters) {
      if (parameter.role == ParameterRole::Output) {
        ++outputs;
        continue;
      }
      places.push_back(parameter.name.text);
      if (takesTensor(parameter))
        boundTypes.insert(parameter.type.text);
    }
    if (outputs != statement.results.size())
      return error() << "has " << outputs << (outputs == 1 ? " output" : " outputs")
                     << ", but the statement names " << statement.results.size();
    for (const Token &variable : syntax.typeVariables)
      if (!boundTypes.contains(variable.text))
        typePlaces.push_back(variable.text);

    ArrayRef<StringRef> rest = places, typeRest = typePlaces;
    ArrayRef<Token> keywords = node.keywords;
    for (auto [position, argument] : llvm::enumerate(node.operands)) {
      ArrayRef<StringRef> &from = findType(*argument) ? typeRest : rest;
      bool hasKeyword = position + node.keywords.size() >= node.operands.size();
      if (!hasKeyword && from.empty())
        return error() << "is given too many arguments";
      StringRef name = hasKeyword ? keywords.consume_front().text : from.consume_front();
      if (!arguments.try_emplace(name, argument).second)
        return error() << "is given '" << name << "' twice";
    }
    for (const Token &variable : syntax.typeVariables) {
      names.values[variable.text] = nullptr;
      if (const Node *argument = arguments.lookup(variable.text)) {
        std::optional<std::string> type = findType(*argument);
        if (!type)
          return error() << "needs a type for '" << variable.text << "'";
        names.types[variable.text] = *type;
      }
    }
    return takeExtents(places);
  }

  /// The keywords that name neither a parameter nor a type variable.
  LogicalResult takeExtents(ArrayRef<StringRef> parameters) {
    llvm::StringSet<> known(llvm::from_range, parameters);
    for (const ParameterSyntax &parameter : syntax.parameters)
      for (const Node *extent : parameter.shape)
        for (const Node *name : findSolvableNames(*extent))
          if (!known.contains(name->token.text))
            extents.insert(name->token.text);
    for (const Token &keyword : node.keywords) {
      if (known.contains(keyword.text) || names.types.contains(keyword.text))
        continue;
      if (!extents.contains(keyword.text))
        return error() << "has no parameter '" << keyword.text << "'";
      if (failed(importInteger(keyword.text, *arguments.lookup(keyword.text), names)))
        return failure();
    }
    return success();
  }

  LogicalResult importInteger(StringRef name, const Node &argument, Names &into) {
    Value value = expressions.import(argument);
    if (!value)
      return failure();
    Scalar literal = LiteralFolder().fold(value).value_or(int64_t{0});
    if (!expressions.isInvariant(value) || !std::holds_alternative<int64_t>(literal))
      return error() << "needs integer arithmetic on extents, consts and literals for '" << name
                     << "'";
    into.values[name] = expressions.createExtent(value);
    return success();
  }

  /// A scalar is a `let` of rank 0, since its argument may read tensors.
  LogicalResult importScalar(StringRef name, const Node &argument) {
    FailureOr<Loop> loop = expressions.importLoop({}, [&](OpBuilder &inside, Loop &) {
      Value value = expressions.import(argument);
      if (value)
        GenericYieldOp::create(inside, loc, value);
      return success(value != nullptr);
    });
    if (failed(loop))
      return failure();
    auto define =
        GenericDefineOp::create(builder, loc, builder.getNoneType(), name, Value(), ValueRange());
    define.getRegion().takeBody(*loop->region);
    passed[name] = define;
    return success();
  }

  LogicalResult takeArgument(const ParameterSyntax &parameter) {
    StringRef name = parameter.name.text;
    const Node *argument = arguments.lookup(name);
    if (!argument && !parameter.defaultValue && parameter.role != ParameterRole::Output)
      return error() << "lacks the argument '" << name << "'";
    if (!argument)
      return success();
    if (parameter.isConst)
      return importInteger(name, *argument, names);
    if (parameter.role == ParameterRole::Scalar)
      return importScalar(name, *argument);

    Value tensor = expressions.lookUp(argument->token.text);
    if (argument->kind != Node::Kind::Name || !tensor || !isTensor(tensor))
      return error() << "needs the name of a tensor for '" << name << "'";
    if (size_t rank = getTensorExtents(tensor).size(); rank != parameter.shape.size())
      return error() << "needs rank " << parameter.shape.size() << " for '" << name << "', but '"
                     << argument->token.text << "' has rank " << rank;
    auto own = tensor.getDefiningOp<GenericParameterOp>();
    if (own && own.getRole() == ParameterRole::Output)
      return error() << "reads the output '" << argument->token.text << "' before it is assigned";
    if (parameter.role == ParameterRole::InOut && (!own || own.getRole() != ParameterRole::InOut))
      return error() << "assigns '" << name << "', so that needs an 'inout' not yet assigned";
    passed[name] = tensor;
    return success();
  }

  LogicalResult takeResults() {
    ArrayRef<Token> results = statement.results;
    for (const ParameterSyntax &parameter : syntax.parameters) {
      Value tensor = names.values.lookup(parameter.name.text);
      if (parameter.role == ParameterRole::InOut)
        expressions.redeclare(arguments.lookup(parameter.name.text)->token.text, tensor);
      if (parameter.role == ParameterRole::Output &&
          failed(takeResult(results.consume_front(), tensor)))
        return failure();
    }
    return success();
  }

  LogicalResult takeResult(const Token &name, Value tensor) {
    tensor.getDefiningOp<GenericDefineOp>().setName(name.text);
    if (statement.kind == StatementSyntax::Kind::Let)
      return expressions.declare(name, tensor);
    Value target = expressions.lookUp(name.text);
    size_t rank = getTensorExtents(tensor).size();
    if (target && isTensor(target) && getTensorExtents(target).size() != rank)
      return error() << "gives rank " << rank << " for '" << name.text << "', which has rank "
                     << getTensorExtents(target).size();
    target = importer.findTarget(name, rank);
    if (!target)
      return failure();
    for (auto [given, wanted] : llvm::zip(getTensorExtents(tensor), getTensorExtents(target)))
      if (failed(expressions.requireEqual(
              loc, given, wanted,
              formatv("'{0}' has the shape that '{1}' gives it", name.text, syntax.name.text))))
        return failure();
    importer.finishAssignment(name, importer.createCopy(loc, tensor, target, ""));
    return success();
  }

  // Under the callee's names.

  std::string describe(const ParameterSyntax &parameter) const {
    return formatv("'{0}' of '{1}'", parameter.name.text, syntax.name.text);
  }

  LogicalResult bindTypes() {
    Names &own = expressions.names;
    // A `let` is held in its computing type, so it decides only where nothing else does.
    for (bool takesLets : {false, true})
      for (const ParameterSyntax &parameter : syntax.parameters) {
        StringRef variable = parameter.type.text;
        if (!takesTensor(parameter) || !own.values.contains(variable) || own.values[variable])
          continue;
        if (StringRef type = getDeclaredType(passed[parameter.name.text]); !type.empty())
          own.types.try_emplace(variable, type);
        else if (takesLets)
          own.types.try_emplace(
              variable, formatv("{0}.{1}.{2}", syntax.name.text, variable, importer.statements));
      }
    for (auto [variable, name, isWide] : syntax.typeDefaults)
      if (std::optional<std::string> type = expressions.findType(name.text))
        own.types.try_emplace(variable.text, isWide ? spellWide(*type) : *type);
    for (const Token &variable : syntax.typeVariables)
      if (!own.types.contains(variable.text))
        return error() << "lacks a type for '" << variable.text << "'";
    for (const ParameterSyntax &parameter :
         llvm::make_filter_range(syntax.parameters, takesTensor)) {
      Value tensor = passed[parameter.name.text];
      std::optional<std::string> type = expressions.findType(parameter.type.text);
      if (type && *type != getDeclaredType(tensor))
        GenericBindOp::create(builder, loc, *type, tensor, describe(parameter));
    }
    return success();
  }

  LogicalResult bindExtents() {
    SmallVector<std::pair<const Node *, Value>> dimensions;
    for (const ParameterSyntax &parameter : syntax.parameters) {
      StringRef name = parameter.name.text;
      if (parameter.isConst && !arguments.contains(name) &&
          failed(importInteger(name, *parameter.defaultValue, expressions.names)))
        return failure();
      if (takesTensor(parameter))
        for (auto [extent, value] : llvm::zip(parameter.shape, getTensorExtents(passed[name])))
          dimensions.emplace_back(extent, value);
    }
    for (auto [extent, value] : dimensions)
      if (extent->kind == Node::Kind::Name && failed(solve(*extent, value)))
        return failure();
    for (size_t known = SIZE_MAX; known != expressions.names.values.size();) {
      known = expressions.names.values.size();
      for (auto [extent, value] : dimensions)
        if (countUnknowns(*extent) == 1 && failed(solve(*extent, value)))
          return failure();
    }
    for (StringRef extent : extents)
      if (!expressions.isDeclared(extent))
        return error() << "lacks a value for the extent '" << extent << "'";
    return success();
  }

  /// A count of 2 means more than one.
  unsigned countUnknowns(const Node &extent) {
    if (extent.kind == Node::Kind::Name)
      return extents.contains(extent.token.text) && !expressions.isDeclared(extent.token.text);
    unsigned count = 0;
    for (const Node *operand : extent.operands)
      if (count < 2 && ++importer.sources.terms <= limits::terms)
        count += countUnknowns(*operand);
    return count;
  }

  /// Binds the one unknown of `extent`, if it can be isolated, so that `extent` is `value`.
  LogicalResult solve(const Node &extent, Value value) {
    if (extent.kind == Node::Kind::Name && countUnknowns(extent) == 1)
      expressions.redeclare(extent.token.text, expressions.createExtent(value));
    if (extent.kind != Node::Kind::Operator || extent.function > Function::Mul)
      return success();
    bool isLeft = countUnknowns(*extent.operands[0]) == 1;
    Value other = expressions.import(*extent.operands[isLeft ? 1 : 0]);
    if (!other)
      return failure();
    if (extent.function == Function::Mul)
      value = expressions.createApply(loc, Function::FloorDiv, {value, other});
    else if (extent.function == Function::Add)
      value = expressions.createApply(loc, Function::Sub, {value, other});
    else
      value = expressions.createApply(loc, isLeft ? Function::Add : Function::Sub, {other, value});
    return value ? solve(*extent.operands[isLeft ? 0 : 1], value) : failure();
  }

  LogicalResult bindParameter(const ParameterSyntax &parameter) {
    StringRef name = parameter.name.text;
    std::optional<std::string> type = expressions.findType(parameter.type.text);
    if (parameter.role == ParameterRole::Output || !type) {
      if (failed(importer.importParameter(parameter)))
        return failure();
      importer.inlinedOutputs.insert(expressions.lookUp(name));
      return success();
    }
    if (parameter.role == ParameterRole::Scalar) {
      if (!arguments.contains(name) && failed(importScalar(name, *parameter.defaultValue)))
        return failure();
      return expressions.declare(parameter.name,
                                 importer.createCopy(loc, passed[name], nullptr, *type));
    }
    for (auto [extent, given] : llvm::zip(parameter.shape, getTensorExtents(passed[name]))) {
      Value wanted = expressions.import(*extent);
      if (!wanted ||
          failed(expressions.requireEqual(loc, given, wanted,
                                          describe(parameter) + " must have its declared shape")))
        return failure();
    }
    return expressions.declare(parameter.name, passed[name]);
  }

  KernelImporter &importer;
  ExpressionImporter &expressions;
  OpBuilder &builder;
  const StatementSyntax &statement;
  const Node &node;
  const KernelSyntax &syntax;
  /// The callee's, but the caller's while those of the callee are in use.
  Names names;
  Location loc;
  /// These are by the callee's names.
  llvm::StringMap<const Node *> arguments;
  llvm::StringMap<Value> passed;
  llvm::SetVector<StringRef> extents;
};

bool KernelImporter::isCall(const StatementSyntax &statement) {
  const Node &node = *statement.value;
  if (statement.results.size() != 1)
    return true;
  if (node.kind != Node::Kind::Call || statement.hasBrackets ||
      statement.kind == StatementSyntax::Kind::Add)
    return false;
  // A kernel may share its name with a function, which takes no whole tensors.
  bool passesTensor = llvm::any_of(node.operands, [&](const Node *operand) {
    Value value = expressions.lookUp(operand->token.text);
    return operand->kind == Node::Kind::Name && value && isTensor(value) &&
           !getTensorExtents(value).empty();
  });
  StringRef name = node.token.text;
  bool isTaken =
      expressions.isFunction(name) || expressions.isDeclared(name) || symbolizeReduction(name);
  if (isTaken && !passesTensor && node.keywords.empty())
    return false;
  return sources.findKernel(*expressions.names.scope, name) || (passesTensor && !isTaken);
}

LogicalResult KernelImporter::importCall(const StatementSyntax &statement) {
  const Node &node = *statement.value;
  const SourceFile &file = expressions.getFile();
  if (node.kind != Node::Kind::Call || statement.kind == StatementSyntax::Kind::Add)
    return file.error(statement.name.position)
           << "a statement defines one tensor, unless it is a call as in 'let a, b = f(x)'";
  std::optional<Sources::Callee> callee =
      sources.findKernel(*expressions.names.scope, node.token.text);
  if (!callee)
    return file.error(node.token.position)
           << "there is no kernel named '" << node.token.text << "'";
  if (llvm::is_contained(callers, callee->syntax))
    return error(node.token) << "calls itself; kernels are inlined and can't recurse";
  if (callers.size() > limits::callDepth)
    return file.error(node.token.position)
           << "over the limit of " << limits::callDepth << " calls inside each other";
  sources.terms += callee->syntax->parameters.size();
  StringRef stockName = callee->scope->stockName;
  called.insert(
      builder.getStringAttr(stockName + (stockName.empty() ? "" : ":") + node.token.text));
  return Call(*this, statement, *callee).import();
}

} // namespace mlir::isaac::frontend
