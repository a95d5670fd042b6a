// Derives the gradients of generic kernels. What it gives is source, which compiles as any other.

#ifndef ISAAC_TRANSFORMS_GRADIENT_GRADIENT_H
#define ISAAC_TRANSFORMS_GRADIENT_GRADIENT_H

#include "Execution/Problem.h"
#include "dialect/GenericOps.h"

namespace mlir::isaac {

/// The source of a kernel that means what `kernel` does.
FailureOr<std::string> exportSource(GenericKernelOp kernel);

/// Whether `kernel` multiplies tensors, as a matrix product or a convolution does.
FailureOr<bool> hasProducts(GenericKernelOp kernel);

/// The source of `NAME_grad`, which takes the gradients of `results` and gives those of `inputs`.
/// Either list may be empty, for the floating inputs or outputs.
FailureOr<std::string> deriveGradient(GenericKernelOp kernel, ArrayRef<std::string> inputs,
                                      ArrayRef<std::string> results);

/// The source of `NAME_forward`, which also returns what is cheaper to keep than to compute again,
/// and of `NAME_backward`, which takes that. They hold for the problem's types, and suit its sizes.
FailureOr<std::pair<std::string, std::string>> deriveSplitGradient(GenericKernelOp kernel,
                                                                   ArrayRef<std::string> inputs,
                                                                   ArrayRef<std::string> results,
                                                                   const ::isaac::Problem &problem);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_GRADIENT_GRADIENT_H
