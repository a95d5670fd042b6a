// What a product's tile costs after its loop: arithmetic, partial results and stores.

#include "Search/Hardware.h"
#include "Search/ProductConstants.h"
#include "Search/ProductModel.h"
#include "Search/Tilings.h"
#include "Transforms/Launch/Staging.h"

namespace mlir::isaac {

using namespace product_constants;

bool ProductModel::isStagedRead(const Stream &stream) const {
  return choice.epilogue && workload.isEpilogueTile(stream);
}

void ProductModel::addEpilogue() {
  double instructions = addScope(0) + addPartials();
  // Around a nested product, the launch's own body runs once for many of its loops.
  for (double *part : {&instructions, &epilogue.l1, &epilogue.l2, &epilogue.waiting})
    *part *= each / tilesInTurn;
  for (size_t number = 1; number < product.loop; ++number)
    instructions += addScope(number);
  // A reduction down the rows has a state for each of a thread's columns, and few terms for each.
  if (product.loop > 1 && (workload.loops[1].ownAxes & toSet(left.axes)))
    instructions += rows * columns / 32 * double(workload.loops[1].resultWords);
  // Whole tiles that nothing has asked for in time come all the way from memory.
  bool isLate = choice.epilogue
                    ? sharesEpilogueStage(countEpilogueBytes(workload, choice), choice.teams)
                    : !choice.earlyReads && llvm::any_of(workload.streams, [&](auto &stream) {
                        return workload.isEpilogueTile(stream);
                      });
  epilogue.waiting += epilogueLatency + (isLate ? tmaLatency : 0);
  epilogue.issue = instructions / std::min(epilogueRate, epilogueWarpRate * warps);
}

/// A thread's partial results. It has every eighth row and fourth pair of columns of its warp.
double ProductModel::countResults(const Workload::Partial &partial) const {
  auto countOwn = [&](const Side &side, int64_t threads) {
    return std::ceil(countAlong(partial.kept & toSet(side.axes), choice.sizes) / double(threads));
  };
  return countOwn(left, 8 * choice.rowWarps) * countOwn(right, 4 * choice.columnWarps) *
         double(partial.words);
}

/// Gives the instructions by which they meet: few along the rows of a tile, and many down its
/// columns.
double ProductModel::addPartials() {
  constexpr double shuffleInstructions = 6;
  double instructions = 0;
  for (const Workload::Partial &partial : workload.partials) {
    bool isDown = countAlong(partial.combined & toSet(left.axes), choice.sizes) > 1,
         isAlong = countAlong(partial.combined & toSet(right.axes), choice.sizes) > 1,
         leavesWarp = isDown || (isAlong && choice.columnWarps > 1);
    double levels = (isDown ? 3 : 0) + (isAlong ? 2 : 0) + (leavesWarp ? 3 : 0);
    instructions += warps * countResults(partial) * levels * shuffleInstructions;
    epilogue.waiting += leavesWarp ? 2 * barrierLatency : 0;
  }
  memory +=
      getMemoryMicroseconds(gpu, workload.countPartialBytes(gpu, choice)) * cyclesPerMicrosecond;
  return instructions;
}

/// Gives its instructions.
double ProductModel::addScope(size_t number) {
  double instructions = 0;
  for (auto [axes, count] : workload.loops[number].work)
    instructions += count * countAlong(axes, choice.sizes) / 32;
  for (const Stream &stream : workload.streams) {
    if (stream.loop != number)
      continue;
    if (stream.isWrite) {
      addRowEnds(stream);
      epilogue.l2 += stream.getFootprint(choice.sizes) * double(stream.elementBytes) * busy /
                     double(choice.split) *
                     (overflowsCache(stream.bytes, gpu) ? evictingByteTime : writtenByteTime);
    }
    if (isStagedRead(stream))
      epilogue.l1 += stream.getFootprint(choice.sizes) * double(stream.elementBytes) / 64;
    else
      instructions += stream.isWrite && choice.writes != Staging::None ? addStagedWrite(stream)
                                                                       : addDirectAccess(stream);
  }
  return instructions;
}

/// The L2 cache is slow to take a part of a sector.
void ProductModel::addRowEnds(const Stream &stream) {
  int64_t span = stream.getSpanLength(choice.sizes);
  // Threads write each chunk's part of a row by itself.
  bool isCut = choice.writes == Staging::Threads && choice.chunks > 1 &&
               stream.contiguous == right.axes.front();
  if (isCut)
    span = std::max<int64_t>(choice.sizes[stream.contiguous] / choice.chunks, 1);
  if (span >= stream.getSpanLength(workload.extents))
    return;
  bool isShort = span * stream.elementBytes < 32,
       isMisaligned =
           stream.getMisalignment() > 0.75 || (isCut && span * stream.elementBytes % 32 != 0);
  epilogue.l1 += isShort ? stream.getFootprint(choice.sizes) / double(span) * shortStoreTime : 0;
  if (isShort || isMisaligned)
    partialStores += stream.bytes / double(span * stream.elementBytes) * partialRowTime;
}

/// These two give their instructions.
double ProductModel::addStagedWrite(const Stream &stream) {
  double elements = stream.getFootprint(choice.sizes),
         bytes = elements * double(stream.elementBytes);
  int64_t axis = stream.contiguous;
  epilogue.waiting += barrierLatency * double(choice.chunks);

  if (choice.writes != Staging::Tma || axis < 0) {
    epilogue.l1 += bytes * threadStoreByteTime;
    if (choice.spans && stream.isNarrow())
      return elements / 32 * spanStoreInstructions;
    if (stream.width == 1)
      partialStores += stream.bytes / double(32 * stream.elementBytes) * narrowStoreTime;
    return elements / 32 *
           (threadStoreInstructions + storedVectorInstructions / double(stream.width));
  }
  double boxRows =
      bytes / stream.getBoxRowBytes(choice.sizes, axis == right.axes.front() ? choice.chunks : 1);
  epilogue.l1 +=
      bytes * tmaStoreByteTime +
      storedRowFactor * boxRows * (rowTime + misalignedRowTime * stream.getMisalignment());
  return elements / 32 * tmaStoreInstructions;
}

double ProductModel::addDirectAccess(const Stream &stream) {
  // A warp's access covers 8 rows and 8 columns, or every other one of those columns.
  bool isPaired = stream.contiguous == right.axes.front() && stream.width > 1;
  double accesses = stream.getFootprint(choice.sizes) / (isPaired ? 64 : 32) /
                    (stream.isWrite ? double(choice.split) : 1);
  // What is the same for all rows, each warp loads for itself.
  if (!stream.isWrite && !(stream.axes & toSet(left.axes)))
    accesses *= 8 * double(choice.rowWarps) * repeatedLoadShare;
  epilogue.l1 += accesses * (stream.contiguous == left.axes.front() ? 4 : 8) *
                 (stream.isWrite ? directStoreFactor : 1);
  return 2 * accesses;
}

} // namespace mlir::isaac
