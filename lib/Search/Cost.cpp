// Corrects the hardware models with two small networks, which tools/cost-model/fit.py fits.

#include "Search/Cost.h"

#include "Search/Hardware.h"
#include "Search/Terms.h"

namespace mlir::isaac {
namespace {

/// One hidden layer of rectified units over a model's terms. Each member has a share of the units,
/// and gives two sums of them.
template <size_t TermCount, size_t UnitCount, size_t MemberCount>
struct Network {
  using Units = std::array<float, UnitCount>;

  struct Input {
    /// A term outside the range that was measured counts as the nearer end of it.
    float least, most;
    Units weights;
  };

  struct Output {
    /// The logarithm of a factor, which stays within `bound` of 0. It is the worst that any member
    /// expects, since they part ways where nothing was measured.
    float evaluate(const Units &units) const {
      constexpr size_t share = UnitCount / MemberCount;
      std::array<float, MemberCount> sums = biases;
      for (size_t place = 0; place < share; ++place)
        for (size_t member = 0; member < MemberCount; ++member)
          sums[member] += weights[member * share + place] * units[member * share + place];
      return bound * std::tanh(std::ranges::max(sums) / bound);
    }

    float bound;
    std::array<float, MemberCount> biases;
    Units weights;
  };

  Prediction correct(double microseconds, ArrayRef<float> terms) const {
    Units units = biases;
    for (auto [input, term] : llvm::zip(inputs, terms)) {
      float value = std::clamp(term, input.least, input.most);
#pragma clang loop vectorize(enable) interleave(enable)
      for (size_t unit = 0; unit < UnitCount; ++unit)
        units[unit] += value * input.weights[unit];
    }
    for (float &unit : units)
      unit = std::max(unit, 0.0F);
    return {microseconds * std::exp(time.evaluate(units)), std::exp(burden.evaluate(units))};
  }

  std::array<Input, TermCount> inputs;
  Units biases;
  Output time, burden;
};

#include "Search/Weights.inc"

} // namespace

std::optional<double> modelLaunch(const Workload &plain, const Gpu &gpu, const Choice &choice,
                                  Terms *terms) {
  const Workload &workload = plain.getUnder(choice);
  auto finish = [&](const auto &estimate) -> std::optional<double> {
    if (estimate && terms)
      *terms = describe(workload, gpu, choice, *estimate);
    return estimate ? std::optional(estimate->microseconds) : std::nullopt;
  };
  return usesTensorCores(workload) ? finish(estimateProduct(workload, gpu, choice))
                                   : finish(estimateStream(workload, gpu, choice));
}

double boundLaunch(const Workload &workload, const Gpu &gpu) {
  double bytes = 0, cycles = 0;
  for (const Workload::Stream &stream : workload.streams)
    bytes += stream.isArgument && !stream.isRepeat ? stream.bytes : 0;
  if (const std::optional<Workload::Product> &product = workload.product) {
    // The ordinary cores start 128 instructions a cycle.
    double rate = product->isRaised ? getTensorRate(gpu, product->operandType, gpu.hasWgmma) : 128;
    cycles = countAlong(workload.loops[product->loop].axes, workload.extents) *
             workload.loops[1].keptShare * double(product->products) / rate / gpu.multiprocessors;
  }
  // The margin is for the correction, which may promise a little more than the hardware can do.
  constexpr double launchTime = 0.5, margin = 0.85;
  return launchTime +
         margin * std::max(getMemoryMicroseconds(gpu, bytes), cycles / cyclesPerMicrosecond);
}

Prediction predictLaunch(const Workload &workload, const Gpu &gpu, const Choice &choice) {
  Terms terms;
  double microseconds = modelLaunch(workload, gpu, choice, &terms).value_or(INFINITY);
  // What was left over on one architecture says little of another.
  if (gpu.capability != measuredCapability)
    return {microseconds};
  return usesTensorCores(workload) ? productNetwork.correct(microseconds, terms.values)
                                   : streamNetwork.correct(microseconds, terms.values);
}

} // namespace mlir::isaac
