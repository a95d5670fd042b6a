// From a call's arguments to the problems that fit them.
#ifndef ISAAC_EXECUTION_MATCHING_H
#define ISAAC_EXECUTION_MATCHING_H

#include "Execution/Binding.h"
#include "Execution/Problem.h"

namespace isaac {

/// The problem in which everything is fixed. What can't matter, such as the stride of a dimension
/// of 1, is left as in a dense tensor.
Problem exactProblem(const Binding &binding);

/// Whether code compiled for the problem is right for the call.
bool admits(const Problem &problem, const Binding &binding);

/// Appends bytes that are equal for two calls only if their exact problems are.
void appendCallKey(const Binding &binding, std::string &key);

/// Gives calls the symbols of one problem: the signature's, and then its run-time strides.
class SymbolTable {
public:
  using Storage = SmallArray<int64_t, size_t{4} * Binding::fewParameters>;

  SymbolTable(const Signature &signature, const Problem &problem);

  std::span<const int64_t> valuesFor(const Binding &binding, Storage &storage) const;

private:
  struct Stride {
    Problem::StrideSymbol place;
    Problem::Value range;
  };
  std::vector<Stride> strides;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_MATCHING_H
