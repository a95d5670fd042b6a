#include "Frontend/KernelImporter.h"

#include "Frontend/Attributes.h"
#include "Frontend/Limits.h"
#include "Frontend/Typing.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::isaac::frontend {

using Kind = StatementSyntax::Kind;

InFlightDiagnostic KernelImporter::error(const Token &name) {
  return expressions.getFile().error(name.position) << "'" << name.text << "' ";
}

LogicalResult KernelImporter::importKernel(const KernelSyntax &syntax) {
  if (failed(importSignature(syntax)) || failed(importBody(syntax)))
    return failure();
  if (!called.empty())
    kernel->setDiscardableAttr(callsAttributeName, builder.getArrayAttr(called.getArrayRef()));
  return success();
}

LogicalResult KernelImporter::checkFunction(const FunctionSyntax &function) {
  // A symbol is valid wherever any other argument is.
  Value symbol = createSymbol(function.name, nullptr, nullptr);
  SmallVector<Value> arguments(function.parameters.size(), symbol);
  return success(expressions.inlineCall(function, arguments, function.name) != nullptr);
}

//===------------------------------------------------------------------------------------------===//
// The signature
//===------------------------------------------------------------------------------------------===//

SmallVector<const Node *> findSolvableNames(const Node &extent) {
  SmallVector<const Node *> names, pending{&extent};
  while (!pending.empty()) {
    const Node *node = pending.pop_back_val();
    if (node->kind == Node::Kind::Name)
      names.push_back(node);
    else if (node->kind == Node::Kind::Operator && node->function <= Function::Mul)
      pending.append(node->operands.rbegin(), node->operands.rend());
  }
  return names;
}

Value KernelImporter::createSymbol(const Token &name, IntegerAttr position,
                                   IntegerAttr defaultValue) {
  return GenericSymbolOp::create(builder, expressions.locate(name), builder.getNoneType(),
                                 name.text, position, defaultValue);
}

LogicalResult KernelImporter::importTypeVariables(const KernelSyntax &syntax) {
  SmallVector<NamedAttribute> defaults;
  for (const Token &variable : syntax.typeVariables) {
    if (ArrayRef rest = ArrayRef(syntax.typeDefaults).drop_front(defaults.size());
        !rest.empty() && rest[0].variable.text == variable.text) {
      std::optional<std::string> type = expressions.findType(rest[0].type.text);
      if (!type)
        return error(rest[0].type) << "is neither an element type nor an earlier type variable";
      defaults.emplace_back(variable.text,
                            builder.getStringAttr(rest[0].isWide ? spellWide(*type) : *type));
    }
    if (failed(expressions.declare(variable, nullptr)))
      return failure();
    expressions.names.types[variable.text] = variable.text;
  }
  if (!defaults.empty())
    kernel->setDiscardableAttr(typeDefaultsAttributeName, builder.getDictionaryAttr(defaults));
  return success();
}

LogicalResult KernelImporter::importSignature(const KernelSyntax &syntax) {
  if (failed(importTypeVariables(syntax)))
    return failure();
  // A shape may use a symbol that a later parameter brings.
  llvm::StringSet<> parameterNames;
  for (const ParameterSyntax &parameter : syntax.parameters)
    parameterNames.insert(parameter.name.text);
  auto declareExtent = [&](const Token &name) {
    if (parameterNames.contains(name.text) || expressions.lookUp(name.text))
      return success();
    return expressions.declare(name, createSymbol(name, nullptr, nullptr));
  };
  for (auto [position, parameter] : llvm::enumerate(syntax.parameters)) {
    if (parameter.isConst && failed(importConst(parameter, position)))
      return failure();
    for (const Node *extent : parameter.shape)
      if (extent->kind == Node::Kind::Name && failed(declareExtent(extent->token)))
        return failure();
  }
  for (const ParameterSyntax &parameter : syntax.parameters)
    for (const Node *extent : parameter.shape)
      for (const Node *name : findSolvableNames(*extent))
        if (parameter.role != ParameterRole::Output && failed(declareExtent(name->token)))
          return failure();

  for (const ParameterSyntax &parameter : syntax.parameters)
    if (!parameter.isConst && failed(importParameter(parameter)))
      return failure();
  return success();
}

LogicalResult KernelImporter::importConst(const ParameterSyntax &parameter, size_t position) {
  IntegerAttr defaultValue;
  if (parameter.defaultValue) {
    Value value = expressions.import(*parameter.defaultValue);
    if (!value)
      return failure();
    std::optional<Scalar> number = LiteralFolder().fold(value);
    if (!number || !std::holds_alternative<int64_t>(*number))
      return error(parameter.name) << "is a const, so its default must be an integer literal";
    defaultValue = builder.getI64IntegerAttr(std::get<int64_t>(*number));
  }
  IntegerAttr place = builder.getI32IntegerAttr(static_cast<int32_t>(position));
  return expressions.declare(parameter.name, createSymbol(parameter.name, place, defaultValue));
}

