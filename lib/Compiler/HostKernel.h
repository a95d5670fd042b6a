// The `cpu` device: a kernel compiled to plain loops, which is also the reference for the others.
#ifndef ISAAC_COMPILER_HOSTKERNEL_H
#define ISAAC_COMPILER_HOSTKERNEL_H

#include "Compiler/Compiler.h"

#include <span>
#include <stop_token>

namespace isaac {

/// Sums are accumulated in f64. May be called from many threads at once.
class HostKernel {
public:
  /// One call's arguments, already checked against the signature and the problem.
  struct Arguments {
    /// For each parameter of the signature, the address of the tensor's element [0, ..., 0] or of
    /// the scalar's bytes.
    std::span<void *const> parameters;
    /// The signature's symbols and then the problem's run-time strides, as for a Plan.
    std::span<const int64_t> symbols;
  };

  struct Stopped : std::exception {};

  HostKernel(const Program &program, const Problem &problem);
  HostKernel(HostKernel &&) noexcept;
  HostKernel &operator=(HostKernel &&) noexcept;
  ~HostKernel();

  /// Writes the outputs and inouts, on all cores. Throws ArgumentError where run-time extents break
  /// a bound that couldn't be proved.
  void run(const Arguments &arguments) const;

  /// Computes only the elements at these row-major `positions` of the written tensor `parameter`,
  /// and only what they depend on. They go to `values`, densely and in the tensor's element type.
  /// No argument is written, and outputs may be null. Throws Stopped soon after `stop` is
  /// requested.
  void sample(const Arguments &arguments, unsigned parameter, std::span<const int64_t> positions,
              void *values, const std::stop_token &stop = {}) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

/// At most `count` distinct row-major positions in a tensor, in order: all of them if there are no
/// more, else its corners, points on its faces, and points inside. The same on every call.
std::vector<int64_t> samplePositions(std::span<const int64_t> shape, size_t count);

} // namespace isaac

#endif // ISAAC_COMPILER_HOSTKERNEL_H
