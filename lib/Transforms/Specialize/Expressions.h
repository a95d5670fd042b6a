// Turns the expressions of a generic kernel into typed, straight-line code.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_EXPRESSIONS_H
#define ISAAC_TRANSFORMS_SPECIALIZE_EXPRESSIONS_H

#include "Transforms/Specialize/Bounds.h"
#include "Transforms/Specialize/Faults.h"
#include "Transforms/Specialize/Numbers.h"
#include "llvm/ADT/ScopedHashTable.h"

namespace mlir::isaac {

/// It works from a statement's result back to the operands, so that each read is built knowing the
/// `where`s, filters and `pad`s around it. After a fault it builds zeros.
class ExpressionLowering {
public:
  /// A tensor's real part, and any imaginary part, and the type that their elements are stored in.
  struct Arrays {
    Parts parts;
    ElementType type;
  };

  ExpressionLowering(KernelBuilder &builder, Typing &typing)
      : builder(builder), typing(typing), bounds(builder), faults(builder) {}

  void bindNumber(Value generic, const Parts &number) { lowered.insert(generic, number); }
  void bindTensor(Value generic, const Arrays &arrays) { tensors[generic] = arrays; }
  const Arrays &getTensor(Value generic) const { return tensors.at(generic); }

  SmallVector<Value> lowerExtents(ValueRange extents);
  void lowerRequirement(GenericRequireOp require);
  /// Builds the statement's `isaac.map`, and binds its result.
  LogicalResult lowerStatement(Operation *statement);
  const Faults &getFaults() const { return faults; }

private:
  using Table = llvm::ScopedHashTable<Value, Parts>;

  /// In its computing type.
  Parts lower(Value generic);
  /// In the precision of `type`. A real number stays real.
  Parts lowerAs(Value generic, ElementType type);
  /// As `lowerAs`, with an imaginary part if `type` has one.
  Parts lowerWhole(Value generic, ElementType type);
  Parts lowerOp(Operation *op);
  Parts lowerApply(GenericApplyOp apply);
  Value lowerChecked(Value index, Value extent);
  Parts lowerBits(Operation *op, StringRef format);
  Parts lowerPad(Value padded, Value fill, ElementType type);
  Parts lowerRead(GenericReadOp read);

  Parts lowerReduce(GenericReduceOp reduce);
  /// Combines what `buildTerm` gives for the reduction's first index, where its filter holds.
  Parts lowerTerms(GenericReduceOp reduce, ArrayRef<Combiner> combiners, TypeRange types,
                   function_ref<Parts(Value)> buildTerm);
  /// Ends `scope` in what `build` gives for the reduction's filter.
  Parts lowerScope(GenericReduceOp reduce, IndexScope scope, function_ref<Parts(Value)> build);
  /// The term in a type whose order is that of `max`.
  Value lowerOrdered(GenericReduceOp reduce);
  Parts lowerTotal(GenericReduceOp reduce);
  Value lowerLogSumExp(GenericReduceOp reduce);
  /// The value, and the index if there is one.
  Parts lowerBest(GenericReduceOp reduce);
  Parts lowerRank(GenericReduceOp reduce);

  Arrays lowerElement(GenericDefineOp define, bool isEmpty);
  Arrays lowerElement(GenericScatterOp scatter, MapOp map);
  /// What an `isaac.scatter` yields for a point.
  Parts lowerPoint(GenericScatterOp scatter, ValueRange shape, const Parts &zeros);
  /// As the parts of an element of `type`.
  Parts lowerStored(Value generic, ElementType type);

  /// Builds each arm under its guard, and only if `condition` may choose it.
  Parts choose(Value condition, function_ref<Parts()> ifTrue, function_ref<Parts()> ifFalse);
  Parts buildGuarded(Fact guard, function_ref<Parts()> build);
  void bindIndices(Block *generic, IndexScope scope);
  Parts buildZero(ElementType type);

  KernelBuilder &builder;
  Typing &typing;
  Bounds bounds;
  Faults faults;
  DenseMap<Value, Arrays> tensors;
  /// A value is forgotten on leaving the guard, `pad` or loop that it was lowered in.
  Table lowered;
  Table::ScopeTy kernelScope{lowered};
  size_t terms = 0;
  bool hasFailed = false;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_EXPRESSIONS_H
