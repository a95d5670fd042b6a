// A kernel made of terms: read from the generic dialect, and printed as source.

#ifndef ISAAC_TRANSFORMS_GRADIENT_LISTING_H
#define ISAAC_TRANSFORMS_GRADIENT_LISTING_H

#include "Transforms/Gradient/Algebra.h"

namespace mlir::isaac::gradient {

struct Parameter {
  std::string name;
  ParameterRole role;
  /// Null for a const. An inout's holds its old values.
  Tensor *tensor;
  Term defaultValue = nullptr;
};

struct Statement {
  Tensor *tensor;
  Term body;
  /// The tensor of the parameter that it assigns, which for an output is `tensor`.
  Tensor *target = nullptr;
};

struct Listing {
  std::string name;
  std::vector<const TypeName *> typeVariables;
  /// Outputs come last.
  std::vector<Parameter> parameters;
  std::vector<Term> requirements;
  std::vector<Statement> statements;
};

using TypeBindings = std::map<std::string, ElementType>;

/// Scatters become keyed sums. With `types`, which binds every variable, the listing need hold only
/// for those, and `Tensor::type` is set for every statement, as is `termTypes` for every reduction.
FailureOr<Listing> readListing(Algebra &algebra, GenericKernelOp kernel,
                               const TypeBindings *types = nullptr,
                               DenseMap<Term, const TypeName *> *termTypes = nullptr);

/// Gives `let`s of their own to the terms that would be too long or too deep to write out.
/// Unless the bodies are flat, a term that needs the guards around it stays.
void shareTerms(Algebra &algebra, Listing &listing, bool isFlat);

FailureOr<std::string> printListing(const Listing &listing, Location loc);

} // namespace mlir::isaac::gradient

#endif // ISAAC_TRANSFORMS_GRADIENT_LISTING_H
