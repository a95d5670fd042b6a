#ifndef ISAAC_TUNER_REFERENCE_H
#define ISAAC_TUNER_REFERENCE_H

#include "Compiler/HostKernel.h"
#include "Tuner/Bench.h"
#include "isaac/Call.h"

namespace isaac {

/// What the `cpu` device gives for a sample of one call's results.
class Reference {
public:
  /// Samples up to `wanted` elements of each result, or as many as fit in `seconds`. The inputs are
  /// copied from `context`, whose work on them must have ended. Any thread may do this.
  Reference(const Program &program, const Binding &binding, driver::Context &context, size_t wanted,
            double seconds);

  /// Also compares elements that still hold the poison. `slack` multiplies the tolerance.
  CheckResult compare(std::span<const HostTensor> results, double slack = 1) const;

private:
  using Number = std::complex<double>;
  struct Sample {
    std::vector<int64_t> positions;
    std::vector<Number> values;
  };

  std::vector<Number> compute(unsigned parameter, std::span<const int64_t> positions) const;
  double toleranceFor(ElementType type) const;

  const Binding &binding;
  HostKernel kernel;
  std::shared_ptr<void> inputs;
  Binding::Addresses addresses;
  /// By parameter.
  std::map<unsigned, Sample> samples;
};

} // namespace isaac

#endif // ISAAC_TUNER_REFERENCE_H
