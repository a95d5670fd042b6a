#include "Simulator/Fault.h"
#include "Simulator/Ptx/Lexer.h"
#include "Simulator/Ptx/Syntax.h"
#include "Simulator/Ptx/Type.h"

#include <bit>
#include <cctype>
#include <charconv>
#include <unordered_map>

namespace isaac::sim::ptx {
namespace {

constexpr unsigned maxScopeDepth = 64;
constexpr uint64_t maxVariableBytes = 1 << 24;

std::optional<Space> variableSpace(std::string_view directive) {
  if (directive == ".reg")
    return Space::Register;
  if (directive == ".param")
    return Space::Parameter;
  if (directive == ".local")
    return Space::Local;
  if (directive == ".shared")
    return Space::Shared;
  if (directive == ".global" || directive == ".const")
    return Space::Global;
  return std::nullopt;
}

class Parser {
public:
  explicit Parser(std::string_view text) : lexer(text) {}

  Module parseModule() {
    Module module;
    while (!lexer.peek().empty()) {
      if (lexer.accept(".visible") || lexer.accept(".weak") || skipAnnotation())
        continue;
      bool isExternal = lexer.accept(".extern");
      if (lexer.accept(".version")) {
        lexer.next();
      } else if (lexer.accept(".target")) {
        module.target = lexer.next();
      } else if (lexer.accept(".address_size")) {
        lexer.expect("64");
      } else if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
        parseFunction(module);
      } else if (variableSpace(lexer.peek())) {
        parseVariables(module.variables);
        module.variables.back().isExternal = isExternal;
      } else {
        refuse(lexer.peek());
      }
    }
    return module;
  }

private:
  [[noreturn]] void refuse(std::string_view token) {
    rejectPtx(lexer.line(), token.empty() ? "the text ends early"
                                          : concat("the simulator does not support '", token, "'"));
  }

  bool skipAnnotation() {
    if (lexer.peek() == ".loc" || lexer.peek() == ".file" || lexer.peek() == ".section") {
      lexer.skipLine();
      return true;
    }
    if (!lexer.accept(".pragma"))
      return false;
    lexer.next();
    lexer.expect(";");
    return true;
  }

  std::string_view parseName() {
    std::string_view name = lexer.peek();
    if (name.empty() || !(std::isalpha(static_cast<unsigned char>(name[0])) || name[0] == '_' ||
                          name[0] == '%' || name[0] == '$'))
      refuse(name);
    return lexer.next();
  }

  Term parseLiteral() {
    bool isNegative = lexer.accept("-");
    std::string_view token = lexer.peek(), digits = token;
    Term term;
    if (token.find('.') != std::string_view::npos) {
      double value = 0;
      if (std::from_chars(token.begin(), token.end(), value).ptr != token.end())
        refuse(token);
      term = {.bits = std::bit_cast<uint64_t>(isNegative ? -value : value), .isDecimal = true};
    } else {
      int base = 10;
      if (token.size() > 2 && token[0] == '0' &&
          std::isalpha(static_cast<unsigned char>(token[1]))) {
        base = token[1] == 'b' || token[1] == 'B' ? 2 : 16;
        digits.remove_prefix(2);
      }
      if (digits.ends_with('U'))
        digits.remove_suffix(1);
      auto [end, error] = std::from_chars(digits.begin(), digits.end(), term.bits, base);
      if (error != std::errc() || end != digits.end())
        refuse(token);
      term.bits = isNegative ? -term.bits : term.bits;
    }
    lexer.next();
    return term;
  }

  uint32_t parseCount() {
    uint64_t count = parseLiteral().bits;
    if (count > maxVariableBytes)
      rejectPtx(lexer.line(), concat(count, " is too large"));
    return count;
  }

  Term parseTerm() {
    std::string_view token = lexer.peek();
    if (token == "-" || (!token.empty() && std::isdigit(static_cast<unsigned char>(token[0]))))
      return parseLiteral();
    Term term{parseName()};
    if (lexer.accept("+") || lexer.peek() == "-")
      term.bits = parseLiteral().bits;
    return term;
  }

  void parseTermsUntil(std::string_view close, std::vector<Term> &terms) {
    if (lexer.accept(close))
      return;
    do
      terms.push_back(parseTerm());
    while (lexer.accept(","));
    lexer.expect(close);
  }

  Operand parseOperand() {
    Operand operand;
    if (lexer.peek() == "{" || lexer.peek() == "(") {
      operand.isList = true;
      parseTermsUntil(lexer.next() == "{" ? "}" : ")", operand.terms);
      return operand;
    }
    operand.isAddress = lexer.accept("[");
    operand.terms.push_back(parseTerm());
    if (operand.isAddress) {
      if (lexer.accept(",")) {
        lexer.expect("{");
        parseTermsUntil("}", operand.terms);
      }
      lexer.expect("]");
    } else if (lexer.accept("|")) {
      operand.terms.push_back(parseTerm());
    }
    return operand;
  }

  /// Parses what precedes a variable's name. Its size so far is that of one element.
  Variable parseVariableType() {
    Variable variable;
    std::optional<Space> space = variableSpace(lexer.peek());
    if (!space)
      refuse(lexer.peek());
    lexer.next();
    variable.space = *space;
    if (lexer.accept(".align"))
      variable.alignment = parseCount();
    std::optional<Type> type;
    if (lexer.peek().starts_with('.'))
      type = Type::named(lexer.peek().substr(1));
    if (!type || !std::has_single_bit(variable.alignment))
      refuse(lexer.peek());
    lexer.next();
    variable.bytes = type->bytes();
    variable.isPredicate = type->kind == Type::Predicate;
    variable.alignment = std::max(variable.alignment, variable.bytes);
    if (lexer.accept(".ptr")) {
      if (variableSpace(lexer.peek()))
        lexer.next();
      if (lexer.accept(".align"))
        parseCount();
    }
    return variable;
  }

