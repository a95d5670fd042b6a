// Builds arithmetic on a mixture of scalars and tiles, and copies it into other layouts.

#ifndef ISAAC_TRANSFORMS_LAUNCH_TILEBUILDER_H
#define ISAAC_TRANSFORMS_LAUNCH_TILEBUILDER_H

#include "Transforms/Analysis/Access.h"
#include "Transforms/Builders/FoldingBuilder.h"
#include "dialect/TileOps.h"

namespace mlir::isaac {

class TileBuilder : public FoldingBuilder {
public:
  using FoldingBuilder::FoldingBuilder;

  Value broadcast(Value value, ArrayRef<int64_t> shape, Attribute layout = {});
  /// Broadcasts the values to the shape that covers them all, unless they are all scalars. Null
  /// ones stay null.
  SmallVector<Value> unify(ArrayRef<Value> values);

  template <typename Op, typename... Attributes>
  Value apply(ArrayRef<Value> operands, Attributes... attributes) {
    SmallVector<Value> same = unify(operands);
    return make<Op>(attributes..., same[0], same[1]);
  }
  Value isBelow(Value lhs, Value rhs) {
    return apply<arith::CmpIOp>({lhs, rhs}, arith::CmpIPredicate::slt);
  }
  /// As `materialize`.
  Value sum(const LinearForm &form);
  Value iota(ArrayRef<int64_t> shape, int64_t axis, Attribute layout);
  /// As `conjoin`, `isWithin` and `select`.
  Value both(Value lhs, Value rhs);
  Value isInside(Value place, Value extent) {
    return both(isBelow(index(-1), place), isBelow(place, extent));
  }
  Value choose(Value condition, Value ifTrue, Value ifFalse);

  /// A branch that gives `tile` if the scalar `condition` holds, and else what `change` builds.
  Value changeUnless(Value condition, Value tile, function_ref<Value()> change);

  /// Moves the insertion point out of the loops whose steps don't change `values`, and what
  /// computes those with it.
  void leaveLoops(ValueRange values);

  /// A loop of `scf.for`, whose body gives the next values of what it carries.
  using LoopBody = function_ref<SmallVector<Value>(Value step, ValueRange carried)>;
  SmallVector<Value> buildLoop(Value first, Value end, Value stride, ValueRange initial,
                               LoopBody body);
};

/// Computes tiles again in another layout, each beside its original.
class Relayout {
public:
  Relayout(TileBuilder &builder, ThreadLayoutAttr layout) : builder(builder), layout(layout) {}

  /// Whether `value` comes from reads and indices alone, so that any thread can compute it.
  static bool isRecomputable(Value value);

  /// Computes only `size` places from `start` along `axis`.
  void setWindow(int64_t axis, int64_t start, int64_t size) {
    windows.push_back({axis, size, start});
  }
  Value clone(Value value);
  /// Writes `value` where `write` writes its own.
  WriteOp cloneWrite(const Access &write, Value value);

private:
  struct Window {
    int64_t axis, size, start;
  };

  TileBuilder &builder;
  ThreadLayoutAttr layout;
  SmallVector<Window> windows;
  DenseMap<Value, Value> clones;
};

/// The reads of tiles that `value` is computed from, other than for subscripts.
SmallVector<ReadOp> getSourceReads(Value value);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_TILEBUILDER_H
