#ifndef ISAAC_LIBRARY_H
#define ISAAC_LIBRARY_H

#include "isaac/Kernel.h"

namespace isaac {

/// An entry of the manifest.
struct Operation {
  std::string name;
  /// The comment above the kernel.
  std::string description;
  std::string fileName;
  /// The whole file that holds it.
  std::shared_ptr<const std::string> source;
};

/// The stock kernels by name, and any that are appended. Copies share their state, and any number
/// of threads may use one at once.
class ISAAC_API Library {
public:
  /// Kernels are compiled with these options, but for the name and the file name.
  explicit Library(CompileOptions options = {});

  std::vector<Operation> operations() const;
  std::optional<Operation> find(std::string_view name) const;

  /// The same kernel each time, so that what it has compiled is kept. Throws ArgumentError for an
  /// unknown name.
  Kernel operator[](std::string_view name) const;

  /// Adds every kernel of a source, in place of any stock one of its name. If an appended kernel
  /// has one of the names, it adds none and throws ArgumentError.
  void append(std::string_view source, std::string_view fileName = "<source>");

private:
  struct State;
  std::shared_ptr<State> state;
};

/// Why the kernel can't run these arguments, or nothing if it can. The views need no data.
ISAAC_API std::optional<std::string> whyNot(const Kernel &kernel, List<Argument> arguments,
                                            List<TensorView> outputs = {});

/// The kernel's first line, as in `dot<T>(x: T[N], y: T[N]) -> (result: T[])`.
ISAAC_API std::string signatureOf(const KernelInfo &info);

} // namespace isaac

#endif // ISAAC_LIBRARY_H
