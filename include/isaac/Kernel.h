#ifndef ISAAC_KERNEL_H
#define ISAAC_KERNEL_H

#include "isaac/CallPlan.h"
#include "isaac/Device.h"
#include "isaac/Error.h"
#include "isaac/Scalar.h"
#include "isaac/Tensor.h"
#include "isaac/Tuning.h"

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace isaac {

/// One argument of a call: a tensor, a number (for a scalar, a const or an extent) or an element
/// type (for a type variable). Without a name it goes by position; `named` gives it one.
struct Argument {
  std::variant<TensorView, Scalar, ElementType> value;
  Text name;

  Argument() : value(Scalar()) {}
  Argument(const TensorView &tensor) : value(tensor) {}
  Argument(const Scalar &number) : value(number) {}
  Argument(ElementType type) : value(type) {}
  Argument(bool flag) : value(Scalar(flag)) {}
  Argument(const void *) = delete;
  template <std::integral T>
  Argument(T number) : value(Scalar(static_cast<int64_t>(number))) {
    if (std::is_unsigned_v<T> && static_cast<int64_t>(number) < 0)
      value = Scalar(static_cast<double>(number));
  }
  template <std::floating_point T>
  Argument(T number) : value(Scalar(static_cast<double>(number))) {}
  template <std::floating_point T>
  Argument(std::complex<T> number) : value(Scalar(std::complex<double>(number))) {}
};

inline Argument named(Text name, Argument argument) {
  argument.name = std::move(name);
  return argument;
}

/// The arguments of a call, but for its outputs.
using Arguments = std::vector<Argument>;
/// All of a call's outputs in order, or none of them.
using Outputs = std::vector<TensorView>;

struct CallOptions {
  StreamHandle stream = nullptr;
  /// Pins a schedule, as `Kernel::schedules` prints them.
  Text schedule = {};
  /// Provides output number `index` when the call is given none. `wanted` is dense, and has the
  /// type, shape and location but no data.
  std::function<TensorView(size_t index, const TensorView &wanted)> allocate = {};
  /// Memory of the caller's to use in place of the stream's arena, aligned to 256 bytes.
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
  /// Provides that memory on a GPU, once in a call that needs any and has no `workspace`. Work
  /// that is enqueued on the stream after the call may reuse it. Null leaves it to the arena.
  std::function<void *(size_t bytes, Location where)> allocateWorkspace = {};
};

/// A parameter or an output, as the source declares it.
struct ParameterInfo {
  enum class Kind : uint8_t { Input, InOut, Scalar, Const, Output };

  std::string name;
  Kind kind = Kind::Input;
  /// An element type or a type variable. `i64` for a const.
  std::string type;
  /// Tensors only: each extent, as in `K // 2`.
  std::vector<std::string> shape;
  std::optional<Scalar> defaultValue;
};

struct KernelInfo {
  std::string name;
  /// In the order of a call by position.
  std::vector<ParameterInfo> parameters;
  std::vector<ParameterInfo> outputs;
  std::vector<std::string> typeVariables;
  std::vector<std::string> extents;
};

/// The values that a run-time extent takes.
struct ExtentRange {
  std::string name;
  int64_t min = 1;
  /// 0 for no bound, in which case one kernel is compiled for each range that calls reach.
  int64_t max = 0;
  int64_t multipleOf = 1;
};

struct CompileOptions {
  /// Picks one of several kernels.
  std::string name = {};
  Device device = Device::Auto;
  /// Shown in error messages.
  std::string fileName = "<source>";
  /// Extents that are passed at launch, so that a new value seldom compiles anything.
  std::vector<ExtentRange> runtimeExtents = {};
  /// Whether an extent that keeps changing becomes a run-time one by itself.
  bool adaptExtents = true;
  /// Empty for `defaultCacheDirectory()`.
  std::filesystem::path cacheDirectory = {};
  bool useCache = true;
};

enum class Artifact : uint8_t {
  Mlir, ///< The IR after the schedule's passes.
  Ptx,
  Cubin,
  Remarks, ///< The plan, as `explain` prints it.
};

struct EmitOptions {
  Text schedule = {};
  /// Such as `sm_90a`. Empty for the GPU that a call would use, or `sm_90a` where there is none.
  Text arch = {};
};

/// How a kernel's results differ from those of `Device::Cpu`.
struct CheckResult {
  bool passed = true;
  /// The largest over the outputs of ||result - reference|| / ||reference||.
  double relativeError = 0;
  /// Of the outputs' `elements`, how many were compared. Large outputs are sampled.
  int64_t compared = 0;
  int64_t elements = 0;
  /// Names the first output that failed.
  std::string message;
};

struct KernelStatistics {
  /// Variants that this object compiled for its calls, tuning aside.
  size_t compiled = 0;
  /// Variants that it took from the cache on disk.
  size_t loaded = 0;
};

struct SplitGradient;

namespace detail {
class KernelImpl;
} // namespace detail

/// A kernel, which compiles itself for each new kind of arguments. Copies share their state, and
/// any number of threads may use one at once.
///
/// Methods other than the call itself never write to their arguments, and take outputs only for
/// their layout. Those that run nothing accept views with no data.
class ISAAC_API Kernel {
public:
  explicit Kernel(std::shared_ptr<detail::KernelImpl> impl) : impl(std::move(impl)) {}

  /// Enqueues the kernel. It returns at once, unless a tensor is in `Host` memory.
  void operator()(List<Argument> arguments, List<TensorView> outputs = {},
                  const CallOptions &options = {}) const;

  const KernelInfo &info() const;
  Device device() const;
  KernelStatistics statistics() const;

  /// Dense views, with no data, of the outputs that a call would write. Compiles nothing.
  std::vector<TensorView> outputsFor(List<Argument> arguments) const;

  /// A view for each tensor parameter and then each output. The bindings need only name enough
  /// extents, type variables and consts, or tensors that imply them. A tensor that they don't give
  /// comes back dense, with no data.
  std::vector<TensorView> tensorsFor(List<Argument> bindings) const;

  /// What a call would be specialised to, as the option of `isaac-specialize`.
  std::string problem(List<Argument> arguments, List<TensorView> outputs = {}) const;

  /// Up to 64 legal schedules, best guess first.
  std::vector<std::string> schedules(List<Argument> arguments, List<TensorView> outputs = {}) const;

  /// The schedule that a call would use: the tuned one, else the best guess.
  std::string schedule(List<Argument> arguments, List<TensorView> outputs = {}) const;

  size_t workspaceBytes(List<Argument> arguments, List<TensorView> outputs = {},
                        std::string_view schedule = {}) const;

  /// What a call would do on a GPU, launch by launch.
  CallPlan plan(List<Argument> arguments, List<TensorView> outputs = {},
                const EmitOptions &options = {}) const;

  std::string emit(Artifact artifact, List<Argument> arguments, List<TensorView> outputs = {},
                   const EmitOptions &options = {}) const;

  /// Times schedules on scratch outputs, and stores the winner for later calls and processes.
  TuneResult tune(List<Argument> arguments, List<TensorView> outputs = {},
                  const TuneOptions &options = {}) const;

  /// Microseconds a call, back to back, on copies of the inputs that have left the L2 cache.
  double time(List<Argument> arguments, List<TensorView> outputs = {},
              const CallOptions &options = {}) const;

  /// That time, shared out among the launches of the plan. Not for `Device::Cpu`.
  std::vector<double> timeLaunches(List<Argument> arguments, List<TensorView> outputs = {},
                                   const CallOptions &options = {}) const;

  /// Runs on scratch outputs, here and on `Device::Cpu`, and compares. Throws ArgumentError where
  /// that would compare nothing: on that device itself, or if the results have no elements.
  CheckResult check(List<Argument> arguments, List<TensorView> outputs = {},
                    const CallOptions &options = {}) const;

  // The rest is only in libisaac, and throws for a kernel from an archive.

  /// The text that it was compiled from, which for a derived kernel is what was derived.
  const std::string &source() const;

  /// Whether it multiplies tensors, as a matrix product or a convolution does. Mixed-precision
  /// training runs such kernels in 16 bits.
  bool hasProducts() const;

  /// A kernel with the same parameters and then `grad_y` for each of the `results`, which returns
  /// `grad_x` for each of the `inputs`. They default to the floating outputs and input tensors.
  Kernel gradient(const std::vector<std::string> &inputs = {},
                  const std::vector<std::string> &results = {}) const;

  /// The same gradients for training, where a forward call comes first. The pair holds for the
  /// types of these arguments, and is made for their sizes.
  SplitGradient splitGradient(List<Argument> arguments, const std::vector<std::string> &inputs = {},
                              const std::vector<std::string> &results = {}) const;

private:
  friend class ArchiveWriter;
  std::shared_ptr<detail::KernelImpl> impl;
};

struct SplitGradient {
  /// Returns the kernel's outputs, and then what is cheaper to keep than to compute again.
  Kernel forward;
  /// Takes what it needs of the forward call's arguments and outputs, by their names, and `grad_y`.
  Kernel backward;
};

/// Parses and checks the source. Code is generated at the first call, when shapes are known.
ISAAC_API Kernel compile(std::string_view source, const CompileOptions &options = {});

/// The names of the kernels in a source, in order.
ISAAC_API std::vector<std::string> kernelNames(std::string_view source,
                                               std::string_view fileName = "<source>");

} // namespace isaac

#endif // ISAAC_KERNEL_H
