// A recursive-descent parser. Each method returns null or failure once it has reported a fault.
#include "Frontend/Limits.h"
#include "Frontend/Operators.h"
#include "Frontend/Syntax.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <array>
#include <cmath>

namespace mlir::isaac::frontend {
namespace {

/// How tightly the right operand binds. `**` groups to the right and takes a sign: `2 ** -x ** 2`.
Precedence rightOperandOf(Precedence precedence) {
  return precedence == Precedence::Power
             ? Precedence::Sign
             : static_cast<Precedence>(llvm::to_underlying(precedence) + 1);
}

/// Writes tokens on one line, with a space wherever the source has anything between them.
std::string spell(ArrayRef<Token> tokens) {
  std::string text;
  for (auto [i, token] : llvm::enumerate(tokens)) {
    if (i > 0 && tokens[i - 1].text.end() != token.text.begin())
      text += ' ';
    text += token.text;
  }
  return text;
}

class Parser {
public:
  Parser(const SourceFile &file, ArrayRef<Token> tokens, FileSyntax &syntax)
      : file(file), tokens(tokens), syntax(syntax) {}

  LogicalResult parseFile() {
    for (skipSeparators(); peek().kind != Token::Kind::FileEnd; skipSeparators()) {
      if (!at("kernel") && !at("fn"))
        return expected("'kernel' or 'fn'");
      if (failed(take().text == "fn" ? parseFunction() : parseKernel()))
        return failure();
    }
    return success();
  }

private:
  // Tokens.

  const Token &peek(size_t ahead = 0) const { return tokens[std::min(ahead, tokens.size() - 1)]; }
  bool at(StringRef text) const { return peek().text == text; }

  const Token &take() {
    const Token &token = tokens.front();
    if (token.kind != Token::Kind::FileEnd)
      tokens = tokens.drop_front();
    return token;
  }

  bool takeIf(StringRef text) {
    if (!at(text))
      return false;
    take();
    return true;
  }

  /// Takes `word` where a name follows it, which is where it can't be a name itself.
  bool takeIntroducer(StringRef word) { return peek(1).kind == Token::Kind::Name && takeIf(word); }

  void skipLineEnds() {
    while (peek().kind == Token::Kind::LineEnd)
      take();
  }

  void skipSeparators() {
    while (peek().kind == Token::Kind::LineEnd || at(";"))
      take();
  }

  LogicalResult expected(const Twine &what) {
    InFlightDiagnostic error = file.error(peek().position) << "expected " << what << ", found ";
    if (peek().kind == Token::Kind::LineEnd)
      return error << "the end of the line";
    if (peek().kind == Token::Kind::FileEnd)
      return error << "the end of the file";
    return error << "'" << peek().text << "'";
  }

  LogicalResult expect(StringRef text) {
    return takeIf(text) ? success() : expected("'" + text + "'");
  }

  LogicalResult parseName(const Twine &what, Token &name) {
    if (peek().kind != Token::Kind::Name)
      return expected(what);
    name = take();
    return success();
  }

  /// Parses items up to `closer`, with an optional trailing comma.
  LogicalResult parseList(StringRef closer, function_ref<LogicalResult()> parseItem) {
    for (skipLineEnds(); !takeIf(closer); skipLineEnds()) {
      if (failed(parseItem()))
        return failure();
      skipLineEnds();
      if (!at(closer) && !takeIf(","))
        return expected("',' or '" + closer + "'");
    }
    return success();
  }

  LogicalResult checkLimit(size_t count, size_t limit, const Token &token, StringRef what) {
    if (count <= limit)
      return success();
    return file.error(token.position) << "over the limit of " << limit << " " << what;
  }

  // Declarations.

  LogicalResult parseFunction() {
    FunctionSyntax &function = syntax.functions.emplace_back();
    auto parseParameter = [&] {
      return parseName("a parameter's name", function.parameters.emplace_back());
    };
    if (failed(parseName("the function's name", function.name)) || failed(expect("(")) ||
        failed(parseList(")", parseParameter)) || failed(expect("=")) ||
        failed(checkLimit(function.parameters.size(), limits::functionParameters, function.name,
                          "parameters")))
      return failure();
    skipLineEnds();
    function.body = parseExpression();
    return function.body ? expectStatementEnd() : failure();
  }

