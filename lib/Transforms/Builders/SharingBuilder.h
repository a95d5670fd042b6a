// A builder that folds what it builds, and never builds the same value twice.

#ifndef ISAAC_TRANSFORMS_BUILDERS_SHARINGBUILDER_H
#define ISAAC_TRANSFORMS_BUILDERS_SHARINGBUILDER_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// No op that it built or was given may be erased while it is in use.
class SharingBuilder : public ImplicitLocOpBuilder {
public:
  /// Builds at the end of `kernel`.
  explicit SharingBuilder(KernelOp kernel);
  virtual ~SharingBuilder() = default;

  /// Builds a pure op with one result.
  template <typename Op, typename... Args>
  Value make(Args &&...args) {
    return intern(Op::create(*this, std::forward<Args>(args)...));
  }

  Value constant(TypedAttr value);
  Value index(int64_t value) { return constant(getI64IntegerAttr(value)); }
  Value zero(Type type) { return constant(getZeroAttr(type)); }

  /// An earlier op that computes the same as the pure `op` and may be used at the insertion point,
  /// or else `op`, which it then remembers.
  Operation *share(Operation *op);
  /// Whether `value` may be used at the insertion point.
  bool isVisible(Value value);

  IndexAnalysis analysis;

protected:
  /// Gives the result of the new `op`, or erases it and gives an equal value.
  Value intern(Operation *op);
  /// May move a new op that is kept.
  virtual void settle(Operation *op) {}

  /// The kernel's own block.
  Block *host;

private:
  DenseMap<Attribute, Value> constants;
  DenseMap<uint64_t, Operation *> built;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_BUILDERS_SHARINGBUILDER_H
