// A builder that puts index arithmetic and masks in one normal form.

#ifndef ISAAC_TRANSFORMS_BUILDERS_FOLDINGBUILDER_H
#define ISAAC_TRANSFORMS_BUILDERS_FOLDINGBUILDER_H

#include "Transforms/Analysis/Access.h"
#include "Transforms/Builders/SharingBuilder.h"

namespace mlir::isaac {

/// Index arithmetic comes out as one shared sum of varying terms plus a constant, which is what
/// lets neighbouring elements share an address and a mask. Integers that depend only on the host's
/// values are built directly in the kernel, where the launch plan can use them.
class FoldingBuilder : public SharingBuilder {
public:
  /// Builds before `op`, which is in a kernel.
  explicit FoldingBuilder(Operation *op);

  /// Builds what the elementwise `op` does to these operands, which are all scalars or all tiles of
  /// one shape.
  Value remake(Operation *op, ValueRange operands);

  /// What `isaac.product` does to two `factors`, by ordinary arithmetic in the type `wide`.
  Value multiplyWide(ValueRange factors, Type wide);

  Value number(Type type, double value) { return constant(getFloatAttr(type, value)); }

  // These take scalar `i64`s.
  Value materialize(LinearForm form);
  Value add(Value lhs, Value rhs) { return materialize(form(lhs).add(form(rhs))); }
  Value add(Value lhs, int64_t rhs) { return materialize(form(lhs).add({{}, rhs})); }
  Value sub(Value lhs, Value rhs) { return materialize(form(lhs).add(form(rhs), -1)); }
  Value mul(Value lhs, Value rhs);
  Value mul(Value lhs, int64_t rhs) { return materialize(LinearForm().add(form(lhs), rhs)); }
  Value floorDiv(Value lhs, Value rhs) { return divide(lhs, rhs).first; }
  Value floorDiv(Value lhs, int64_t rhs) { return floorDiv(lhs, index(rhs)); }
  Value floorMod(Value lhs, Value rhs) { return divide(lhs, rhs).second; }
  Value floorMod(Value lhs, int64_t rhs) { return floorMod(lhs, index(rhs)); }
  Value ceilDiv(Value lhs, int64_t rhs) { return floorDiv(add(lhs, rhs - 1), rhs); }
  Value min(Value lhs, Value rhs);
  Value max(Value lhs, Value rhs);
  Value less(Value lhs, Value rhs) { return compare(arith::CmpIPredicate::slt, lhs, rhs); }
  Value equal(Value lhs, Value rhs) { return compare(arith::CmpIPredicate::eq, lhs, rhs); }
  Value compare(arith::CmpIPredicate predicate, Value lhs, Value rhs);
  /// The digits of `number` in mixed radix, fastest first. The last has no limit.
  SmallVector<Value> getDigits(Value number, ValueRange radices);

  /// A null mask means true, and so does a null result.
  Value conjoin(Value lhs, Value rhs);
  Value conjoinAll(ArrayRef<Value> conditions);
  /// The mask for `0 <= place < extent`.
  Value isWithin(Value place, Value extent) {
    return conjoin(less(index(-1), place), less(place, extent));
  }
  Value select(Value condition, Value ifTrue, Value ifFalse);
  Value read(Value array, ValueRange subscripts, Value mask = {});

  /// In elements: how far the memory of `access` starts past a multiple of 16 bytes.
  LinearForm misalignment(const Access &access);

  LinearForm form(Value value) { return analysis.getForm(value); }

private:
  std::pair<Value, Value> divide(Value lhs, Value rhs);
  Value isNegative(LinearForm form);
  void settle(Operation *op) override;

  /// Sums list their atoms as they were first met, so what a loop doesn't change comes first.
  DenseMap<Value, unsigned> ages;
};

/// For an `scf.for` whose body, with its yield, is built afterwards.
inline void buildNoBody(OpBuilder &, Location, Value, ValueRange) {}

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_BUILDERS_FOLDINGBUILDER_H
