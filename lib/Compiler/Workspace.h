// Places the pieces of a workspace, so that those whose lives don't overlap share memory.
#ifndef ISAAC_COMPILER_WORKSPACE_H
#define ISAAC_COMPILER_WORKSPACE_H

#include "Execution/Expr.h"

namespace isaac {

/// The sum, which is a constant if both are.
Expr addOffsets(const Expr &lhs, const Expr &rhs);

/// A step touches memory only once the one before it has ended, dependent launches included. So a
/// piece is free for the step after its last.
struct WorkspacePiece {
  Expr bytes;
  size_t firstStep = 0, lastStep = 0;
};

struct WorkspaceLayout {
  /// `pieces` are in the order of their first steps.
  explicit WorkspaceLayout(std::span<const WorkspacePiece> pieces);

  /// For each piece. These and the total are multiples of the workspace's alignment.
  std::vector<Expr> offsets;
  Expr bytes;
};

} // namespace isaac

#endif // ISAAC_COMPILER_WORKSPACE_H