LogicalResult KernelImporter::importParameter(const ParameterSyntax &parameter) {
  std::optional<std::string> type = expressions.findType(parameter.type.text);
  if (!type)
    return error(parameter.type) << "is neither an element type nor a type variable";
  SmallVector<Value> extents;
  for (const Node *extent : parameter.shape)
    if (!extents.emplace_back(expressions.import(*extent)))
      return failure();
  Value defaultValue =
      parameter.defaultValue ? expressions.import(*parameter.defaultValue) : nullptr;
  if (parameter.defaultValue && !defaultValue)
    return failure();
  return expressions.declare(
      parameter.name, GenericParameterOp::create(
                          builder, expressions.locate(parameter.name), builder.getNoneType(),
                          parameter.role, parameter.name.text, *type, extents, defaultValue));
}

//===------------------------------------------------------------------------------------------===//
// Statements
//===------------------------------------------------------------------------------------------===//

LogicalResult KernelImporter::importBody(const KernelSyntax &syntax) {
  callers.push_back(&syntax);
  for (const StatementSyntax &statement : syntax.statements)
    if (failed(importStatement(statement)))
      return failure();
  callers.pop_back();

  bool writes = false;
  for (const ParameterSyntax &parameter : syntax.parameters) {
    if (parameter.role != ParameterRole::InOut && parameter.role != ParameterRole::Output)
      continue;
    if (!isStatement(expressions.lookUp(parameter.name.text).getDefiningOp()))
      return error(parameter.name) << "is never assigned";
    writes = true;
  }
  return writes ? success() : error(syntax.name) << "has no output and no inout tensor";
}

LogicalResult KernelImporter::importStatement(const StatementSyntax &statement) {
  if (++statements > limits::statements)
    return expressions.getFile().error(statement.name.position)
           << "over the limit of " << limits::statements
           << " statements in a kernel, with its calls inlined";
  if (statement.kind == Kind::Require)
    return importRequirement(statement);
  if (isCall(statement))
    return importCall(statement);
  if (statement.kind == Kind::Let)
    return importDefinition(statement, nullptr);

  Value target = findTarget(statement.name, statement.subscripts.size());
  if (!target)
    return failure();
  llvm::StringSet<> indices;
  bool isWhole = llvm::all_of(statement.subscripts, [&](const SubscriptSyntax &subscript) {
    StringRef name = subscript.value->token.text;
    return subscript.value->kind == Node::Kind::Name && !expressions.isDeclared(name) &&
           indices.insert(name).second && !(subscript.bound && statement.kind == Kind::Add);
  });
  llvm::SaveAndRestore unreadable(expressions.scattered,
                                  isWhole && statement.kind == Kind::Assign ? Value() : target);
  return isWhole ? importDefinition(statement, target) : importScatter(statement, target);
}

LogicalResult KernelImporter::importRequirement(const StatementSyntax &statement) {
  Value condition = expressions.import(*statement.value);
  if (!condition)
    return failure();
  bool isInlined = callers.size() > 1;
  std::string text = statement.text;
  if (isInlined)
    text = ("'" + callers.back()->name.text + "' requires " + text).str();
  GenericRequireOp::create(builder, expressions.locate(statement.name), condition, isInlined, text);
  return success();
}

Value KernelImporter::findTarget(const Token &name, size_t rank) {
  Value target = expressions.lookUp(name.text);
  auto parameter = target ? target.getDefiningOp<GenericParameterOp>() : nullptr;
  if (!target)
    error(name) << "is not an output; an intermediate tensor needs 'let'";
  else if (isStatement(target.getDefiningOp()))
    error(name) << "is already assigned";
  else if (!parameter || !parameter.isWritten())
    error(name) << "can't be assigned: it is neither an output nor 'inout'";
  else if (rank != parameter.getExtents().size())
    error(name) << "has rank " << parameter.getExtents().size()
                << ", so it needs that many indices, not " << rank;
  else if (!llvm::any_of(target.getUsers(), isStatement))
    return target;
  else
    error(name) << "is already assigned, under another name";
  return nullptr;
}

static LogicalResult checkReadsInPlace(GenericDefineOp define) {
  WalkResult result = define.walk([&](GenericReadOp read) -> WalkResult {
    if (read.getTensor() != define.getTarget() ||
        llvm::equal(read.getSubscripts(), define.getBody()->getArguments()))
      return success();
    return emitError(read.getLoc()) << "the statement that assigns '" << define.getName()
                                    << "' may read it only at the element being written";
  });
  return failure(result.wasInterrupted());
}

static bool isInOut(Value target) {
  return target.getDefiningOp<GenericParameterOp>().getRole() == ParameterRole::InOut;
}

