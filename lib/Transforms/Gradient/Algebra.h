// Generic expressions as shared terms, in which equal formulas are one pointer. Differentiating is
// mostly substituting and regrouping, which ops in regions would make slow and long-winded.

#ifndef ISAAC_TRANSFORMS_GRADIENT_ALGEBRA_H
#define ISAAC_TRANSFORMS_GRADIENT_ALGEBRA_H

#include "dialect/GenericOps.h"
#include "isaac/ElementType.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/FoldingSet.h"
#include "llvm/ADT/SetVector.h"

#include <deque>
#include <map>

namespace mlir::isaac::gradient {

using ::isaac::ElementType;

struct Node;
using Term = const Node *;
using Terms = SmallVector<Term, 4>;
using Substitution = llvm::SmallDenseMap<Term, Term, 8>;

/// `Float` includes complex numbers.
enum class Domain : uint8_t { Bool, Integer, Float };

/// What can make a value complex: a bit for each type variable, and this one.
constexpr uint64_t alwaysComplex = 1;

/// An element type or a type variable.
struct TypeName {
  std::string name;
  std::optional<ElementType> known;
  Domain domain = Domain::Float;
  uint64_t complexWhen = 0;
  /// A variable's default, as the source spells it.
  StringRef fallback;
};

/// A parameter, or the result of a statement.
struct Tensor {
  enum class Origin : uint8_t { Parameter, Scalar, Statement, Hoisted, Derived };

  /// A `let` may be printed under another.
  std::string name;
  Origin origin;
  Terms indices;
  Domain domain = Domain::Float;
  uint64_t complexWhen = 0;
  /// A type that holds its elements exactly, if one is known.
  const TypeName *type = nullptr;
  /// Null for a parameter. Once the kernel is flat, a read outside a tensor gives 0 here.
  Term body = nullptr;
};

struct Node {
  enum class Kind : uint8_t { Literal, Symbol, Index, Apply, Cast, FromBits, ToBits, Read, Reduce };

  Kind kind;
  Domain domain = Domain::Integer;
  Function function = Function::Add;
  Reduction reduction = Reduction::Sum;
  /// A literal's value. An index's place among those of its extent.
  int64_t integer = 0;
  double real = 0;
  /// A symbol's, or a format's.
  StringRef name;
  const TypeName *type = nullptr;
  Tensor *tensor = nullptr;
  Term extent = nullptr;
  /// A reduction's are its term, its filter and its rank, which is outside its indices' scope.
  Terms operands;
  Terms indices;

  // The rest follows from those.

  /// Greater than any operand's.
  unsigned id = 0;
  Terms freeIndices;
  uint64_t complexWhen = 0;
  /// Of the formula written out, plain subscripts aside.
  uint64_t size = 1;
  unsigned height = 1;
  bool readsTensors = false;
  /// Whether it can be evaluated at any point, with no guard around it.
  bool isSafe = true;

  bool is(Function wanted) const { return kind == Kind::Apply && function == wanted; }
  bool is(Reduction wanted) const { return kind == Kind::Reduce && reduction == wanted; }
  bool isLiteral() const { return kind == Kind::Literal; }
  bool isLiteral(double value) const { return isLiteral() && real == value; }
  bool isIndex() const { return kind == Kind::Index; }
  bool isRead() const { return kind == Kind::Read; }
  bool isReduce() const { return kind == Kind::Reduce; }
  /// The same at every point of a call.
  bool isUniform() const { return freeIndices.empty() && !readsTensors; }
  bool uses(Term index) const { return llvm::is_contained(freeIndices, index); }
  bool usesAny(ArrayRef<Term> some) const {
    return llvm::any_of(some, [&](Term index) { return uses(index); });
  }
  bool usesOnly(ArrayRef<Term> some) const {
    return llvm::all_of(freeIndices, [&](Term index) { return llvm::is_contained(some, index); });
  }
};

/// Makes and owns terms and tensors.
class Algebra {
public:
  // These make exactly what they are asked for.

  Term truth(bool value);
  Term integer(int64_t value);
  Term real(double value);
  Term symbol(StringRef name);
  Term apply(Function function, ArrayRef<Term> operands);
  Term cast(const TypeName *type, Term operand);
  Term bits(Node::Kind kind, StringRef format, Term operand);
  Term read(Tensor *tensor, ArrayRef<Term> subscripts);
  Term read(Tensor *tensor) { return read(tensor, tensor->indices); }
  Term reduce(Reduction kind, ArrayRef<Term> indices, Term term, Term filter = nullptr,
              Term rank = nullptr);
  Term withOperands(Term term, ArrayRef<Term> operands);

  /// The first index over `extent` that isn't `taken`. Statements thus share their indices.
  Term index(Term extent, ArrayRef<Term> taken);
  /// An index that no term has yet.
  Term freshIndex(Term extent);
  Terms indicesOver(ArrayRef<Term> extents);

  // These leave out zeros and conditions that are known.

  Term add(Term a, Term b);
  Term where(Term condition, Term a, Term b);
  Term negation(Term condition);
  Term all(ArrayRef<Term> conditions);
  /// The conditions of `0 <= value < extent` that aren't evident.
  Terms inRange(Term value, Term extent);

  void equateExtents(Term a, Term b) { equalExtents.unionSets(a, b); }
  bool isSameExtent(Term a, Term b) const { return equalExtents.isEquivalent(a, b); }

  /// Replaces indices, all at once.
  Term substitute(Term term, const Substitution &values);
  Term substitute(Term term, ArrayRef<Term> indices, ArrayRef<Term> values);
  /// The body of the tensor that `read` reads, at its subscripts.
  Term expand(Term read) {
    return substitute(read->tensor->body, read->tensor->indices, read->operands);
  }
  /// Operands first, gives `change` each subterm and what has become of it so far.
  Term rewrite(Term term, function_ref<Term(Term old, Term now)> change);

  const TypeName *addType(TypeName type) { return &types.emplace_back(std::move(type)); }
  const TypeName *concreteType(ElementType type);
  Tensor *addTensor(Tensor tensor) { return &tensors.emplace_back(std::move(tensor)); }
  Tensor *define(const Twine &name, Tensor::Origin origin, ArrayRef<Term> indices, Term body);
  /// Reads `term` from a `let` over its free indices, in the order of `scope`. Equal terms share
  /// one.
  Term bind(const Twine &name, Term term, ArrayRef<Term> scope,
            Tensor::Origin origin = Tensor::Origin::Derived);

  /// What the derived formulas assume of extents and consts.
  llvm::SetVector<Term> assumptions;

private:
  Term intern(Node node);
  void describe(Node &node) const;
  bool isBelow(Term value, Term extent) const;

  std::map<llvm::FoldingSetNodeID, Node> nodes;
  std::deque<TypeName> types;
  std::map<ElementType, const TypeName *> concreteTypes;
  std::deque<Tensor> tensors;
  DenseMap<Term, Tensor *> bound;
  llvm::EquivalenceClasses<Term> equalExtents;
  int64_t freshIndices = 0;
};

/// Calls `visitor` once on each subterm, operands first.
void visit(Term term, function_ref<void(Term)> visitor);
/// The tensors that `term` reads itself.
llvm::SetVector<Tensor *> findTensors(Term term);
/// The operands of a chain of `and`s, less any `true`.
Terms splitConjunction(Term condition);
/// `term` without the roundings from float to float around it.
Term stripRounding(Term term);
/// Whether `term` is a read, perhaps rounded or conjugated.
bool isLoad(Term term);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_ALGEBRA_H
