// The conditions on data that fail a call.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_FAULTS_H
#define ISAAC_TRANSFORMS_SPECIALIZE_FAULTS_H

#include "Transforms/Specialize/KernelBuilder.h"

namespace mlir::isaac {

/// A statement's code may be run where it doesn't count, or not at all, so it can't hold a trap.
/// Each fault is therefore a statement of its own, which reduces over the indices that it uses.
class Faults {
public:
  explicit Faults(KernelBuilder &builder) : builder(builder) {}

  /// The call fails if `fault` is true for any values of the open indices.
  void add(Value fault);
  /// Appends assignments to scratch memory, which keep those statements alive.
  void keep(SmallVectorImpl<Value> &values, SmallVectorImpl<Value> &buffers) const;

private:
  KernelBuilder &builder;
  llvm::SetVector<Value> statements;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_FAULTS_H