  LogicalResult parseKernel() {
    KernelSyntax &kernel = syntax.kernels.emplace_back();
    if (failed(parseName("the kernel's name", kernel.name)) || failed(parseSignature(kernel)) ||
        failed(checkLimit(kernel.parameters.size() + kernel.typeVariables.size(),
                          limits::kernelParameters, kernel.name, "parameters")) ||
        failed(expect("{")))
      return failure();
    for (skipSeparators(); !takeIf("}"); skipSeparators()) {
      if (failed(checkLimit(kernel.statements.size() + 1, limits::statements, peek(),
                            "statements in a kernel")) ||
          failed(parseStatement(kernel.statements.emplace_back())) || failed(expectStatementEnd()))
        return failure();
    }
    return success();
  }

  LogicalResult parseTypeVariable(KernelSyntax &kernel) {
    if (failed(parseName("a type variable", kernel.typeVariables.emplace_back())))
      return failure();
    if (!takeIf("="))
      return success();
    TypeDefaultSyntax &fallback = kernel.typeDefaults.emplace_back(kernel.typeVariables.back());
    fallback.isWide = peek(1).text == "(" && takeIf("wide") && takeIf("(");
    if (failed(parseName("a type", fallback.type)))
      return failure();
    return fallback.isWide ? expect(")") : success();
  }

  LogicalResult parseSignature(KernelSyntax &kernel) {
    auto parseParameters = [&](bool areOutputs) {
      skipLineEnds();
      auto parseOne = [&] { return parseParameter(kernel.parameters.emplace_back(), areOutputs); };
      if (failed(expect("(")) || failed(parseList(")", parseOne)))
        return failure();
      skipLineEnds();
      return success();
    };
    if ((takeIf("<") && failed(parseList(">", [&] { return parseTypeVariable(kernel); }))) ||
        failed(parseParameters(false)))
      return failure();
    return takeIf("->") ? parseParameters(true) : success();
  }

  LogicalResult parseParameter(ParameterSyntax &parameter, bool isOutput) {
    parameter.isConst = !isOutput && takeIntroducer("const");
    if (isOutput)
      parameter.role = ParameterRole::Output;
    else if (!parameter.isConst && takeIntroducer("inout"))
      parameter.role = ParameterRole::InOut;
    if (failed(parseName("a parameter's name", parameter.name)))
      return failure();

    if (!parameter.isConst) {
      if (failed(expect(":")) || failed(parseName("an element type", parameter.type)))
        return failure();
      if (takeIf("[")) {
        if (failed(parseExpressions("]", parameter.shape)))
          return failure();
        return checkLimit(parameter.shape.size(), limits::rank, parameter.name, "dimensions");
      }
      if (parameter.role != ParameterRole::Input)
        return expected("a shape, as in '" + parameter.type.text + "[N]' or '" +
                        parameter.type.text + "[]'");
      parameter.role = ParameterRole::Scalar;
    }
    if (!takeIf("="))
      return success();
    parameter.defaultValue = parseExpression();
    return success(parameter.defaultValue != nullptr);
  }

  // Statements.

  LogicalResult expectStatementEnd() {
    bool ends = peek().kind == Token::Kind::LineEnd || at(";") || at("}");
    return ends ? success() : expected("an operator or the end of the statement");
  }

  LogicalResult parseStatement(StatementSyntax &statement) {
    if (at("require") && peek(1).text != "[" && peek(1).text != "=") {
      statement.kind = StatementSyntax::Kind::Require;
      statement.name = take();
      ArrayRef<Token> start = tokens;
      statement.value = parseExpression();
      statement.text = spell(start.drop_back(tokens.size()));
      return success(statement.value != nullptr);
    }
    bool isLet = takeIntroducer("let");
    statement.kind = isLet ? StatementSyntax::Kind::Let : StatementSyntax::Kind::Assign;
    statement.name = peek();
    bool isBareCall = !isLet && peek().kind == Token::Kind::Name && peek(1).text == "(";
    if (!isBareCall && failed(parseLeftSide(statement)))
      return failure();
    statement.value = parseExpression();
    return success(statement.value != nullptr);
  }

