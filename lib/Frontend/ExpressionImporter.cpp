#include "Frontend/ExpressionImporter.h"

#include "Frontend/Limits.h"
#include "isaac/ElementType.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numbers>

namespace mlir::isaac::frontend {

using llvm::formatv;

static Attribute findConstant(Builder &builder, StringRef name) {
  using Double = std::numeric_limits<double>;
  if (name == "true" || name == "false")
    return builder.getBoolAttr(name == "true");
  auto number = llvm::StringSwitch<std::optional<double>>(name)
                    .Case("inf", Double::infinity())
                    .Case("nan", Double::quiet_NaN())
                    .Case("pi", std::numbers::pi)
                    .Default(std::nullopt);
  return number ? builder.getF64FloatAttr(*number) : nullptr;
}

ExpressionImporter::ExpressionImporter(FileScope &scope, GenericKernelOp kernel)
    : scope(scope), kernel(kernel), builder(OpBuilder::atBlockEnd(kernel.getBody())) {}

Value ExpressionImporter::fail(const Token &token, const Twine &message) {
  scope.file.error(token.position) << message;
  return nullptr;
}

LogicalResult ExpressionImporter::declare(const Token &name, Value value) {
  if (!names.try_emplace(name.text, value).second)
    return scope.file.error(name.position) << "'" << name.text << "' is already defined";
  if (value && value.getDefiningOp<GenericSymbolOp>())
    invariants.insert(value);
  return success();
}

bool ExpressionImporter::isTypeName(StringRef name) const {
  auto found = names.find(name);
  return found == names.end() ? ::isaac::parseElementType(name).has_value() : !found->second;
}

Value ExpressionImporter::measure(Operation *op, ValueRange operands) {
  size_t height = 1;
  for (Value operand : operands)
    height = std::max(height, heights.lookup(operand) + 1);
  if (height > limits::nesting) {
    emitError(op->getLoc()) << "over the limit of " << limits::nesting
                            << " levels of nesting in an expression, with its functions inlined";
    return nullptr;
  }
  heights[op->getResult(0)] = height;
  return op->getResult(0);
}

Value ExpressionImporter::createLiteral(Location loc, Attribute value) {
  Value &literal = literals[value];
  if (!literal) {
    OpBuilder outside = OpBuilder::atBlockEnd(kernel.getBody());
    literal = GenericLiteralOp::create(outside, loc, outside.getNoneType(), value);
    invariants.insert(literal);
  }
  return literal;
}

Value ExpressionImporter::createApply(Location loc, Function function, ValueRange arguments) {
  auto create = [&](OpBuilder at) {
    return measure(GenericApplyOp::create(at, loc, at.getNoneType(), function, arguments),
                   arguments);
  };
  if (!llvm::all_of(arguments, [&](Value argument) { return invariants.contains(argument); }))
    return create(builder);
  Value &known = invariantOperators[{function, arguments.front(), arguments[arguments.size() / 2],
                                     arguments.back()}];
  if (!known) {
    known = create(OpBuilder::atBlockEnd(kernel.getBody()));
    invariants.insert(known);
  }
  return known;
}

Value ExpressionImporter::import(const Node &node) {
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > limits::nesting)
    return fail(node.token, "over the limit of " + Twine(limits::nesting) +
                                " levels of nesting in an expression, with its functions inlined");
  if (++scope.terms > limits::terms)
    return fail(node.token, "over the limit of " + Twine(limits::terms) +
                                " terms in a file, with its functions inlined");
  if (node.kind == Node::Kind::Reduction)
    return importReduction(node);

  SmallVector<Value, 4> operands;
  for (const Node *operand : node.operands)
    if (!operands.emplace_back(import(*operand)))
      return nullptr;
  switch (node.kind) {
  case Node::Kind::Literal:
    return createLiteral(scope.file.locate(node.token.position), node.literal);
  case Node::Kind::Operator:
    return createApply(scope.file.locate(node.token.position), node.function, operands);
  case Node::Kind::Subscript:
    return importRead(node.token, operands);
  case Node::Kind::Call:
    return importCall(node, operands);
  default:
    return importName(node);
  }
}

