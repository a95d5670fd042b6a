// Keeps reads inside their tensors: by proof, by a mask, or by a check before the launch.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_BOUNDS_H
#define ISAAC_TRANSFORMS_SPECIALIZE_BOUNDS_H

#include "Transforms/Specialize/KernelBuilder.h"
#include "Transforms/Specialize/Prover.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac {

class Bounds {
public:
  explicit Bounds(KernelBuilder &builder) : builder(builder) {}

  /// States a condition that every call meets.
  void assume(Value condition);
  /// The reads that follow are in a statement over `extents`.
  void beginStatement(ValueRange extents) { statementExtents = extents; }

  /// The reads that `build` makes count only where `guard` holds.
  void guard(Fact guard, function_ref<void()> build);
  /// The reads that `build` makes may be out of bounds. Returns the condition that none is.
  Value pad(function_ref<void()> build);

  /// The mask that a read needs, which is null if it is always in bounds. Reports one that may be
  /// out of bounds where it counts.
  FailureOr<Value> protect(StringRef name, ValueRange subscripts, ValueRange extents);
  /// Reports a rank of `top` that may, where it counts, lie outside its `extent` terms.
  LogicalResult checkRank(Value rank, Value extent);
  /// The reads that follow may rely on a condition that fails the call otherwise, and are masked
  /// if they do.
  void presume(Value condition);
  /// Whether what is being built counts.
  Value buildCounts();

private:
  struct Pad {
    size_t outerGuards;
    Block *block;
    Value inside;
  };
  /// One of the two comparisons that keep a subscript in bounds.
  struct Limit {
    /// Empty for a rank.
    StringRef tensor;
    size_t dimension;
    Value subscript;
    /// Null for the limit below.
    Value extent;
  };

  Value compare(const Limit &limit, Value subscript);
  /// Returns whether the read must be masked by `holds`.
  FailureOr<bool> enforce(const Limit &limit, Value holds);
  LogicalResult addToPad(const Limit &limit, Value holds);
  bool isProved(Value goal, bool whereItCounts);
  LogicalResult requireAtLaunch(const Limit &limit);
  static std::string describeFault(const Limit &limit);

  KernelBuilder &builder;
  llvm::SetVector<Value> requirements, presumptions;
  SmallVector<Value> statementExtents;
  SmallVector<Fact> guards;
  SmallVector<Pad> pads;
  DenseSet<Value> launchChecks;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_BOUNDS_H