  /// Parses up to the `=` or the `+=`, and takes it.
  LogicalResult parseLeftSide(StatementSyntax &statement) {
    do {
      StringRef what = statement.results.empty() ? "a statement or '}'" : "a name";
      if (failed(parseName(what, statement.results.emplace_back())))
        return failure();
    } while (takeIf(","));
    statement.hasBrackets = statement.results.size() == 1 && takeIf("[");
    auto parseOne = [&] { return parseSubscript(statement.subscripts.emplace_back()); };
    if ((statement.hasBrackets && failed(parseList("]", parseOne))) ||
        failed(checkLimit(statement.subscripts.size(), limits::rank, statement.name, "dimensions")))
      return failure();
    if (!at("+="))
      return expect("=");
    if (statement.kind == StatementSyntax::Kind::Let)
      return file.error(peek().position)
             << "a 'let' can't be a scatter, as it has no shape; write the sum, as in "
                "'let t[v < V] = sum(x[n] for n if key[n] == v)'";
    statement.kind = StatementSyntax::Kind::Add;
    take();
    return success();
  }

  LogicalResult parseSubscript(SubscriptSyntax &subscript) {
    if (peek().kind == Token::Kind::Name && peek(1).text == "<") {
      subscript.value = &makeNode(Node::Kind::Name, take());
      take();
      subscript.bound = parseExpression(Precedence::BitOr);
      return success(subscript.bound != nullptr);
    }
    subscript.value = parseExpression();
    return success(subscript.value != nullptr);
  }

  LogicalResult parseIndex(std::vector<IndexSyntax> &indices) {
    IndexSyntax &index = indices.emplace_back();
    if (failed(parseName("a new index", index.name)))
      return failure();
    if (!takeIf("<"))
      return success();
    index.bound = parseExpression(Precedence::BitOr);
    return success(index.bound != nullptr);
  }

  // Expressions.

  Node &makeNode(Node::Kind kind, const Token &token) {
    Node &node = syntax.nodes.emplace_back();
    node.kind = kind;
    node.token = token;
    return node;
  }

  /// Returns `node`, now that it has its operands, unless one failed or the tree is too high.
  const Node *finish(Node &node) {
    for (const Node *operand : node.operands) {
      if (!operand)
        return nullptr;
      node.height = std::max(node.height, operand->height + 1);
    }
    return failed(checkNesting(node.height, node.token)) ? nullptr : &node;
  }

  LogicalResult checkNesting(size_t levels, const Token &token) {
    return checkLimit(levels, limits::nesting, token, "levels of nesting in an expression");
  }

  const Node *makeOperator(const Token &token, Function function, ArrayRef<const Node *> operands) {
    Node &node = makeNode(Node::Kind::Operator, token);
    node.function = function;
    node.operands.assign(operands);
    return finish(node);
  }

  LogicalResult parseExpressions(StringRef closer, SmallVectorImpl<const Node *> &nodes) {
    return parseList(closer, [&] { return success(nodes.emplace_back(parseExpression())); });
  }

  /// Parses as much as operators of at least the precedence `loosest` hold together.
  const Node *parseExpression(Precedence loosest = Precedence::Or) {
    llvm::SaveAndRestore deeper(depth, depth + 1);
    if (failed(checkNesting(depth, peek())))
      return nullptr;
    const Node *left = parsePrefix(loosest);
    const Node *lastCompared = nullptr;
    while (left) {
      const auto *op =
          llvm::find_if(binaryOperators, [&](const auto &entry) { return at(entry.spelling); });
      if (op == binaryOperators.end() || op->precedence < loosest)
        break;
      const Token &token = take();
      const Node *right = parseExpression(rightOperandOf(op->precedence));
      if (!right)
        return nullptr;
      bool compares = op->precedence == Precedence::Comparison;
      if (compares && lastCompared) // `a < b < c` is `a < b and b < c`.
        left = makeOperator(token, Function::And,
                            {left, makeOperator(token, op->function, {lastCompared, right})});
      else
        left = makeOperator(token, op->function, {left, right});
      lastCompared = compares ? right : nullptr;
    }
    return left;
  }