Value ExpressionImporter::importName(const Node &node) {
  StringRef name = node.token.text;
  if (Value value = lookUp(name))
    return isTensor(value) ? importRead(node.token, {}) : value;
  if (isTypeName(name))
    return fail(node.token, "'" + name + "' is a type, not a value");
  if (scope.functions.contains(name))
    return fail(node.token, "'" + name + "' is a function, not a value");
  if (Attribute constant = findConstant(builder, name))
    return createLiteral(scope.file.locate(node.token.position), constant);
  return fail(node.token, "'" + name + "' is not defined");
}

Value ExpressionImporter::importRead(const Token &name, ValueRange subscripts) {
  if (!names.contains(name.text))
    return fail(name, "'" + name.text + "' is not defined");
  Value tensor = lookUp(name.text);
  if (!tensor || !isTensor(tensor))
    return fail(name, "'" + name.text + "' is not a tensor, so it takes no subscripts");
  auto parameter = tensor.getDefiningOp<GenericParameterOp>();
  if (parameter && parameter.getRole() == ParameterRole::Output)
    return fail(name, "the output '" + name.text + "' is read before it is assigned");
  OperandRange extents = getTensorExtents(tensor);
  if (subscripts.size() != extents.size())
    return fail(name,
                formatv("'{0}' has rank {1}, but is read with {2} subscript{3}", name.text,
                        extents.size(), subscripts.size(), subscripts.size() == 1 ? "" : "s"));

  Location loc = scope.file.locate(name.position);
  for (auto [subscript, extent] : llvm::zip(subscripts, extents))
    if (auto index = openIndices.find(subscript); index != openIndices.end())
      index->second.push_back({tensor, extent, loc});
  return measure(GenericReadOp::create(builder, loc, builder.getNoneType(), tensor, subscripts),
                 subscripts);
}

Value ExpressionImporter::importCall(const Node &node, ValueRange arguments) {
  StringRef name = node.token.text;
  auto checkArity = [&](size_t arity) {
    if (arguments.size() != arity)
      fail(node.token, formatv("'{0}' takes {1} argument{2}, but is given {3}", name, arity,
                               arity == 1 ? "" : "s", arguments.size()));
    return arguments.size() == arity;
  };
  if (lookUp(name))
    return fail(node.token, "'" + name + "' is not a function here: the program defines that name");
  const FunctionSyntax *own = names.contains(name) ? nullptr : scope.functions.lookup(name);
  if (own)
    return checkArity(own->parameters.size()) ? inlineCall(*own, arguments, node.token) : nullptr;

  Location loc = scope.file.locate(node.token.position);
  if (isTypeName(name)) {
    if (!checkArity(1))
      return nullptr;
    return measure(GenericCastOp::create(builder, loc, builder.getNoneType(), arguments[0], name),
                   arguments);
  }
  if (std::optional<Function> function = findFunction(name))
    return checkArity(getArity(*function)) ? createApply(loc, *function, arguments) : nullptr;
  if (symbolizeReduction(name))
    return fail(node.token, formatv("'{0}' needs indices, as in '{0}(x[i] for i)'", name));
  return fail(node.token, "there is no function named '" + name + "'");
}

Value ExpressionImporter::inlineCall(const FunctionSyntax &function, ValueRange arguments,
                                     const Token &call) {
  if (llvm::is_contained(calls, &function))
    return fail(call, "'" + call.text + "' calls itself; functions are inlined and can't recurse");
  scope.inlined.insert(&function);
  // The body sees only its parameters.
  llvm::StringMap<Value> callerNames = std::exchange(names, {});
  for (auto [parameter, argument] : llvm::zip(function.parameters, arguments))
    if (failed(declare(parameter, argument)))
      return nullptr;
  calls.push_back(&function);
  Value result = import(*function.body);
  calls.pop_back();
  names = std::move(callerNames);
  return result;
}

