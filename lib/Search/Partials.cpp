// What a launch's partial results depend on.

#include "Search/Workload.h"

namespace mlir::isaac {

bool Workload::canCarry(ArrayRef<int64_t> shape) const {
  return !partials.empty() && !(product && product->isRaised) &&
         llvm::all_of(partials, [&](const Partial &partial) {
           return countTiles(partial.kept | (partial.combined & ~loops.front().axes), shape) == 1 &&
                  !(partial.kept & dynamicAxes) && !partial.isWeighed;
         });
}

double Workload::countPartialBytes(const Gpu &gpu, const Choice &choice) const {
  double bytes = 0;
  for (const Partial &partial : partials) {
    double parts = countTiles(partial.combined, choice.sizes);
    if (choice.resident && canCarry(choice.sizes))
      parts = std::min(parts, double(gpu.multiprocessors * choice.resident));
    else if ((partial.kept | partial.combined) == loops.front().axes)
      parts *= double(choice.split);
    bytes += 2 * 4 * parts * countAlong(partial.kept, extents) * double(partial.words);
  }
  return bytes;
}

} // namespace mlir::isaac
