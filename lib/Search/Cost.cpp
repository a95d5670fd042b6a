#include "Search/Cost.h"

#include "Search/ChainCost.h"
#include "Search/Hardware.h"
#include "Search/ProductCost.h"
#include "Search/StreamCost.h"

namespace mlir::isaac {

std::optional<double> modelLaunch(const Workload &plain, const Gpu &gpu, const Choice &choice) {
  const Workload &workload = plain.getUnder(choice);
  if (workload.isChained())
    return ChainModel(workload, gpu, choice).estimate();
  auto finish = [](const auto &estimate) {
    return estimate ? std::optional(estimate->microseconds) : std::nullopt;
  };
  return usesTensorCores(workload) ? finish(estimateProduct(workload, gpu, choice))
                                   : finish(estimateStream(workload, gpu, choice));
}

double boundLaunch(const Workload &workload, const Gpu &gpu) {
  double bytes = 0, cycles = 0;
  for (const Workload::Stream &stream : workload.streams)
    bytes += stream.isArgument && !stream.isRepeat && !stream.isTwin
                 ? stream.bytes * workload.loops[stream.loop ? 1 : 0].keptShare
                 : 0;
  if (const std::optional<Workload::Product> &product = workload.product) {
    // The ordinary cores start 128 instructions a cycle.
    double rate = product->isRaised ? getTensorRate(gpu, product->operandType, gpu.hasWgmma) : 128;
    cycles = countAlong(workload.loops[product->loop].axes, workload.extents) *
             workload.loops[1].keptShare * double(product->products) / rate / gpu.multiprocessors;
  }
  // The margin keeps it below the models, which count the same work in more detail.
  constexpr double launchTime = 0.5, margin = 0.85;
  return launchTime +
         margin * std::max(getMemoryMicroseconds(gpu, bytes), cycles / cyclesPerMicrosecond);
}

} // namespace mlir::isaac
