// The time of a launch on the tensor cores. A step of its loop is bound by the matrix instructions,
// by the copies that feed them, or by the latency that the queue's stages can hide. A tile is such
// steps and an epilogue, and the launch is as many tiles as the busiest multiprocessor has.

#include "Search/ProductCost.h"

#include "Search/Hardware.h"
#include "Search/ProductConstants.h"
#include "Search/Tilings.h"
#include "Transforms/Analysis/Registers.h"
#include "Transforms/Launch/Staging.h"

namespace mlir::isaac {
namespace {

using namespace product_constants;
using Side = Workload::Side;
using Stream = Workload::Stream;

class ProductModel : public ProductEstimate {
public:
  ProductModel(const Workload &workload, const Gpu &gpu, const Choice &choice)
      : workload(workload), product(*workload.product), gpu(gpu), choice(choice),
        left(choice.swap ? product.rhs : product.lhs),
        right(choice.swap ? product.lhs : product.rhs) {
    rows = countAlong(toSet(left.axes), choice.sizes);
    columns = countAlong(toSet(right.axes), choice.sizes);
    depth = countAlong(toSet(product.depth), choice.sizes);
    operandBytes = product.operandType.getIntOrFloatBitWidth() / 8.0;
    warps = double(choice.rowWarps * choice.columnWarps);
  }

  std::optional<ProductEstimate> estimate() {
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
    double uneven =
        each < double(choice.occupancy) && choice.split > 1 ? 1 + unevenShare * busy : 1;
    double share = overlapping > 1 && !choice.copiers ? sharedLimitsShare : loneLimitsShare;
    double limited = uneven * combineLimits({getTilesTime(), memory + partialStores}, share);
    // Nothing overlaps the last tiles' stores.
    double cycles = limited + lastStoresShare * partialStores / each + overheads.setUp +
                    overheads.filling + overheads.prefetching + overheads.merging;
    // Blocks that don't stay start, fill their stages and merge anew in each wave.
    if (!choice.resident)
      cycles += (std::ceil(each / together) - 1) *
                (waveTime + waveShare * (overheads.filling + overheads.merging));
    microseconds = cycles / cyclesPerMicrosecond;
    return *this;
  }

private:
  //===----------------------------------------------------------------------------------------===//
  // The launch
  //===----------------------------------------------------------------------------------------===//