Value ExpressionImporter::importReduction(const Node &node) {
  StringRef name = node.token.text;
  std::optional<Reduction> kind = symbolizeReduction(name);
  if (!kind)
    return fail(node.token, "there is no reduction named '" + name + "'");
  if (names.contains(name) || scope.functions.contains(name))
    return fail(node.token,
                "'" + name + "' is not a reduction here: the program defines that name");
  if ((kind == Reduction::ArgMax || kind == Reduction::ArgMin) && node.indices.size() > 1)
    return fail(node.indices[1].name, "'" + name + "' takes only one index");

  const Node *filter = node.operands.size() > 1 ? node.operands[1] : nullptr;
  FailureOr<Loop> loop = importLoop(node.indices, *node.operands[0], filter, nullptr);
  if (failed(loop))
    return nullptr;
  auto reduce = GenericReduceOp::create(builder, scope.file.locate(node.token.position),
                                        builder.getNoneType(), *kind, loop->extents, Value());
  reduce.getRegion().takeBody(*loop->region);
  return measure(reduce, reduce.getBody()->back().getOperands());
}

FailureOr<ExpressionImporter::Loop> ExpressionImporter::importLoop(ArrayRef<IndexSyntax> indices,
                                                                   const Node &term,
                                                                   const Node *filter,
                                                                   Value target) {
  if (openIndices.size() + indices.size() > limits::indices)
    return scope.file.error(indices.front().name.position)
           << "over the limit of " << limits::indices << " indices in scope";
  Loop loop{std::make_unique<Region>(), {}};
  Block &block = loop.region->emplaceBlock();
  for (const IndexSyntax &index : indices) {
    if (names.contains(index.name.text) || scope.functions.contains(index.name.text))
      return scope.file.error(index.name.position)
             << "the index '" << index.name.text << "' reuses a name that is in scope";
    loop.extents.push_back(index.bound ? import(*index.bound) : nullptr);
    if (index.bound && !loop.extents.back())
      return failure();
    if (index.bound && !invariants.contains(loop.extents.back()))
      return scope.file.error(index.name.position)
             << "the bound of '" << index.name.text << "' may use only extents, consts and "
             << "literals; a reduction can leave terms out with 'if'";
    Value argument =
        block.addArgument(builder.getNoneType(), scope.file.locate(index.name.position));
    names[index.name.text] = argument;
    openIndices.try_emplace(argument);
  }

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&block);
  Value value = import(term);
  Value condition = value && filter ? import(*filter) : nullptr;
  if (!value || (filter && !condition))
    return failure();
  GenericYieldOp::create(builder, scope.file.locate(term.token.position), value, condition);

  for (auto [index, argument, extent] : llvm::zip(indices, block.getArguments(), loop.extents)) {
    if (target) {
      Value whole = getTensorExtents(target)[argument.getArgNumber()];
      if (extent && failed(requireEqual(argument.getLoc(), extent, whole,
                                        "index '" + index.name.text + "' must cover all of '" +
                                            getTensorName(target) + "'")))
        return failure();
      extent = whole;
    } else if (!extent) {
      extent = inferExtent(index.name, openIndices[argument]);
    }
    if (!extent)
      return failure();
    names.erase(index.name.text);
    openIndices.erase(argument);
  }
  return loop;
}

Value ExpressionImporter::inferExtent(const Token &name, ArrayRef<Use> uses) {
  if (uses.empty())
    return fail(name, formatv("the index '{0}' has no range, as it subscripts no dimension alone; "
                              "write a bound, as in '{0} < 3'",
                              name.text));
  const Use &first = uses.front();
  llvm::SmallDenseSet<Value> seen{first.extent};
  for (const Use &use : uses)
    if (seen.insert(use.extent).second &&
        failed(requireEqual(use.loc, first.extent, use.extent,
                            formatv("index '{0}' ranges over dimensions of both '{1}' and '{2}'",
                                    name.text, getTensorName(first.tensor),
                                    getTensorName(use.tensor)))))
      return nullptr;
  return first.extent;
}

LogicalResult ExpressionImporter::requireEqual(Location loc, Value lhs, Value rhs,
                                               const Twine &reason) {
  if (lhs == rhs)
    return success();
  if (lhs.getDefiningOp<GenericLiteralOp>() && rhs.getDefiningOp<GenericLiteralOp>())
    return emitError(loc) << reason << ", but the extents differ";
  OpBuilder outside = OpBuilder::atBlockEnd(kernel.getBody());
  Value equal =
      GenericApplyOp::create(outside, loc, outside.getNoneType(), Function::Eq, {lhs, rhs});
  GenericRequireOp::create(outside, loc, equal, /*implied=*/true, reason.str());
  return success();
}

} // namespace mlir::isaac::frontend