LogicalResult KernelImporter::importDefinition(const StatementSyntax &statement, Value target) {
  std::vector<IndexSyntax> indices;
  for (auto [value, bound] : statement.subscripts) {
    if (value->kind != Node::Kind::Name)
      return expressions.getFile().error(value->token.position)
             << "the subscripts of a 'let' are new indices; only an output or an 'inout' takes a "
                "scatter";
    indices.push_back({value->token, bound});
  }
  Location loc = expressions.locate(statement.name);
  auto buildBody = [&](OpBuilder &inside, Loop &loop) {
    Value element = expressions.import(*statement.value);
    if (element && statement.kind == Kind::Add) {
      Value old = isInOut(target) ? GenericReadOp::create(inside, loc, inside.getNoneType(), target,
                                                          loop.region->getArguments())
                                  : expressions.createLiteral(loc, inside.getI64IntegerAttr(0));
      element = expressions.createApply(loc, Function::Add, {old, element});
    }
    if (!element)
      return failure();
    GenericYieldOp::create(inside, expressions.locate(statement.value->token), element);
    if (!target)
      return success();
    for (auto [index, extent, whole] : llvm::zip(indices, loop.extents, getTensorExtents(target))) {
      if (extent &&
          failed(expressions.requireEqual(expressions.locate(index.name), extent, whole,
                                          "index '" + index.name.text + "' must cover all of '" +
                                              statement.name.text + "'")))
        return failure();
      extent = whole;
    }
    return success();
  };
  FailureOr<Loop> loop = expressions.importLoop(indices, buildBody);
  if (failed(loop))
    return failure();
  auto define = GenericDefineOp::create(builder, loc, builder.getNoneType(), statement.name.text,
                                        target, loop->extents);
  define.getRegion().takeBody(*loop->region);
  if (!target)
    return expressions.declare(statement.name, define);
  if (failed(checkReadsInPlace(define)))
    return failure();
  finishAssignment(statement.name, define);
  return success();
}

LogicalResult KernelImporter::importScatter(const StatementSyntax &statement, Value target) {
  if (statement.kind == Kind::Assign && !isInOut(target))
    return error(statement.name)
           << "is an output, so '=' must assign all of it, with a new index for each dimension; a "
              "scatter needs an 'inout' tensor, or '+='";
  std::vector<IndexSyntax> indices;
  for (auto [value, bound] : statement.subscripts)
    expressions.findNewIndices(*value, indices);
  for (auto [value, bound] : statement.subscripts) {
    auto index = llvm::find_if(indices, [name = value->token.text](const IndexSyntax &candidate) {
      return candidate.name.text == name;
    });
    if (bound && (index == indices.end() || index->bound))
      return error(value->token)
             << "can't take a bound here: only a scatter's new index does, once";
    if (bound)
      index->bound = bound;
  }

  auto buildBody = [&](OpBuilder &inside, Loop &loop) {
    SmallVector<Value> subscripts;
    for (auto [syntax, whole] : llvm::zip(statement.subscripts, getTensorExtents(target))) {
      if (!subscripts.emplace_back(expressions.import(*syntax.value)))
        return failure();
      if (auto index = dyn_cast<BlockArgument>(subscripts.back());
          index && !loop.extents[index.getArgNumber()])
        loop.extents[index.getArgNumber()] = whole;
    }
    Value element = expressions.import(*statement.value);
    if (element)
      GenericYieldOp::create(inside, expressions.locate(statement.value->token), element, Value(),
                             subscripts);
    return success(element != nullptr);
  };
  FailureOr<Loop> loop = expressions.importLoop(indices, buildBody);
  if (failed(loop))
    return failure();
  auto scatter = GenericScatterOp::create(
      builder, expressions.locate(statement.name), builder.getNoneType(),
      statement.kind == Kind::Add ? Update::Add : Update::Assign, statement.name.text, target,
      getTensorExtents(target), loop->extents);
  scatter.getRegion().takeBody(*loop->region);
  finishAssignment(statement.name, scatter);
  return success();
}

void KernelImporter::finishAssignment(const Token &name, Operation *statement) {
  Value result = statement->getResult(0), target = getStatementTarget(statement);
  // An inlined kernel's output is a `let`, rounded to its type.
  if (inlinedOutputs.erase(target)) {
    auto output = target.getDefiningOp<GenericParameterOp>();
    if (auto define = dyn_cast<GenericDefineOp>(statement)) {
      define.getTargetMutable().clear();
      OpBuilder inside(&define.getBody()->back());
      define.getBody()->back().setOperand(
          0, GenericCastOp::create(inside, define.getLoc(), inside.getNoneType(),
                                   define.getElement(), output.getElementType()));
    } else {
      cast<GenericScatterOp>(statement).getTargetMutable().clear();
      result = createCopy(statement->getLoc(), result, nullptr, output.getElementType());
    }
    output.erase();
  }
  expressions.redeclare(name.text, result);
}

GenericDefineOp KernelImporter::createCopy(Location loc, Value tensor, Value target,
                                           StringRef type) {
  Value named = target ? target : tensor;
  Type none = builder.getNoneType();
  auto copy = GenericDefineOp::create(builder, loc, none, getTensorName(named), target,
                                      getTensorExtents(named));
  Block &block = copy.getRegion().emplaceBlock();
  for (size_t i = 0; i < copy.getExtents().size(); ++i)
    block.addArgument(none, loc);
  OpBuilder inside = OpBuilder::atBlockEnd(&block);
  Value element = GenericReadOp::create(inside, loc, none, tensor, block.getArguments());
  if (!type.empty())
    element = GenericCastOp::create(inside, loc, none, element, type);
  GenericYieldOp::create(inside, loc, element);
  return copy;
}

} // namespace mlir::isaac::frontend
