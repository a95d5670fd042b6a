// Which values a value is computed from.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_DEPENDENCES_H
#define ISAAC_TRANSFORMS_ANALYSIS_DEPENDENCES_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// Bit `i` stands for source `i`.
using SourceSet = uint64_t;

/// Finds which of a few sources, usually indices, each value depends on.
class Dependences {
public:
  static constexpr size_t maxSources = 64;

  Dependences() = default;
  explicit Dependences(ValueRange sources);

  /// Several values may stand for one source.
  void addSource(Value value, unsigned number) { sets[value] = SourceSet(1) << number; }

  SourceSet get(Value value);
  SourceSet get(ValueRange values);

private:
  DenseMap<Value, SourceSet> sets;
};

/// The numbers in `set`, rising.
SmallVector<int64_t> getMembers(SourceSet set);

/// The operands of `op`, and the values that its regions use from outside.
SmallVector<Value> getInputs(Operation *op);

/// Whether `value` is defined directly in the kernel, and so is the same throughout a call.
bool isHostValue(Value value);

/// The indices of all the scopes around `op`, outermost first.
SmallVector<Value> getEnclosingIndices(Operation *op);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_DEPENDENCES_H
