#include "Frontend/ExpressionImporter.h"

#include "Frontend/Limits.h"
#include "Frontend/Literals.h"
#include "isaac/ElementType.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numbers>

namespace mlir::isaac::frontend {

using llvm::formatv;

static Attribute findConstant(Builder builder, StringRef name) {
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

ExpressionImporter::ExpressionImporter(Sources &sources, GenericKernelOp kernel)
    : names{&sources.getOwn()}, sources(sources), kernel(kernel),
      builder(OpBuilder::atBlockEnd(kernel.getBody())) {}

Value ExpressionImporter::fail(const Token &token, const Twine &message) {
  getFile().error(token.position) << message;
  return nullptr;
}

LogicalResult ExpressionImporter::declare(const Token &name, Value value) {
  if (!names.values.try_emplace(name.text, value).second)
    return getFile().error(name.position) << "'" << name.text << "' is already defined";
  if (value && value.getDefiningOp<GenericSymbolOp>())
    invariants.insert(value);
  return success();
}

std::optional<std::string> ExpressionImporter::findType(StringRef name) const {
  if (auto variable = names.types.find(name); variable != names.types.end())
    return variable->second;
  if (isDeclared(name) || !::isaac::parseElementType(name))
    return std::nullopt;
  return name.str();
}

bool ExpressionImporter::isFunction(StringRef name) const {
  return findType(name) || findFunction(name) || names.scope->functions.contains(name) ||
         name == "from_bits" || name == "to_bits";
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

Value ExpressionImporter::createExtent(Value invariant) {
  if (!LiteralFolder().fold(invariant))
    return invariant;
  Value &extent = extents[invariant];
  if (!extent) {
    OpBuilder outside = OpBuilder::atBlockEnd(kernel.getBody());
    extent =
        GenericCastOp::create(outside, invariant.getLoc(), outside.getNoneType(), invariant, "i64");
    invariants.insert(extent);
  }
  return extent;
}

Value ExpressionImporter::import(const Node &node) {
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > limits::nesting)
    return fail(node.token, "over the limit of " + Twine(limits::nesting) +
                                " levels of nesting in an expression, with its functions inlined");
  if (++sources.terms > limits::terms)
    return fail(node.token, "over the limit of " + Twine(limits::terms) +
                                " terms in a file, with its functions inlined");
  if (node.kind == Node::Kind::Reduction)
    return importReduction(node);
  if (StringRef name = node.token.text; node.kind == Node::Kind::Call) {
    if (!isFunction(name) && !isDeclared(name) && sources.findKernel(*names.scope, name))
      return fail(node.token, formatv("'{0}' is a kernel, so its call is a statement of its own, "
                                      "as in 'let y = {0}(x)'",
                                      name));
    if (!node.keywords.empty())
      return fail(node.keywords.front(), "only a kernel takes arguments by keyword");
    if (takesFormat(node))
      return importBits(node);
  }

  SmallVector<Value, 4> operands;
  for (const Node *operand : node.operands)
    if (!operands.emplace_back(import(*operand)))
      return nullptr;
  switch (node.kind) {
  case Node::Kind::Literal: {
    Value literal = createLiteral(locate(node.token), node.literal);
    if (!node.isUnsigned)
      return literal;
    return GenericCastOp::create(builder, locate(node.token), builder.getNoneType(), literal,
                                 "u64");
  }
  case Node::Kind::Operator:
    return createApply(locate(node.token), node.function, operands);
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
  if (findType(name))
    return fail(node.token, "'" + name + "' is a type, not a value");
  if (names.scope->functions.contains(name))
    return fail(node.token, "'" + name + "' is a function, not a value");
  if (Attribute constant = findConstant(builder, name))
    return createLiteral(locate(node.token), constant);
  return fail(node.token, "'" + name + "' is not defined");
}

Value ExpressionImporter::importRead(const Token &name, ValueRange subscripts) {
  if (!isDeclared(name.text))
    return fail(name, "'" + name.text + "' is not defined");
  Value tensor = lookUp(name.text);
  if (!tensor || !isTensor(tensor))
    return fail(name, "'" + name.text + "' is not a tensor, so it takes no subscripts");
  if (tensor == scattered)
    return fail(name, "a scatter into '" + name.text + "' can't read it; a 'let' before it can");
  auto parameter = tensor.getDefiningOp<GenericParameterOp>();
  if (parameter && parameter.getRole() == ParameterRole::Output)
    return fail(name, "the output '" + name.text + "' is read before it is assigned");
  OperandRange extents = getTensorExtents(tensor);
  if (subscripts.size() != extents.size())
    return fail(name,
                formatv("'{0}' has rank {1}, but is read with {2} subscript{3}", name.text,
                        extents.size(), subscripts.size(), subscripts.size() == 1 ? "" : "s"));

  Location loc = locate(name);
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
  const FunctionSyntax *own = isDeclared(name) ? nullptr : names.scope->functions.lookup(name);
  if (own)
    return checkArity(own->parameters.size()) ? inlineCall(*own, arguments, node.token) : nullptr;

  Location loc = locate(node.token);
  if (std::optional<std::string> type = findType(name)) {
    if (!checkArity(1))
      return nullptr;
    return measure(GenericCastOp::create(builder, loc, builder.getNoneType(), arguments[0], *type),
                   arguments);
  }
  if (std::optional<Function> function = findFunction(name))
    return checkArity(getArity(*function)) ? createApply(loc, *function, arguments) : nullptr;
  if (std::optional<Reduction> kind = symbolizeReduction(name))
    return fail(node.token, formatv("'{0}' needs indices, as in '{0}({1}x[i] for i)'", name,
                                    takesRank(*kind) ? "r, " : ""));
  return fail(node.token, "there is no function named '" + name + "'");
}

bool ExpressionImporter::takesFormat(const Node &node) const {
  StringRef name = node.token.text;
  return node.kind == Node::Kind::Call && (name == "from_bits" || name == "to_bits") &&
         !isDeclared(name) && !names.scope->functions.contains(name);
}

Value ExpressionImporter::importBits(const Node &node) {
  StringRef name = node.token.text;
  std::optional<std::string> format;
  if (node.operands.size() == 2 && node.operands[0]->kind == Node::Kind::Name) {
    StringRef word = node.operands[0]->token.text;
    format = isPackedFormat(word) && !isDeclared(word) ? word.str() : findType(word);
  }
  if (!format)
    return fail(node.token, formatv("'{0}' takes a type and a number, as in '{0}(f16, x)'", name));
  Value operand = import(*node.operands[1]);
  if (!operand)
    return nullptr;
  Location loc = locate(node.token);
  Type none = builder.getNoneType();
  if (name == "from_bits")
    return measure(GenericFromBitsOp::create(builder, loc, none, operand, *format), operand);
  return measure(GenericToBitsOp::create(builder, loc, none, operand, *format), operand);
}

Value ExpressionImporter::inlineCall(const FunctionSyntax &function, ValueRange arguments,
                                     const Token &call) {
  if (llvm::is_contained(calls, &function))
    return fail(call, "'" + call.text + "' calls itself; functions are inlined and can't recurse");
  names.scope->inlined.insert(&function);
  // The body sees only its parameters.
  Names callerNames = std::exchange(names, Names{names.scope});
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
  if (isDeclared(name) || names.scope->functions.contains(name))
    return fail(node.token,
                "'" + name + "' is not a reduction here: the program defines that name");
  if (node.hasRank != takesRank(*kind))
    return fail(node.token, formatv("'{0}' is written as in '{0}({1}x[i] for i)'", name,
                                    node.hasRank ? "" : "r, "));
  if ((kind == Reduction::ArgMax || kind == Reduction::ArgMin || node.hasRank) &&
      node.indices.size() > 1)
    return fail(node.indices[1].name, "'" + name + "' takes only one index");

  ArrayRef<const Node *> operands = node.operands;
  Value rank = node.hasRank ? import(*operands.consume_front()) : nullptr;
  if (node.hasRank && !rank)
    return nullptr;
  FailureOr<Loop> loop = importLoop(node.indices, [&](OpBuilder &inside, Loop &) {
    Value term = import(*operands[0]);
    Value filter = term && operands.size() > 1 ? import(*operands[1]) : nullptr;
    if (!term || (operands.size() > 1 && !filter))
      return failure();
    GenericYieldOp::create(inside, locate(operands[0]->token), term, filter);
    return success();
  });
  if (failed(loop))
    return nullptr;
  auto reduce = GenericReduceOp::create(builder, locate(node.token), builder.getNoneType(), *kind,
                                        loop->extents, rank);
  reduce.getRegion().takeBody(*loop->region);
  SmallVector<Value> inputs(reduce.getBody()->back().getOperands());
  if (rank)
    inputs.push_back(rank);
  return measure(reduce, inputs);
}

void ExpressionImporter::findNewIndices(const Node &node, std::vector<IndexSyntax> &indices) const {
  // A chain of comparisons shares its operands.
  DenseSet<const Node *> seen;
  std::vector<IndexSyntax> reduced;
  auto visit = [&](auto &self, const Node &part) -> void {
    StringRef name = part.token.text;
    auto isNamed = [&](const IndexSyntax &index) { return index.name.text == name; };
    // The statement is refused for its indices in any case, and the searches must stay short.
    if (!seen.insert(&part).second || indices.size() + reduced.size() > 2 * limits::indices)
      return;
    if (part.kind == Node::Kind::Name && !isDeclared(name) && llvm::none_of(indices, isNamed) &&
        llvm::none_of(reduced, isNamed) && (&part == &node || !findConstant(builder, name)))
      indices.push_back({part.token});
    llvm::append_range(reduced, part.indices);
    for (const Node *operand :
         ArrayRef(part.operands).drop_front(takesFormat(part) && !part.operands.empty()))
      self(self, *operand);
    reduced.resize(reduced.size() - part.indices.size());
  };
  visit(visit, node);
}

FailureOr<ExpressionImporter::Loop>
ExpressionImporter::importLoop(ArrayRef<IndexSyntax> indices,
                               function_ref<LogicalResult(OpBuilder &, Loop &)> buildBody) {
  if (openIndices.size() + indices.size() > limits::indices)
    return getFile().error(indices.front().name.position)
           << "over the limit of " << limits::indices << " indices in scope";
  Loop loop{std::make_unique<Region>(), {}};
  Block &block = loop.region->emplaceBlock();
  for (const IndexSyntax &index : indices) {
    if (isDeclared(index.name.text) || names.scope->functions.contains(index.name.text))
      return getFile().error(index.name.position)
             << "the index '" << index.name.text << "' reuses a name that is in scope";
    loop.extents.push_back(index.bound ? import(*index.bound) : nullptr);
    if (index.bound && !loop.extents.back())
      return failure();
    if (index.bound && !invariants.contains(loop.extents.back()))
      return getFile().error(index.name.position)
             << "the bound of '" << index.name.text << "' may use only extents, consts and "
             << "literals; a reduction can leave terms out with 'if'";
    Value argument = block.addArgument(builder.getNoneType(), locate(index.name));
    names.values[index.name.text] = argument;
    openIndices.try_emplace(argument);
  }

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&block);
  if (failed(buildBody(builder, loop)))
    return failure();

  for (auto [index, argument, extent] : llvm::zip(indices, block.getArguments(), loop.extents)) {
    if (!extent)
      extent = inferExtent(index.name, openIndices[argument]);
    if (!extent)
      return failure();
    names.values.erase(index.name.text);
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
  for (Value *side : {&lhs, &rhs})
    if (auto cast = side->getDefiningOp<GenericCastOp>(); cast && isInvariant(cast))
      *side = cast.getOperand();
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
