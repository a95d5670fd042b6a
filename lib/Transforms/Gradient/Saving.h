// Chooses what a forward call keeps for the backward one, which computes the rest again.

#ifndef ISAAC_TRANSFORMS_GRADIENT_SAVING_H
#define ISAAC_TRANSFORMS_GRADIENT_SAVING_H

#include "Transforms/Gradient/Listing.h"

namespace mlir::isaac::gradient {

using SymbolValues = std::map<std::string, int64_t>;

/// `order` has all that `gradients` depend on, each after what it reads, and then those. The result
/// has some of the `candidates`, and the outputs of `forward` that are needed.
llvm::SetVector<Tensor *> chooseSaved(const Listing &forward, ArrayRef<Tensor *> order,
                                      ArrayRef<Tensor *> gradients,
                                      const DenseSet<Tensor *> &candidates,
                                      const SymbolValues &symbols);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_SAVING_H
