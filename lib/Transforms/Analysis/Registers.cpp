#include "Transforms/Analysis/Registers.h"

namespace mlir::isaac {

int64_t getLaunchRegisters(int64_t threads, int64_t occupancy) {
  // Each quarter of a multiprocessor has 512 for each lane, and gives them out in eights.
  int64_t warpsPerQuarter =
      llvm::divideCeilSigned(llvm::divideCeilSigned(threads, 32) * occupancy, 4);
  return std::min<int64_t>(512 / warpsPerQuarter, 255) / 8 * 8;
}

RegisterShares::RegisterShares(int64_t consumers, int64_t copiers, int64_t heldWords,
                               int64_t occupancy, const Gpu &gpu, bool overlap)
    : producerThreads(std::max<int64_t>(copiers, 32)),
      consumer(getLaunchRegisters(consumers + producerThreads, occupancy)), producer(consumer) {
  if (!gpu.hasWgmma || occupancy > 1 || consumers < 256 || consumers % 128 != 0 ||
      copiers % 128 != 0)
    return;
  int64_t group = std::max<int64_t>(copiers, 128),
          atLaunch = getLaunchRegisters(consumers + group, 1);
  int64_t few = copiers           ? llvm::alignTo(40 + heldWords, 8)
                : consumers > 256 ? 32
                : overlap         ? 24
                                  : 40;
  int64_t many = (atLaunch * (consumers + group) - few * group) / consumers / 8 * 8;
  if (few < atLaunch && many > atLaunch)
    producerThreads = group, consumer = many, producer = few;
}

} // namespace mlir::isaac