  void placeTiles() {
    Sizes clustered = choice.sizes;
    if (choice.cluster > 1)
      clustered[choice.tileOrder.front()] *= choice.cluster;
    auto split = double(choice.split);
    tiles = workload.countTiles(workload.loops.front().axes, clustered) * double(choice.cluster) *
            split;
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

  double getTilesTime() {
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
    return tilesInTurn * combineLimits({loop, shared, factor * (loop + after) / overlapping}) +
           after;
  }

  /// A launch that reads the workspace sets itself up beside the one that writes it, which leaves
  /// its threads little time to prefetch.
  bool isHandedOver() const {
    return llvm::any_of(workload.streams,
                        [](const Stream &stream) { return !stream.isWrite && !stream.isArgument; });
  }

  void addSetUp() {
    double share =
        (isHandedOver() ? handedSetUpShare : 1) * (choice.prefetch ? prefetchedShare : 1);
    overheads.setUp = share * (each < double(choice.occupancy) ? earlySetUpTime : setUpTime) +
                      (choice.cluster > 1 ? pairSetUpTime : 0);
    double instructions =
        double(product.products) * depth * operandBytes / 32 * rows / double(16 * choice.rowWarps);
    overheads.setUp += warpSetUpTime * warps * together + copierSetUpTime * double(choice.copiers) +
                       (isInRegisters(left) ? registerSetUpTime : 0) +
                       (choice.spans ? spanSetUpTime : 0) + codeTime * instructions;

    // The first blocks all ask for their first tiles at once.
    double blocks = std::min(tiles, gpu.multiprocessors * together), misalignment = 0;
    for (const Stream &stream : workload.streams)
      if (stream.loop == product.loop) {
        double distinct =
            workload.countTiles(stream.axes & workload.loops.front().axes, choice.sizes);
        overheads.setUp += readerTime * blocks / (distinct * double(choice.split));
        misalignment = std::max(misalignment, stream.getMisalignment());
      }
    overheads.setUp += misalignedSetUpTime * misalignment * busy;
  }

  void addOverheads() {
    overheads.filling += rampShare * std::max(step.l2, step.threadCopies) +
                         drainShare * step.tensor + coldShare * step.serial +
                         firstByteTime * step.fetchedBytes * together * busy;
    for (const Stream &stream : workload.streams)
      if (workload.isResident(stream, choice))
        overheads.filling += residentByteTime * together * stream.getFootprint(choice.sizes) *
                             double(stream.elementBytes);
    // A block keeps its own share of the partial results.
    double words = countAlong(workload.loops.front().axes, choice.sizes) *
                   double(workload.loops[1].resultWords) * (1 - 1 / double(choice.split));
    overheads.merging = choice.split > 1 ? clusterLatency + memberTime * double(choice.split) +
                                               mergedWordTime * words
                                         : 0;
  }

  void addMemory() {
    double fetched = 0;
    for (const Stream &stream : workload.streams)
      if (!stream.isRepeat) {
        // Each half of the L2 cache keeps its own copy of what its multiprocessors read.
        bool isReread =
            2 * stream.bytes > gpu.getL2Bytes() &&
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

  //===----------------------------------------------------------------------------------------===//
  // A step
  //===----------------------------------------------------------------------------------------===//

  bool isInRegisters(const Side &side) const {
    return !choice.wgmma || (choice.lhsInRegisters && &side == &left);
  }

  /// Whether each scheduler has at most one warp that multiplies.
  bool isLone() const { return warps * looping < 8; }

  /// The block scales that a thread loads in each step.
  double countScales() const {
    double count = 0;
    for (auto [number, stream] : llvm::enumerate(workload.streams))
      if (stream.loop == product.loop && product.flush &&
          !llvm::is_contained(left.streams, number) && !llvm::is_contained(right.streams, number))
        count += (stream.axes & toSet(left.axes) ? rows / double(8 * choice.rowWarps) : 1) *
                 (stream.axes & toSet(right.axes) ? columns / double(4 * choice.columnWarps) : 1);
    return count;
  }

  void addMultiplies() {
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
    step.issue =
        (instructions + 64 * scales * warps) * (left.isDecoded ? decodingTime : elementTime);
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

  void addLatencies() {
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

  //===----------------------------------------------------------------------------------------===//
  // A step's copies
  //===----------------------------------------------------------------------------------------===//

  /// Fails where a window's patch can't be read in place.
  LogicalResult addCopies(const Side &side) {
    if (!isInRegisters(side) && !workload.suitsDescriptor(side, choice))
      return failure();
    for (size_t number : side.streams) {
      const Stream &stream = workload.streams[number];
      bool isRebuilt = !isInRegisters(side) && !workload.isReady(product, side);
      if (choice.raw && isRebuilt)
        addRawCopy(side, stream);
      else if (stream.suitsTma && gpu.hasTma && !isRebuilt)
        addTmaCopy(side, stream);
      else if (!choice.spans || !isInRegisters(side) ||
               !(stream.hasSpans(choice.sizes) || stream.looseAxes))
        addThreadCopy(side, stream);
      else if (failed(addSpanCopy(side, stream)))
        return failure();
    }
    return success();
  }

  void addTmaCopy(const Side &side, const Stream &stream) {
    Sizes patch = workload.getPatch(side, choice);
    double bytes = stream.getFootprint(patch) * double(stream.elementBytes) * getCopyRate(stream);
    double rowBytes = stream.getBoxRowBytes(choice.sizes, 1),
           misalignment = stream.getMisalignment();
    double eachRow =
        rowTime + misalignedRowTime * misalignment + (stream.isStrided ? stridedRowTime : 0);
    if (int64_t axis = stream.contiguous; axis >= 0)
      if (workload.extents[axis] % choice.sizes[axis] != 0)
        eachRow += paddedRowTime / workload.countTiles(toSet(axis), choice.sizes);
    double covered =
        workload.countTiles(stream.axes, choice.sizes) * countAlong(stream.axes, choice.sizes);
    eachRow += filledRowTime * (1 - countAlong(stream.axes, workload.extents) / covered);
    // A box can leave out only its last rows, so a short filter's are filled up for each tap.
    if (side.windows.empty() && depth > double(choice.sizes[product.depth.front()]))
      eachRow += emptyRowTime * std::max(1 - countAlong(toSet(side.axes), workload.extents) /
                                                 countAlong(toSet(side.axes), choice.sizes),
                                         0.0);
    if (stream.contiguous == product.depth.front())
      eachRow += runTime / double(patch[side.axes.front()]);
    bool isMulticast =
        choice.cluster > 1 && !llvm::is_contained(side.axes, choice.tileOrder.front());
    // What lies past the extents is not fetched.
    double fetched = std::min(bytes, stream.bytes) * (1 + misalignedShare * misalignment) *
                     (isMulticast ? multicastShare : 1);
    step.l2 += boxTime * stream.countBoxes(choice.sizes) +
               std::max(fetch(fetched), eachRow * bytes / rowBytes);
    step.sharedMemory += bytes * copiedByteTime;
    addPrefetches(stream, bytes / rowBytes);
  }

  /// The warps that multiply first compute the operand, unless another block's can fill the gap.
  void addRawCopy(const Side &side, const Stream &stream) {
    addTmaCopy(side, stream);
    double elements = countAlong(stream.axes, choice.sizes);
    double cycles =
        elements * (rawOperations + side.work / double(side.streams.size())) * elementTime;
    step.serial += (cycles + 2 * barrierLatency) / together;
    step.sharedMemory +=
        elements * (double(stream.elementBytes) + double(side.operands) * operandBytes) / 128;
  }

  /// The part of the steps that copy `stream`.
  double getCopyRate(const Stream &stream) const {
    return workload.isResident(stream, choice) ? (product.loop > 1 ? each : 1) / tilesInTurn : 1;
  }

  /// TMA or the copiers fetch whole vectors, and the warps that multiply pick out elements.
  LogicalResult addSpanCopy(const Side &side, const Stream &stream) {
    double bytes = stream.getSpanBytes(choice.sizes) * getCopyRate(stream);
    if (int64_t pitch = gpu.hasTma ? stream.getLoosePitch(choice.sizes) : 0) {
      double boxRows = bytes / double(pitch * stream.elementBytes);
      step.l2 += boxTime * getCopyRate(stream) +
                 std::max(fetch(looseFactor * bytes), looseRowTime * (boxRows + bytes / 128));
      overheads.prefetching +=
          prefetchedRowTime * boxRows * std::min(steps, double(choice.prefetch));
    } else if (choice.copiers) {
      step.threadCopies += bytes * asyncByteTime;
      step.l2 += fetch(spanFactor * bytes);
      step.sharedMemory += bytes / 64;
      step.serial += bytes * spanByteTime;
    } else {
      return failure();
    }
    addPrefetches(stream, bytes / 128);

    double gets = countAlong(stream.axes, choice.sizes) / 32 *
                  double(&side == &left ? choice.columnWarps : choice.rowWarps);
    step.sharedMemory += gets + bytes * copiedByteTime;
    step.serial += gets * spanElementTime / looping;
    return success();
  }

  void addThreadCopy(const Side &side, const Stream &stream) {
    // wgmma's own warps load what stays in registers, in the instruction's layout.
    bool isDirect = choice.wgmma && isInRegisters(side), hasCopiers = choice.copiers && !isDirect;
    Sizes shape = isInRegisters(side) ? choice.sizes : workload.getPatch(side, choice);
    double elements = countAlong(stream.axes, shape) * (isDirect ? 1 : getCopyRate(stream));
    // A scale serves a whole group of elements.
    if (isDirect && side.isDecoded)
      elements *= std::min(scaleLanes * stream.bytes / double(stream.elementBytes) /
                               countAlong(stream.axes, workload.extents),
                           1.0);
    bool transposes = !isInRegisters(side) && stream.contiguous != product.depth.front() &&
                      (operandBytes != 2 || stream.contiguous != side.axes.front());
    double width = transposes ? 1 : double(stream.width);
    double perElement =
        (transposes ? transposeInstructions : vectorInstructions) / width +
        (stream.isMasked ? maskInstructions / width : 0) +
        (isInRegisters(side) ? 0 : workInstructions * side.work / double(side.streams.size()));
    int64_t along = stream.getRowAxis(shape);
    double row = along < 0 ? 1 : double(shape[along]);
    double gap = along < 0 ? 0 : double((stream.strides[along] - 1) * stream.elementBytes);
    double lines = elements / (isDirect ? 4 * std::min(width, 2.0) : std::min(row, 32 * width));
    step.threadCopies +=
        elements / 32 * perElement *
            (copyInstructionTime +
             (hasCopiers ? copierInstructionTime / (double(choice.copiers) * together) : 0)) +
        lines * copyLineTime;
    if (hasCopiers) {
      double workTime = isLone() ? loneStolenWorkTime : stolenWorkTime;
      step.serial += elements / 32 * perElement * (side.isPlain ? stolenIssueTime : workTime);
      step.issue += elements / 32 * perElement * sharedIssueTime;
    }
    double span = std::max(double(stream.getSpanLength(shape)), row);
    double endBytes =
        (rowEndBytes / row + spanEndBytes / span) * (stream.isGathered() ? gatheredEndShare : 1);
    step.l2 += fetch(elements * (double(stream.elementBytes) + gapShare * gap + endBytes));
    addPrefetches(stream, lines);
    // What is copied as it stands, in words, goes by cp.async and needs no registers.
    double bytes = width * double(stream.elementBytes);
    if (hasCopiers && (side.isPlain || isInRegisters(side)) && bytes >= 4 && !transposes) {
      step.threadCopies +=
          elements * double(stream.elementBytes) * stream.getMisalignment() *
          (bytes < 16 && !leavesCache(copiersCacheBytes) ? starvedByteTime : asyncByteTime);
      // Each line waits in the L1 cache for as long as it takes to come.
      if (double readers =
              workload.countTiles(workload.loops.front().axes & ~stream.axes, choice.sizes);
          !leavesCache(leastCopiersCacheBytes))
        step.threadCopies += elements * double(stream.elementBytes) *
                             (stream.isGathered() ? gatheredByteTime / readers
                                                  : waitingByteTime / std::sqrt(readers));
      return;
    }
    if (hasCopiers && !leavesCache(leastCopiersCacheBytes))
      step.threadCopies += elements * (double(stream.elementBytes) + gap + endBytes) * heldByteTime;
    double loads = elements / width / 32 / (hasCopiers ? double(choice.copiers) : warps);
    // What stays for all the steps is waited for only once.
    if (!isDirect && getCopyRate(stream) < 1)
      overheads.filling += residentLoadTime * loads / getCopyRate(stream);
    else
      copies.loadsInFlight += loads;
    double words = hasCopiers ? loads * std::max(bytes / 4, 1.0) : 0;
    double computing = width > 1 ? computedWordRegisters : gatheredWordRegisters;
    copies.copierWords += words;
    copies.copierRegisters += words * (side.isPlain ? copiedWordRegisters : computing);
  }

  bool leavesCache(int64_t bytes) const {
    auto [stage, rest] = estimateSharedBytes(workload, choice);
    return (stage * double(choice.stages) + rest) * together <=
           double(gpu.sharedBytesPerMultiprocessor - bytes);
  }

  /// The first blocks prefetch these lines of their first steps.
  void addPrefetches(const Stream &stream, double lines) {
    lines *=
        std::min(tiles, gpu.multiprocessors * together) * std::min(steps, double(choice.prefetch));
    if (stream.isArgument && !workload.isCommon(stream, choice))
      overheads.prefetching += (choice.copiers && isHandedOver() ? latePrefetchFactor : 1) *
                               prefetchShare * getPrefetchMicroseconds(stream, lines) *
                               cyclesPerMicrosecond;
  }

  /// Gives what they take a multiprocessor that has the L2 cache to itself.
  double fetch(double bytes) {
    step.fetchedBytes += bytes;
    return bytes / l2Rate;
  }

  //===----------------------------------------------------------------------------------------===//
  // After the loop
  //===----------------------------------------------------------------------------------------===//

  bool isStagedRead(const Stream &stream) const {
    return choice.epilogue && workload.isEpilogueTile(stream);
  }

  void addEpilogue() {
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
  double countResults(const Workload::Partial &partial) const {
    auto countOwn = [&](const Side &side, int64_t threads) {
      return std::ceil(countAlong(partial.kept & toSet(side.axes), choice.sizes) / double(threads));
    };
    return countOwn(left, 8 * choice.rowWarps) * countOwn(right, 4 * choice.columnWarps) *
           double(partial.words);
  }

  /// Gives the instructions by which they meet: few along the rows of a tile, and many down its
  /// columns.
  double addPartials() {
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
  double addScope(size_t number) {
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
                       (2 * stream.bytes > gpu.getL2Bytes() ? evictingByteTime : writtenByteTime);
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
  void addRowEnds(const Stream &stream) {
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
  double addStagedWrite(const Stream &stream) {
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

  double addDirectAccess(const Stream &stream) {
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

  //===----------------------------------------------------------------------------------------===//
  // Registers
  //===----------------------------------------------------------------------------------------===//

  /// What doesn't fit is stored and loaded again.
  void addSpills() {
    RegisterShares shares(32 * int64_t(warps) * choice.teams, 32 * choice.copiers,
                          int64_t(copies.copierWords), choice.occupancy, gpu);
    double copierNeeds = copierRegisters + copies.copierRegisters;
    step.threadCopies += copierSpillTime * double(choice.copiers) *
                         std::max(copierNeeds - double(shares.producer), 0.0);
    registers.available = double(shares.consumer);
    auto countLacking = [&] {
      return warps * std::max(registers.needed - registers.available, 0.0);
    };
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

  const Workload &workload;
  const Workload::Product &product;
  const Gpu &gpu;
  const Choice &choice;
  const Side &left, &right;
};

} // namespace

std::optional<ProductEstimate> estimateProduct(const Workload &workload, const Gpu &gpu,
                                               const Choice &choice) {
  return ProductModel(workload, gpu, choice).estimate();
}

} // namespace mlir::isaac
