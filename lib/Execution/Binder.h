#ifndef ISAAC_EXECUTION_BINDER_H
#define ISAAC_EXECUTION_BINDER_H

#include "Execution/Binding.h"
#include "isaac/Call.h"

#include <unordered_map>

namespace isaac {

/// Checks arguments against one signature. Faults are ArgumentErrors that name the parameter.
/// Nothing is allocated unless there is one, or the signature is long.
class Binder {
public:
  /// Throws CompileError for a signature past Binding's limits.
  explicit Binder(Signature signature);

  const Signature signature;
  const KernelInfo &info() const { return description; }
  unsigned firstOutput() const { return signature.parameters.size() - description.outputs.size(); }
  /// The inouts and outputs.
  std::span<const unsigned> written() const { return writtenParameters; }

  enum class Missing : uint8_t {
    Outputs,  ///< Outputs that aren't given become dense views with no data.
    Anything, ///< So do other tensors, and scalars may be left out.
  };

  void bind(List<Argument> arguments, List<TensorView> outputs, Binding &binding,
            Missing allowed = Missing::Outputs) const;

  /// Replaces an output with no data by the one that was allocated for it.
  void bindAllocated(unsigned parameter, const TensorView &view, Binding &binding) const;

  /// Throws an ArgumentError that starts with the kernel's name.
  [[noreturn]] void fail(const std::string &message) const;

private:
  class Call;

  /// What a position or a keyword stands for.
  struct Target {
    enum class Kind : uint8_t { Parameter, Symbol, TypeVariable } kind;
    unsigned index;
    std::string_view name;
  };

  void measure(unsigned parameter, Binding &binding) const;

  KernelInfo description;
  std::vector<std::string> symbolNames;
  /// Those that have a position come first, in order.
  std::vector<Target> targets;
  /// Positions in `targets`.
  std::unordered_map<std::string_view, unsigned> targetsByName;
  std::vector<unsigned> writtenParameters;
};

/// Refuses tensors without data, read-only outputs, and outputs that share an element with another
/// argument against the language's rules. Notes the very same views. `needsData` is false where the
/// tensors are only being described.
void checkAddresses(const Binder &binder, Binding &binding, bool needsData);

/// Refuses a written tensor that shares an element with itself. It depends only on the layouts, so
/// it needn't be repeated for each call.
void checkLayouts(const Binder &binder, const Binding &binding);

} // namespace isaac

#endif // ISAAC_EXECUTION_BINDER_H
