// Builds a kernel from start to end, with its scalar code as the source spells it.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_KERNELBUILDER_H
#define ISAAC_TRANSFORMS_SPECIALIZE_KERNELBUILDER_H

#include "Transforms/Builders/SharingBuilder.h"

namespace mlir::isaac {

/// An expression written twice is one value, which is what lets a guard speak for a subscript.
/// Unlike `FoldingBuilder` it rewrites no arithmetic, so the `cpu` device checks that one too.
class KernelBuilder : public SharingBuilder {
public:
  using SharingBuilder::SharingBuilder;

  Value integer(Type type, int64_t value);
  Value truth(bool value) { return constant(getBoolAttr(value)); }
  /// `value`, which must be exact, in the type of `like`.
  Value number(Value like, double value);

  Value compare(arith::CmpIPredicate predicate, Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse) {
    return make<arith::SelectOp>(condition, ifTrue, ifFalse);
  }
  Value both(Value lhs, Value rhs) { return make<arith::AndIOp>(lhs, rhs); }
  Value either(Value lhs, Value rhs) { return make<arith::OrIOp>(lhs, rhs); }
  Value negation(Value condition) { return make<arith::XOrIOp>(condition, truth(true)); }
  /// `0 <= value < extent`.
  Value isWithin(Value value, Value extent);

  /// Goes on building inside a new map or reduction.
  void open(IndexScope scope) { setInsertionPointToEnd(&scope.getBlock()); }
  /// Ends the innermost scope. Returns its results, or those of an earlier one that is the same.
  ValueRange close(ValueRange yielded);
  /// Goes on building before the scopes that are open.
  void leaveScopes();
  /// Moves what computes `value` out to the open block `target`. Fails if that uses an inner index.
  LogicalResult hoist(Value value, Block *target);
};

/// Whether one of `extents` is the constant 0.
bool hasZero(ValueRange extents);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_KERNELBUILDER_H