  const Node *parsePrefix(Precedence loosest) {
    const Token &token = peek();
    if (loosest <= Precedence::Not && takeIf("not"))
      return makeOperator(token, Function::Not, parseExpression(Precedence::Not));
    if (takeIf("-"))
      return makeOperator(token, Function::Neg, parseExpression(Precedence::Sign));
    if (takeIf("+"))
      return parseExpression(Precedence::Sign);
    if (takeIf("(")) {
      const Node *inner = parseExpression();
      return inner && succeeded(expect(")")) ? inner : nullptr;
    }
    if (token.kind == Token::Kind::Integer || token.kind == Token::Kind::Float)
      return parseNumber(take());
    if (token.kind != Token::Kind::Name) {
      // The next token is often the operand that a stray operator stands before.
      bool hasNext = !token.text.empty() && !peek(1).text.empty();
      if (hasNext)
        file.error(token.position) << "expected an expression, found '" << token.text
                                   << "' before '" << peek(1).text << "'";
      else
        (void)expected("an expression");
      return nullptr;
    }

    Node &node = makeNode(Node::Kind::Name, take());
    if (takeIf("[")) {
      node.kind = Node::Kind::Subscript;
      if (failed(parseExpressions("]", node.operands)))
        return nullptr;
    } else if (takeIf("(")) {
      node.kind = Node::Kind::Call;
      if (failed(parseList(")", [&] { return parseArgument(node); })))
        return nullptr;
    }
    return finish(node);
  }

  /// Parses an argument of `call`, which becomes a reduction if `for` follows its first or second.
  LogicalResult parseArgument(Node &call) {
    if (peek().kind == Token::Kind::Name && peek(1).text == "=") {
      call.keywords.push_back(take());
      take();
    } else if (!call.keywords.empty()) {
      return expected("a keyword, as the argument before has one");
    }
    if (!call.operands.emplace_back(parseExpression()))
      return failure();
    if (call.operands.size() > 2 || !call.keywords.empty() || !takeIf("for"))
      return success();
    call.hasRank = call.operands.size() == 2;
    call.kind = Node::Kind::Reduction;
    do {
      if (failed(parseIndex(call.indices)))
        return failure();
    } while (takeIf("for") || (takeIf(",") && !at(")") && !at("if")));
    if (takeIf("if")) {
      if (!call.operands.emplace_back(parseExpression()))
        return failure();
      takeIf(",");
    }
    return at(")") ? success() : expected("')'");
  }

  const Node *parseNumber(const Token &token) {
    Node &node = makeNode(Node::Kind::Literal, token);
    Builder builder(file.getContext());
    StringRef digits = token.text;
    bool isFloat = token.kind == Token::Kind::Float;
    bool isHex = digits.consume_front_insensitive("0x");
    double real = 0;
    uint64_t integer = 0;
    if (isFloat ? !llvm::to_float(digits, real)
                : digits.empty() || !llvm::all_of(digits, isHex ? llvm::isHexDigit : llvm::isDigit))
      file.error(token.position) << "'" << token.text << "' is not a number";
    else if (isFloat ? std::isinf(real) : digits.getAsInteger(isHex ? 16 : 10, integer))
      file.error(token.position) << "the literal " << token.text << " doesn't fit in "
                                 << (isFloat ? "f64" : "u64");
    else if (isFloat)
      node.literal = builder.getF64FloatAttr(real);
    else
      node.literal = builder.getI64IntegerAttr(static_cast<int64_t>(integer));
    node.isUnsigned = !llvm::isUInt<63>(integer);
    return node.literal ? &node : nullptr;
  }

  const SourceFile &file;
  ArrayRef<Token> tokens;
  FileSyntax &syntax;
  size_t depth = 0;
};

} // namespace

LogicalResult parse(const SourceFile &file, FileSyntax &syntax) {
  FailureOr<std::vector<Token>> tokens = lex(file);
  if (failed(tokens))
    return failure();
  return Parser(file, *tokens, syntax).parseFile();
}

} // namespace mlir::isaac::frontend
