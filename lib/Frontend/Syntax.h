// The syntax tree. It points into the source text, and knows nothing of what names mean.

#ifndef ISAAC_FRONTEND_SYNTAX_H
#define ISAAC_FRONTEND_SYNTAX_H

#include "Frontend/Lexer.h"
#include "dialect/GenericOps.h"

#include <deque>
#include <vector>

namespace mlir::isaac::frontend {

struct Node;

/// `i` or `i < N`, on the left of a statement or after `for`.
struct IndexSyntax {
  Token name;
  const Node *bound = nullptr;
};

/// An expression.
struct Node {
  enum class Kind : uint8_t {
    Literal,   // 1, 2.5
    Name,      // x
    Operator,  // a + b
    Subscript, // x[i, j]
    Call,      // f(a, b)
    Reduction, // sum(term for i if filter)
  };

  Kind kind;
  /// The literal, the name or the operator.
  Token token;
  /// A reduction's are any rank, its term, and then any filter.
  SmallVector<const Node *, 2> operands;
  bool hasRank = false;
  /// A literal too large for an `i64`, which is a `u64`.
  bool isUnsigned = false;
  /// The names of a call's last arguments, as in `top_k(x, K=8)`.
  std::vector<Token> keywords;
  Function function = Function::Add;
  TypedAttr literal;
  std::vector<IndexSyntax> indices;
  size_t height = 1;
};

struct ParameterSyntax {
  Token name;
  bool isConst = false;
  /// The rest but `defaultValue` is unset for a const.
  ParameterRole role = ParameterRole::Input;
  Token type{};
  SmallVector<const Node *> shape;
  const Node *defaultValue = nullptr;
};

/// An expression on the left of a statement. Only a name has a bound.
struct SubscriptSyntax {
  const Node *value = nullptr;
  const Node *bound = nullptr;
};

struct StatementSyntax {
  enum class Kind : uint8_t { Assign, Add, Let, Require };

  Kind kind;
  /// The first tensor that is defined, the kernel of a call that has no results, or `require`.
  Token name;
  /// All the tensors that are defined. Only a call may have other than one.
  SmallVector<Token, 1> results;
  bool hasBrackets = false;
  std::vector<SubscriptSyntax> subscripts;
  const Node *value = nullptr;
  /// A requirement as it was written, on one line.
  std::string text;
};

/// `U = T` or `S = wide(T)`, for when neither an argument nor a keyword binds the variable.
struct TypeDefaultSyntax {
  Token variable;
  Token type;
  bool isWide = false;
};

struct KernelSyntax {
  Token name;
  std::vector<Token> typeVariables;
  std::vector<TypeDefaultSyntax> typeDefaults;
  /// Outputs come last.
  std::vector<ParameterSyntax> parameters;
  std::vector<StatementSyntax> statements;
};

struct FunctionSyntax {
  Token name;
  std::vector<Token> parameters;
  const Node *body = nullptr;
};

struct FileSyntax {
  std::vector<FunctionSyntax> functions;
  std::vector<KernelSyntax> kernels;
  /// Owns every node.
  std::deque<Node> nodes;
};

/// Parses `file` into `syntax`, and reports the first fault.
LogicalResult parse(const SourceFile &file, FileSyntax &syntax);

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_SYNTAX_H
