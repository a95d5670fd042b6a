// The maps that share a launch, and what fusion asks about a map.

#ifndef ISAAC_TRANSFORMS_PROGRAM_GROUPS_H
#define ISAAC_TRANSFORMS_PROGRAM_GROUPS_H

#include "dialect/Ops.h"

namespace mlir::isaac {

/// What a reduction's loop is like. Only reductions of one kind can share a launch's layout.
struct LoopKind {
  static LoopKind of(MapOp map);
  bool isPlain() const { return !operandType && !isNested; }

  SmallVector<Value> extents;
  /// Of a contraction.
  Type operandType;
  bool isNested = false;
};

/// The maps of one launch.
struct Group {
  /// Stands for an index that the launch lacks, and an `isaac.each` supplies.
  static constexpr int64_t inner = -1;

  /// An index that is `extent * quotient + phase - shift`, of two indices of the launch.
  struct Interleaving {
    /// Its place in a member's `axes`, which has the phase.
    size_t place;
    int64_t quotient, shift;

    bool operator==(const Interleaving &) const = default;
  };

  struct Member {
    MapOp map;
    /// For each of the map's indices, the launch's that it is.
    SmallVector<int64_t> axes;
    SmallVector<Interleaving, 0> interleavings;
  };

  SmallVector<Value> extents;
  /// In the kernel's order.
  SmallVector<Member> members;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_GROUPS_H
