// Chooses which maps share a launch, among the ways that Membership.h allows.

#ifndef ISAAC_TRANSFORMS_PROGRAM_GROUPING_H
#define ISAAC_TRANSFORMS_PROGRAM_GROUPING_H

#include "Transforms/Program/Groups.h"

#include <vector>

namespace mlir::isaac {

/// Groups all the maps of `kernel`, in an order in which they can run. With `rows`, a map may join
/// a reduction that has only some of its indices.
std::vector<Group> formGroups(KernelOp kernel, bool rows);

/// Moves each reduction that is read once for each term of another into that one. With `chain`, a
/// product is copied into every reduction that reads it, and one of those may be a product too.
void nestReductions(KernelOp kernel, bool chain);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_GROUPING_H
