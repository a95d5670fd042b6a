// Leaves each statement of a kernel either elementwise or one reduction of elementwise terms.

#ifndef ISAAC_TRANSFORMS_GRADIENT_FLATTEN_H
#define ISAAC_TRANSFORMS_GRADIENT_FLATTEN_H

#include "Transforms/Gradient/Listing.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::isaac::gradient {

struct FlatKernel {
  /// The statements' tensors and those hoisted out of them, each after all that it reads.
  std::vector<Tensor *> order;
  /// The reductions, as the source has them, that need no guard. Each with the read that replaced
  /// it.
  llvm::MapVector<Term, Term> hoisted;
};

/// Changes the tensors' bodies, and leaves the listing's. The new ones have neither `pad` nor
/// `checked`, and read 0 outside a tensor, so any part of one can be evaluated anywhere.
FlatKernel flatten(Algebra &algebra, const Listing &listing);

/// Says in the language what the reads of a flat body mean.
Term padReads(Algebra &algebra, Term body);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_FLATTEN_H
