#ifndef ISAAC_KERNEL_H
#define ISAAC_KERNEL_H

#include "isaac/Call.h"

#include <memory>

namespace isaac {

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
