#ifndef ISAAC_PYTHON_CALL_H
#define ISAAC_PYTHON_CALL_H

#include "Arrays.h"

#include "isaac/Kernel.h"

#include <memory_resource>

namespace isaac::python {

/// What a keyword stands for: a parameter, a type variable, or else an extent.
struct Meaning {
  const ParameterInfo *parameter = nullptr;
  bool isType = false;
};

/// The Python arguments of one call, as the library takes them. It borrows them, and is made and
/// destroyed with the GIL held.
class Call {
  /// Holds the lists of a call with few arguments, which then allocates nothing.
  std::array<std::byte, 4096> room;
  std::pmr::monotonic_buffer_resource memory{room.data(), room.size()};

public:
  /// Reads `out`, `schedule` and `stream` from the keywords, unless the kernel has such a name.
  Call(const Kernel &kernel, const nb::tuple &args, const nb::dict &keywords);

  /// Runs the kernel, and returns its outputs as Python sees them.
  nb::object run();

  /// The outputs that a call without `out` returns, with no data.
  std::vector<TensorView> outputsToAllocate() const;

  std::pmr::vector<Argument> arguments;
  /// Those of `out`. Without it there are none, or only layouts if some aren't row-major.
  std::pmr::vector<TensorView> outputs;
  CallOptions options;

private:
  bool readOption(std::string_view name, nb::handle value);
  void readArgument(std::string_view name, Meaning meaning, nb::handle value);
  void readOutputs();
  TensorView readArray(std::string_view name, nb::handle array, bool isWritten);
  void noteFormat(const ParameterInfo *parameter, const TensorView &view);
  bool followsChannelsLast(size_t rank) const;
  void layOut(TensorView &view) const;
  TensorView allocate(TensorView wanted);
  void *allocateWorkspace(size_t bytes);

  const Kernel &kernel;
  const KernelInfo &info;
  nb::handle args, keywords, out;
  /// Null unless an argument is PyTorch's.
  const Torch *torch = nullptr;
  bool hasStream = false, hasOwnStream = false;

  /// The first array on a GPU, else the first array. Outputs and the stream follow it.
  struct {
    nb::handle array;
    const Framework *framework = nullptr;
    std::optional<int> gpu;
  } leader;

  /// Of the first tensors of ranks 4 and 5.
  struct Format {
    const ParameterInfo *parameter;
    bool isChannelsLast;
  };
  std::array<Format, 2> formats = {};

  std::pmr::vector<nb::object> owners, allocated;
  /// PyTorch's tensors that the kernel writes.
  std::pmr::vector<nb::handle> written;
};

/// The function that takes over a call with these arguments, because one is only being traced.
nb::handle findDelegate(const nb::tuple &args, const nb::dict &keywords);

} // namespace isaac::python

#endif // ISAAC_PYTHON_CALL_H
