// The time of a launch on the tensor cores. A step of its loop is bound by the matrix instructions,
// by the copies that feed them, or by the latency that the queue's stages can hide. A tile is such
// steps and an epilogue, and the launch is as many tiles as the busiest multiprocessor has.

#include "Search/ProductCost.h"

#include "Search/Hardware.h"
#include "Search/ProductConstants.h"
#include "Search/ProductModel.h"
#include "Search/Tilings.h"
#include "Transforms/Analysis/Registers.h"

namespace mlir::isaac {

using namespace product_constants;

std::optional<ProductEstimate> ProductModel::estimate() {
  placeTiles();
  addMultiplies();
  if (failed(addCopies(left)) || failed(addCopies(right)) ||
      copies.loadsInFlight > maxLoadsInFlight)
    return std::nullopt;
  addLatencies();
  addEpilogue();
  addSpills();
  addSetUp();
  addOverheads();
  addMemory();
  // Clusters that start early go where there is room, which may be beside one another.
  double uneven = each < double(choice.occupancy) && choice.split > 1 ? 1 + unevenShare * busy : 1;
  double share = overlapping > 1 && !choice.copiers ? sharedLimitsShare : loneLimitsShare;
  double limited = uneven * combineLimits({getTilesTime(), memory + partialStores}, share);
  // Nothing overlaps the last tiles' stores.
  double cycles = limited + lastStoresShare * partialStores / each + overheads.setUp +
                  overheads.filling + overheads.prefetching + overheads.merging;
  // Blocks that don't stay start, fill their stages and merge anew in each wave.
  if (!choice.resident)
    cycles += (std::ceil(each / together) - 1) *
              (waveTime + waveShare * (overheads.filling + overheads.merging));
  microseconds = combineLimits({cycles, shortestTime}) / cyclesPerMicrosecond;
  return *this;
}

//===------------------------------------------------------------------------------------------===//
// The launch
//===------------------------------------------------------------------------------------------===//

void ProductModel::placeTiles() {
  Sizes clustered = choice.sizes;
  if (choice.cluster > 1)
    clustered[choice.tileOrder.front()] *= choice.cluster;
  auto split = double(choice.split);
  tiles =
      workload.countTiles(workload.loops.front().axes, clustered) * double(choice.cluster) * split;
  auto occupancy = double(choice.occupancy);
  double usable = countSlots(gpu, choice.split, occupancy) / occupancy;
  each = std::ceil(tiles / usable);
  busy = std::min(tiles, usable) / gpu.multiprocessors;
  together = std::min(each, occupancy);
  overlapping = std::min(each, together * double(choice.teams));

  // A nested product runs once for each step of the reduction around it.
  const Workload::Loop &loop = workload.loops[1];
  double outer = workload.countTiles(loop.ownAxes, choice.sizes);
  // Tiles of unequal length don't quite even out.
  double imbalance = loop.isUneven && !loop.isFromMemory ? 1.15 : 1;
  outer = std::ceil(std::min(imbalance * countKeptSteps(workload, choice), outer) / split);
  bool isNested = product.loop > 1;
  tilesInTurn = isNested ? each * outer : each;
  steps =
      isNested ? workload.countTiles(workload.loops[product.loop].ownAxes, choice.sizes) : outer;
  // Teams take their steps from one queue, so their loops overlap only if it holds more than one.
  looping = steps < double(choice.stages) ? overlapping : together;
}

double ProductModel::getTilesTime() {
  double multiplying =
      combineLimits({step.tensor, step.sharedMemory, step.issue}, multiplyLimitsShare) +
      step.serial;
  double copying = std::max(step.l2, step.threadCopies);
  bool takesTurns = choice.stages == 1 && steps * tilesInTurn > 1;
  double feeding = combineLimits({copying, step.copyLatency}, copyLimitsShare);
  step.total =
      combineLimits({multiplying, feeding}, stepLimitsShare) +
      (apartShare + (takesTurns ? oneStageShare / together : 0)) * std::min(multiplying, copying);
  step.total *= 1 + (choice.split > 2 ? crowdedShare : 0);
  overheads.filling += fillShare * std::min(multiplying, copying);
  double loop = steps * step.total;
  double after = epilogue.waiting + combineLimits({epilogue.issue, epilogue.l1, epilogue.l2});
  if (overlapping == 1)
    return tilesInTurn * (loop + after);
  // Much of one tile's epilogue hides behind another's loop, but for the last. Two epilogues at
  // once fill each other's gaps.
  double shared = epilogue.waiting +
                  combineLimits({sharedIssueShare * epilogue.issue, epilogue.l1, epilogue.l2});
  loop += (choice.copiers ? copiedStoreShare : hiddenStoreShare) * epilogue.l1;
  double factor = choice.teams > 1 ? teamFactor : sharingFactor;
  return tilesInTurn * combineLimits({loop, shared, factor * (loop + after) / overlapping}) + after;
}

double ProductModel::countFirstBlocks() const {
  return std::min(tiles, gpu.multiprocessors * together);
}

double ProductModel::countPrefetchedSteps() const {
  return std::min(steps, double(choice.prefetch));
}

/// A launch that reads the workspace sets itself up beside the one that writes it, which leaves
/// its threads little time to prefetch.
bool ProductModel::isHandedOver() const {
  return llvm::any_of(workload.streams,
                      [](const Stream &stream) { return !stream.isWrite && !stream.isArgument; });
}

void ProductModel::addSetUp() {
  double share = (isHandedOver() ? handedSetUpShare : 1) * (choice.prefetch ? prefetchedShare : 1);
  overheads.setUp = share * (each < double(choice.occupancy) ? earlySetUpTime : setUpTime) +
                    (choice.cluster > 1 ? pairSetUpTime : 0);
  double instructions =
      double(product.products) * depth * operandBytes / 32 * rows / double(16 * choice.rowWarps);
  overheads.setUp += warpSetUpTime * warps * together + copierSetUpTime * double(choice.copiers) +
                     (isInRegisters(left) ? registerSetUpTime : 0) +
                     (choice.spans ? spanSetUpTime : 0) + codeTime * instructions;

  // The first blocks all ask for their first tiles at once.
  double blocks = countFirstBlocks(), misalignment = 0;
  for (const Stream &stream : workload.streams)
    if (stream.loop == product.loop) {
      double distinct =
          workload.countTiles(stream.axes & workload.loops.front().axes, choice.sizes);
      overheads.setUp += readerTime * blocks / (distinct * double(choice.split));
      misalignment = std::max(misalignment, stream.getMisalignment());
    }
  overheads.setUp += misalignedSetUpTime * misalignment * busy;
}

void ProductModel::addOverheads() {
  overheads.filling += rampShare * std::max(step.l2, step.threadCopies) + drainShare * step.tensor +
                       coldShare * step.serial +
                       firstByteTime * step.fetchedBytes * together * busy;
  for (const Stream &stream : workload.streams)
    if (workload.isResident(stream, choice))
      overheads.filling += residentByteTime * together * stream.getFootprint(choice.sizes) *
                           double(stream.elementBytes);
  // A block keeps its own share of the partial results.
  double words = countAlong(workload.loops.front().axes, choice.sizes) *
                 double(workload.loops[1].resultWords) * (1 - 1 / double(choice.split));
  overheads.merging =
      choice.split > 1 ? clusterLatency + memberTime * double(choice.split) + mergedWordTime * words
                       : 0;
}

void ProductModel::addMemory() {
  double fetched = 0;
  for (const Stream &stream : workload.streams)
    if (!stream.isRepeat) {
      bool isReread =
          overflowsCache(stream.bytes, gpu) &&
          workload.countTiles(workload.loops.front().axes & ~stream.axes, choice.sizes) > 1;
      double share =
          getMemoryShare(stream, gpu) * (stream.isArgument || stream.isWrite ? 1 : handedShare) +
          (isReread ? rereadShare : 0) +
          memoryRowBytes / double(stream.getSpanLength(choice.sizes) * stream.elementBytes + 32);
      memory += getMemoryMicroseconds(gpu, stream.bytes * share) * cyclesPerMicrosecond *
                (1 + idleShare * (1 - busy));
      fetched += stream.isFetched() ? stream.bytes : 0;
    }
  memory += contendedByteTime * step.fetchedBytes * steps * tilesInTurn * busy;
  memory = combineLimits({memory, fetched / (busy * gpu.multiprocessors * memoryRate)});
}

//===------------------------------------------------------------------------------------------===//
// A step
//===------------------------------------------------------------------------------------------===//

bool ProductModel::isInRegisters(const Side &side) const {
  return !choice.wgmma || (choice.lhsInRegisters && &side == &left);
}

/// Whether each scheduler has at most one warp that multiplies.
bool ProductModel::isLone() const { return warps * looping < 8; }

/// The block scales that a thread loads in each step.
double ProductModel::countScales() const {
  double count = 0;
  for (auto [number, stream] : llvm::enumerate(workload.streams))
    if (stream.loop == product.loop && product.flush && !llvm::is_contained(left.streams, number) &&
        !llvm::is_contained(right.streams, number))
      count += (stream.axes & toSet(left.axes) ? rows / double(8 * choice.rowWarps) : 1) *
               (stream.axes & toSet(right.axes) ? columns / double(4 * choice.columnWarps) : 1);
  return count;
}

void ProductModel::addMultiplies() {
  auto products = double(product.products), columnWarps = double(choice.columnWarps);
  step.tensor =
      rows * columns * depth * products / getTensorRate(gpu, product.operandType, choice.wgmma);
  if (choice.wgmma)
    step.tensor = std::max(step.tensor, wgmmaTime * rows / 64 * columnWarps * products * depth *
                                            operandBytes / 32 / (warps / 4 * looping));

  // wgmma reads its right operand for each 64 rows, and mma.sync's warps each read their own.
  double operands =
      choice.wgmma
          ? products * (rows / 64 * columns + (choice.lhsInRegisters ? 0 : rows * columnWarps))
          : rows * columnWarps * double(left.operands) +
                columns * double(choice.rowWarps * right.operands);
  step.sharedMemory = operands * depth * operandBytes * operandByteTime;

  double instructions =
      isInRegisters(left) ? rows * depth * columnWarps * (left.work + operandOperations) : 0;
  if (product.flush)
    instructions += flushOperations * rows * columns * double(product.sums) *
                    std::min(depth / double(product.flush), 1.0);
  double scales = countScales();
  step.issue = (instructions + 64 * scales * warps) * (left.isDecoded ? decodingTime : elementTime);
  step.sharedMemory += scales * warps * scaleLoadTime;

  // One warpgroup can't compute its operands while it multiplies.
  if (choice.wgmma && choice.lhsInRegisters && left.isDecoded) {
    double alone = (step.issue + step.tensor) / (warps / 4) + decodingLatency;
    step.issue = combineLimits({step.issue, alone / looping});
    step.serial = stepTime;
  } else if (choice.wgmma && isLone())
    step.serial =
        loneIssueFactor * step.issue + (choice.lhsInRegisters ? loneOperandTime : loneStepTime);
  else
    step.serial = issueFactor * step.issue + (choice.lhsInRegisters ? operandTime : stepTime);
  if (!choice.wgmma)
    step.serial += syncStepTime + (isLone() ? loneWarpShare * step.tensor : 0);
  // A warpgroup waits for its last wgmma before it flushes, and for the scales.
  if (choice.wgmma && product.flush)
    step.serial += (flushLatency + (scales > 0 ? scaleLatency : 0)) *
                   std::min(depth / double(product.flush), 1.0) / (warps / 4 * looping);
  step.serial += choice.cluster > 1 ? pairStepTime : 0;
}

void ProductModel::addLatencies() {
  step.l2 = combineLimits({step.l2, step.fetchedBytes * busy / sharedL2Rate});
  step.threadCopies += copierStepTime * double(choice.copiers);
  step.threadCopies += (choice.copiers ? copierLatency : threadCopyLatency) *
                       std::min(copies.loadsInFlight, 1 + copies.loadsInFlight / 48) / together;
  double inFlight = std::max(double(choice.stages) - busyStages,
                             copies.copierWords > 0 ? leastCopierStages : leastStages) *
                    together;
  if (steps * tilesInTurn > double(choice.stages))
    step.copyLatency = (tmaLatency + queuedShare * step.l2) / inFlight;
}

//===------------------------------------------------------------------------------------------===//
// Registers
//===------------------------------------------------------------------------------------------===//

/// What doesn't fit is stored and loaded again.
void ProductModel::addSpills() {
  RegisterShares shares(32 * int64_t(warps) * choice.teams, 32 * choice.copiers,
                        int64_t(copies.copierWords), choice.occupancy, gpu);
  double copierNeeds = copierRegisters + copies.copierRegisters;
  step.threadCopies += copierSpillTime * double(choice.copiers) *
                       std::max(copierNeeds - double(shares.producer), 0.0);
  registers.available = double(shares.consumer);
  auto countLacking = [&] { return warps * std::max(registers.needed - registers.available, 0.0); };
  registers.sums = rows * columns / (32 * warps) * workload.countAccumulators();
  registers.needed = ownRegisters + registers.sums + countScales();
  double picking = workload.isShallow() ? shallowWordRegisters : spanWordRegisters;
  if (isInRegisters(left))
    registers.needed += (choice.spans ? picking : 1) * rows * depth * double(left.operands) *
                        operandBytes / double(128 * choice.rowWarps);

  if (!choice.wgmma)
    registers.needed += 0.5 * columns * depth * double(right.operands) * operandBytes /
                        double(128 * choice.columnWarps);
  step.serial += (choice.spans ? spanSpillTime : stepSpillTime) * countLacking();

  // The assembler starts most of the epilogue's loads at once. A thread has every fourth column.
  for (const Stream &stream : workload.streams)
    if (stream.loop < product.loop && !stream.isWrite && !isStagedRead(stream)) {
      double holders = stream.axes & toSet(left.axes) ? 32 * warps : 4;
      registers.needed += loadedWordRegisters *
                          std::min(stream.getFootprint(choice.sizes) / holders, registers.sums);
    }
  for (const Workload::Partial &partial : workload.partials)
    registers.needed += countResults(partial);
  epilogue.waiting += epilogueSpillTime * countLacking();
}

std::optional<ProductEstimate> estimateProduct(const Workload &workload, const Gpu &gpu,
                                               const Choice &choice) {
  return ProductModel(workload, gpu, choice).estimate();
}

} // namespace mlir::isaac
