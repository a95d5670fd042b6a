// Emits the expressions of one kernel, and keeps the names that they may use.

#ifndef ISAAC_FRONTEND_EXPRESSIONIMPORTER_H
#define ISAAC_FRONTEND_EXPRESSIONIMPORTER_H

#include "Frontend/Sources.h"

namespace mlir::isaac::frontend {

/// What names mean in the body of one kernel or function.
struct Names {
  FileScope *scope;
  /// A type variable's is null.
  llvm::StringMap<Value> values;
  /// What the IR calls each type variable.
  llvm::StringMap<std::string> types;
};

/// Each method returns null or failure once it has reported a fault.
class ExpressionImporter {
public:
  /// The indices of a statement or a reduction, with the region that they are the arguments of.
  struct Loop {
    std::unique_ptr<Region> region;
    SmallVector<Value> extents;
  };

  ExpressionImporter(Sources &sources, GenericKernelOp kernel);

  /// Gives `name` a meaning. A null `value` makes it a type variable.
  LogicalResult declare(const Token &name, Value value);
  void redeclare(StringRef name, Value value) { names.values[name] = value; }
  Value lookUp(StringRef name) const { return names.values.lookup(name); }
  bool isDeclared(StringRef name) const { return names.values.contains(name); }
  /// What the IR calls the element type or type variable `name`, if it is one.
  std::optional<std::string> findType(StringRef name) const;
  /// Whether `name(...)` is a cast or a function of numbers.
  bool isFunction(StringRef name) const;
  /// Whether `value` is made of extents, consts and literals.
  bool isInvariant(Value value) const { return invariants.contains(value); }
  const SourceFile &getFile() const { return names.scope->file; }
  Location locate(const Token &token) const { return getFile().locate(token.position); }

  Value import(const Node &node);
  Value inlineCall(const FunctionSyntax &function, ValueRange arguments, const Token &call);

  /// Makes a region over `indices`, which `buildBody` fills. The extents that it leaves null are
  /// those of the dimensions that each index subscripts.
  FailureOr<Loop> importLoop(ArrayRef<IndexSyntax> indices,
                             function_ref<LogicalResult(OpBuilder &, Loop &)> buildBody);
  /// Appends the names in `node` that mean nothing yet, in the order in which they first appear.
  void findNewIndices(const Node &node, std::vector<IndexSyntax> &indices) const;

  LogicalResult requireEqual(Location loc, Value lhs, Value rhs, const Twine &reason);
  Value createLiteral(Location loc, Attribute value);
  Value createApply(Location loc, Function function, ValueRange arguments);
  /// An invariant as an `i64`. A literal alone would take the type of what it meets.
  Value createExtent(Value invariant);

  Names names;
  /// The tensor of the scatter that is being imported, which can't be read.
  Value scattered;

private:
  /// A dimension that an index subscripts alone.
  struct Use {
    Value tensor;
    Value extent;
    Location loc;
  };

  Value importName(const Node &node);
  Value importCall(const Node &node, ValueRange arguments);
  bool takesFormat(const Node &node) const;
  Value importBits(const Node &node);
  Value importReduction(const Node &node);
  Value importRead(const Token &name, ValueRange subscripts);
  Value inferExtent(const Token &name, ArrayRef<Use> uses);

  /// Returns the result of `op`, unless it nests too deeply over `operands`.
  Value measure(Operation *op, ValueRange operands);
  Value fail(const Token &token, const Twine &message);

  Sources &sources;
  GenericKernelOp kernel;
  OpBuilder builder;
  /// The indices in scope.
  DenseMap<Value, SmallVector<Use>> openIndices;
  /// The functions being inlined, outermost first.
  SmallVector<const FunctionSyntax *> calls;
  size_t depth = 0;
  DenseMap<Value, size_t> heights;
  /// Literals, and operators on them and on symbols, are emitted once at the kernel's level. So an
  /// extent written twice is one value.
  DenseMap<Attribute, Value> literals;
  DenseMap<std::tuple<Function, Value, Value, Value>, Value> invariantOperators;
  DenseMap<Value, Value> extents;
  DenseSet<Value> invariants;
};

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_EXPRESSIONIMPORTER_H
