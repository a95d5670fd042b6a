#ifndef ISAAC_TUNER_REFERENCE_H
#define ISAAC_TUNER_REFERENCE_H

#include "Compiler/HostKernel.h"
#include "Tuner/Bench.h"
#include "isaac/Call.h"

namespace isaac {

/// What a sample of one call's results should be.
class Reference {
public:
  /// Has the `cpu` device compute up to `wanted` elements of each result, or as many as fit in
  /// `seconds`, but at least a few. The inputs are copied from `context`, whose work on them must
  /// have ended. Any thread may do this. Once `stop` is requested, this and `compare` throw
  /// `HostKernel::Stopped` where they can't do without more elements.
  Reference(const Program &program, const Binding &binding, driver::Context &context, size_t wanted,
            double seconds, std::stop_token stop = {});

  /// Takes `wanted` elements of each of another schedule's results.
  Reference(const Binding &binding, std::vector<HostTensor> results, size_t wanted);

  /// Also compares elements that still hold the poison. `slack` multiplies the tolerance.
  CheckResult compare(std::span<const HostTensor> results, double slack = 1) const;

private:
  using Number = std::complex<double>;
  struct Sample {
    std::vector<int64_t> positions;
    std::vector<Number> values;
  };

  void sampleResults(size_t size);
  std::vector<Number> compute(unsigned parameter, std::span<const int64_t> positions) const;
  double toleranceFor(ElementType type) const;

  const Binding &binding;
  /// Without a kernel, the elements come from `given`.
  std::optional<HostKernel> kernel;
  std::vector<HostTensor> given;
  std::stop_token stop;
  std::shared_ptr<void> inputs;
  Binding::Addresses addresses;
  /// By parameter.
  std::map<unsigned, Sample> samples;
};

} // namespace isaac

#endif // ISAAC_TUNER_REFERENCE_H