  Variable parseDeclarator(Variable variable) {
    uint32_t elementBytes = variable.bytes;
    variable.name = parseName();
    if (lexer.accept("<")) {
      variable.count = parseCount();
      lexer.expect(">");
    } else if (lexer.accept("[")) {
      variable.bytes *= lexer.peek() == "]" ? 0 : parseCount();
      lexer.expect("]");
    }
    if (lexer.accept("=")) {
      for (const Term &term : parseOperand().terms) {
        if (!term.name.empty())
          refuse(term.name);
        auto bytes = std::bit_cast<std::array<std::byte, 8>>(term.bits);
        variable.initializer.insert(variable.initializer.end(), bytes.begin(),
                                    bytes.begin() + elementBytes);
      }
    }
    if (variable.space == Space::Global)
      variable.initializer.resize(variable.bytes);
    return variable;
  }

  void parseVariables(std::vector<Variable> &variables) {
    Variable type = parseVariableType();
    do
      variables.push_back(parseDeclarator(type));
    while (lexer.accept(","));
    lexer.expect(";");
  }

  std::vector<Variable> parseParameters() {
    std::vector<Variable> parameters;
    if (!lexer.accept("(") || lexer.accept(")"))
      return parameters;
    do
      parameters.push_back(parseDeclarator(parseVariableType()));
    while (lexer.accept(","));
    lexer.expect(")");
    return parameters;
  }

  Dim3 parseDim3() {
    Dim3 dims = {parseCount(), 1, 1};
    for (unsigned i = 1; i < 3 && lexer.accept(","); ++i)
      dims[i] = parseCount();
    return dims;
  }

  LaunchBounds parseBounds() {
    LaunchBounds bounds;
    while (lexer.peek().starts_with('.')) {
      if (lexer.accept(".reqntid"))
        bounds.requiredThreads = parseDim3();
      else if (lexer.accept(".maxntid"))
        bounds.maxThreads = parseDim3();
      else if (lexer.accept(".reqnctapercluster"))
        bounds.requiredCluster = parseDim3();
      else if (lexer.accept(".maxnreg"))
        bounds.maxRegisters = parseCount();
      else if (lexer.accept(".minnctapersm"))
        bounds.minBlocks = std::max(parseCount(), 1U);
      else if (lexer.accept(".maxclusterrank"))
        bounds.maxClusterBlocks = parseCount();
      else if (!lexer.accept(".explicitcluster") && !lexer.accept(".noreturn"))
        refuse(lexer.peek());
    }
    return bounds;
  }

  void parseStatement(Scope &scope) {
    Operation operation{.line = lexer.line()};
    if (lexer.accept("@")) {
      operation.guardIsNegated = lexer.accept("!");
      operation.guard = parseName();
    }
    operation.opcode = parseName();
    if (lexer.accept(":")) {
      if (lexer.accept(".branchtargets"))
        parseTermsUntil(";", jumpTables[operation.opcode] = {});
      else
        scope.statements.emplace_back(Label{operation.opcode});
      return;
    }
    if (lexer.peek() != ";") {
      do
        operation.operands.push_back(parseOperand());
      while (lexer.accept(","));
    }
    lexer.expect(";");
    if (operation.opcode == "brx.idx" || operation.opcode == "brx.idx.uni")
      scope.statements.emplace_back(expandJump(operation));
    else
      scope.statements.emplace_back(std::move(operation));
  }

  /// Spells an indexed branch as a test and a branch for each of its targets.
  Scope expandJump(const Operation &jump) {
    if (jump.operands.size() != 2 || jump.operands[1].isList || !jump.guard.empty())
      refuse(jump.opcode);
    constexpr std::string_view taken = "taken?";
    Scope scope{.variables = {{.name = taken}}};
    uint64_t index = 0;
    for (const Term &target : jumpTables[jump.operands[1].terms[0].name]) {
      Operand result{{Term{taken}}}, literal{{Term{.bits = index++}}};
      scope.statements.emplace_back(Operation{.opcode = "setp.eq.u32",
                                              .operands = {result, jump.operands[0], literal},
                                              .line = jump.line});
      scope.statements.emplace_back(Operation{
          .opcode = "bra", .guard = taken, .operands = {Operand{{target}}}, .line = jump.line});
    }
    scope.statements.emplace_back(Operation{.opcode = "trap", .line = jump.line});
    return scope;
  }

  Scope parseScope(unsigned depth) {
    if (depth > maxScopeDepth)
      rejectPtx(lexer.line(), "scopes are nested too deeply");
    Scope scope;
    lexer.expect("{");
    while (!lexer.accept("}")) {
      if (lexer.peek() == "{")
        scope.statements.emplace_back(parseScope(depth + 1));
      else if (variableSpace(lexer.peek()))
        parseVariables(scope.variables);
      else if (!skipAnnotation() && !lexer.accept(";"))
        parseStatement(scope);
    }
    return scope;
  }

  void parseFunction(Module &module) {
    Function function;
    function.isEntry = lexer.next() == ".entry";
    function.results = parseParameters();
    function.name = parseName();
    function.parameters = parseParameters();
    function.bounds = parseBounds();
    if (lexer.accept(";"))
      return;
    function.body = parseScope(0);
    module.functions.push_back(std::move(function));
  }

  Lexer lexer;
  std::unordered_map<std::string_view, std::vector<Term>> jumpTables;
};

} // namespace

Module parse(std::string_view text) { return Parser(text).parseModule(); }

} // namespace isaac::sim::ptx
