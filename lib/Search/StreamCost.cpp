// The time of a launch on the ordinary cores. It is bound by memory bandwidth, by instruction
// issue, by the L1 and L2 caches, or by the latency of the loads that each thread waits for in
// turn.
//
// The model first tallies what one block does, loop by loop and access by access, and then sees
// how many blocks share a multiprocessor.

#include "Search/StreamCost.h"

#include "Search/Hardware.h"
#include "Transforms/Analysis/Registers.h"
#include "Transforms/Analysis/UnalignedRows.h"

#include <numeric>

namespace mlir::isaac {
namespace {

using Stream = Workload::Stream;
using Loop = Workload::Loop;

// Latencies are in microseconds. docs/cost-model.md says where the constants come from.

/// A launch that prefetches has waited for its first loads by the time it starts.
constexpr double launchTime = 0.83, prefetchedLaunchTime = 0.52;
/// What it gains if the prefetch covers all its loads.
constexpr double unfetchedTime = 0.045;
/// For each prefetch of each warp of a block.
constexpr double prefetchTime = 0.00023;
/// What is left of the start of one that joins the grid of another, and of its waits.
constexpr double joinedTime = 0.11, joinedShare = 0.67;
/// Such launches get the same blocks. They lose this for each doubling away from the usual size,
/// and so many times that if a part of a warp must wait at a barrier.
constexpr double misfitTime = 0.035, oddFactor = 3;
/// What a later launch waits for its results.
constexpr double handOverTime = 0.3;
/// To set up shared memory for staged tiles, to set up a pipeline, and to fetch an instruction.
constexpr double stagingTime = 0.179, pipelineTime = 0.121, codeTime = 0.00016;
/// What an instruction adds to that in code of more than so many.
constexpr double longCodeTime = 0.00107, cachedInstructions = 940;
/// A thread's wait: at a loop's start, at each step, and more if the step goes through shared
/// memory.
constexpr double firstLoadLatency = 0.037, loadLatency = 0.025, stagedLoadLatency = 0.099;
/// A step behind a launch that has flushed the caches.
constexpr double coldLoadLatency = 0.7;
/// For each word of loads that the assembler holds back.
constexpr double heldWordLatency = 0.0086;
/// What each access adds to that, and each cache line.
constexpr double accessLatency = 0.00102, lineLatency = 0.00022;
/// What they add again in a product without a pipeline, whose loads are used at once, and each
/// step.
constexpr double operandLatency = 0.0054, operandLineLatency = 0.00038, operandStepLatency = 0.028;
/// For partial results to meet: at each level in a warp, across warps, and for each that is read.
constexpr double shuffleLatency = 0.006, barrierLatency = 0.029, partialLatency = 0.0014;
/// The same in a cluster, and for each of its blocks.
constexpr double clusterLatency = 0.101, memberLatency = 0.0065;

/// The instructions of any thread, of a step of a loop, and of a plain and a masked access.
constexpr double threadInstructions = 16.8, stepInstructions = 35, accessInstructions = 2.1,
                 maskedInstructions = 3.4;
/// Those that shift one word into place, and those that check whether a row's end cuts a vector.
constexpr double shiftInstructions = 4.6, cutInstructions = 33;
/// Those that stage a tensor in shared memory: at each step, and for each copy.
constexpr double stagingInstructions = 9.6, copyInstructions = 16.9;
/// For a partial result: at each level in a warp, across warps, and for each block of a cluster.
constexpr double shuffleInstructions = 3.9, meetInstructions = 3.9, sendInstructions = 6.9;
/// What is left of the source's operations once products fuse with sums: in general, and in a sum
/// of products.
constexpr double fusedShare = 0.72, fusedProductShare = 0.38;
/// Instructions a cycle: of a multiprocessor, and of one warp alone.
constexpr double issueRate = 4, warpIssueRate = 1.02;
/// What shows of the warps that a block lacks to load the four schedulers evenly.
constexpr double unevenShare = 0.34;

/// A multiprocessor's cycles for a line of the L1 cache and for a byte of the L2 cache, and a
/// thread's from one instruction to the next.
constexpr double lineCycles = 1.04, l2ByteCycles = 0.023, instructionCycles = 1.33;
/// Its cycles to start a block, and more for each block of the same cluster.
constexpr double blockCycles = 175, memberCycles = 21;
/// What a line counts as if it is written, or read under a mask, and what an unaligned piece adds.
constexpr double writtenLines = 3, maskedLines = 0.31, straddledLines = 0.37;
/// What one counts as for each element of a vector that a row's end cuts.
constexpr double cutLines = 0.4;
/// The passes through shared memory: of a copy's word, of an access to a span, and further ones for
/// each word that lies between two lanes' own.
constexpr double copyPasses = 2.5, spanPasses = 0.97, spanConflicts = 1.16;
/// What shows of the further passes where lanes meet in a bank.
constexpr double conflictShare = 0.84;
/// What a warp reads of a product's operands in one pass, and what each lane receives.
constexpr double lanePassBytes = 5.2, passBytes = 390;
/// The L1 cache gathers no parts of a sector that are written, and misses a few of those read.
constexpr double unwrittenShare = 0.88, rereadShare = 0.07;
/// The cycles that nothing overlaps, for each byte that a store leaves out of its sectors.
constexpr double unwrittenCycles = 0.008;
/// What writing a row that is shorter than a sector takes of the L2 cache.
constexpr double partialSectorBytes = 128;
/// What it fetches again of the sectors that a tile's short rows leave unused.
constexpr double shortRowShare = 0.51;
/// What device memory loses while blocks take a second pass from the cache, and fetch nothing.
constexpr double secondPassShare = 0.147;
/// The neighbours in a padded window that share a vector.
constexpr double paddedWidth = 3.9;

/// What device memory loses: with few warps to keep it busy, and while the last blocks run.
constexpr double sparseShare = 0.107, tailShare = 0.085;
/// What a byte counts as that is read, and one that is written.
constexpr double readShare = 0.92, writtenShare = 0.87;
/// What it loses in clusters, for each doubling of their blocks.
constexpr double clusterShare = 0.0115;
/// What it loses at the end of each row that is read or written, and what the L1 cache can keep for
/// reuse.
constexpr double readRowEndBytes = 16.8, writtenRowEndBytes = 13, l1Bytes = 176000;
/// Of the shorter of loading and computing, the part that shows: always, and with a lone block.
constexpr double apartShare = 0.02, loneApartShare = 0.39;
/// What is left of that where earlier blocks have asked for the loads.
constexpr double lookaheadShare = 0.42;
/// What shows of the lesser limits.
constexpr double limitsShare = 1.08;
/// The part of the last block's own time that nothing overlaps.
constexpr double drainShare = 0.38;
/// The same of the last wave's merges. Then what a block loses that runs alone at the end.
constexpr double mergeShare = 0.51, loneBlockShare = 0.5;
/// The registers for each word that is live.
constexpr double liveWordRegisters = 1.48;
constexpr double lineBytes = 128;

/// Where the lanes of a warp are in memory at one access: in so many pieces, of this span each.
struct Spread {
  double pieces = 1, spanBytes = 0;
  /// The bytes of a piece that are used.
  double usedBytes = 0;
};

class StreamModel : public StreamEstimate {
public:
  StreamModel(const Workload &workload, const Gpu &gpu, const Choice &choice)
      : workload(workload), gpu(gpu), choice(choice), lanes(choice.sizes.size(), 1) {
    threads = double(countElements(choice.threads));
    warps = std::ceil(threads / 32);
    blocks = workload.countTiles(workload.loops.front().axes, choice.sizes) * double(choice.split);
    own = choice.sizes;
    int64_t spare = 32;
    for (int64_t axis : choice.threadOrder) {
      own[axis] /= choice.threads[axis];
      lanes[axis] = std::min(choice.threads[axis], spare);
      spare = llvm::divideCeilSigned(spare, lanes[axis]);
    }
  }

  std::optional<StreamEstimate> estimate() {
    addInstructions(threadInstructions, 1);
    raggedShare = choice.threadOrder.empty() ? 0 : getRaggedShare(choice.threadOrder.front());
    for (auto [number, loop] : llvm::enumerate(workload.loops))
      addLoop(number, loop);
    addPartials();
    if (failed(addRegisters()) || blocks > 1e18)
      return std::nullopt;
    placeBlocks();
    findLimits();
    microseconds = getSetUpTime() + limits.prefetching + limits.apart +
                   combineLimits({limits.issue, limits.l1, limits.l2, limits.starting,
                                  limits.waiting, limits.memory},
                                 limitsShare);
    return std::move(*this);
  }

private:
  //===----------------------------------------------------------------------------------------===//
  // The launch
  //===----------------------------------------------------------------------------------------===//

  /// A thread's run is masked if it could hold a row's end in any tile.
  double getRaggedShare(int64_t axis) const {
    int64_t size = choice.sizes[axis], piece = choice.threads[axis] * choice.runs[axis];
    int64_t spare = llvm::alignTo(workload.extents[axis], size) - workload.extents[axis];
    if (choice.split > 1 && !workload.isParallel(axis) &&
        size * choice.split >= workload.extents[axis])
      spare =
          (size * choice.split - workload.extents[axis]) / (choice.interleave ? choice.split : 1);
    int64_t pieces = llvm::divideCeilSigned(spare, piece) + (axis == workload.realignedAxis);
    return std::min(double(pieces * piece) / double(size), 1.0);
  }

  /// Fails if far too many are needed.
  LogicalResult addRegisters() {
    constexpr int addressing = 20;
    availableRegisters = double(getLaunchRegisters(int64_t(threads), choice.occupancy));
    if (addressing + tally.liveWords >
        std::min(workload.product ? 200.0 : 176.0, availableRegisters))
      return failure();
    registers = addressing + tally.liveWords * liveWordRegisters;
    // What doesn't fit is stored and loaded again at each step.
    tally.l2Bytes += 8 * std::max(registers - availableRegisters, 0.0) * threads * tally.steps;
    return success();
  }

  /// The blocks that a multiprocessor has room for.
  double countFitting(double blockWarps, double threadRegisters) const {
    double mostWarps = std::min(gpu.threadsPerMultiprocessor / 32.0, 2048 / threadRegisters);
    return std::clamp(std::floor(mostWarps / blockWarps), 1.0, 32.0);
  }

  void placeBlocks() {
    // Given a loop over shared memory, the assembler loads ahead with all the registers it may.
    double fitting = choice.isPipelined()
                         ? countFitting(warps + double(std::max<int64_t>(choice.copiers, 1)),
                                        std::max(registers, 96.0))
                         : countFitting(warps, registers);
    double sharedBytes = tally.sharedBytes * double(std::max<int64_t>(choice.stages, 1)) + 1024;
    fitting = std::clamp(std::floor(double(gpu.sharedBytesPerMultiprocessor) / sharedBytes), 1.0,
                         fitting);
    fitting = choice.resident ? double(choice.resident) : fitting;
    each = std::ceil(blocks * fitting / countSlots(gpu, choice.split, fitting));
    resident = std::min(each, fitting);
    // Blocks drift out of step, so a last wave that isn't full costs less than a whole one.
    waves = (std::ceil(each / resident) + each / resident) / 2;
  }

  double getSetUpTime() const {
    double prefetched = std::min(double(choice.prefetch) / tally.steps, 1.0) / waves;
    bool meets = tally.sharedBytes > 0, isMerged = workload.joinsPrevious || workload.joinsNext,
         handsOver = llvm::any_of(workload.streams, [](const Stream &stream) {
           return stream.isWrite && !stream.isArgument;
         });
    double start = workload.joinsPrevious ? joinedTime
                                          : (choice.prefetch ? prefetchedLaunchTime : launchTime) +
                                                (handsOver ? handOverTime : 0);
    if (isMerged)
      start += misfitTime * (std::abs(std::log2(threads / 256)) +
                             (meets && threads < 32 * warps ? oddFactor : 0));
    return start + unfetchedTime * (1 - prefetched) + (meets ? stagingTime : 0) +
           (choice.isPipelined() ? pipelineTime : 0) + codeTime * tally.code +
           prefetchTime * tally.prefetches * warps +
           longCodeTime * std::max(tally.code - cachedInstructions, 0.0);
  }

  void findLimits() {
    double perCycle = each / cyclesPerMicrosecond;
    limits.issue = perCycle * tally.instructions *
                   (warps + unevenShare * (4 * std::ceil(warps / 4) - warps)) /
                   std::min(issueRate, warpIssueRate * warps * resident);
    limits.l1 = perCycle * tally.lines * warps * lineCycles;
    limits.l2 = perCycle * tally.l2Bytes * l2ByteCycles;
    limits.starting =
        perCycle * (blockCycles + (choice.split > 1 ? memberCycles * double(choice.split) : 0));
    limits.waiting = waves * (tally.loading + tally.merging + accessLatency * tally.accesses +
                              lineLatency * tally.lines +
                              tally.instructions * instructionCycles / cyclesPerMicrosecond);
    if (workload.product && !choice.isPipelined())
      limits.waiting +=
          waves * (operandLatency * tally.accesses + operandLineLatency * tally.lines +
                   operandStepLatency * tally.steps);
    limits.waiting *= workload.joinsPrevious ? joinedShare : 1;
    double occupancy = std::min(32 * resident * warps / gpu.threadsPerMultiprocessor, 1.0);
    double balance = blocks / gpu.multiprocessors / each;
    limits.memory = getMemoryMicroseconds(gpu, tally.memoryBytes) *
                    (1 + sparseShare * (1 - occupancy) + tailShare * (1 - balance) +
                     clusterShare * std::log2(choice.split));
    // A block's loads overlap with its arithmetic only by way of other blocks.
    limits.apart = (apartShare + loneApartShare / resident) *
                   std::min(std::max(limits.issue, limits.waiting), limits.memory);
    if (choice.lookahead)
      limits.apart *= lookaheadShare;
    limits.apart += perCycle * tally.unwrittenBytes * unwrittenCycles;
    // The blocks of the last wave all finish their loads, and then all merge.
    limits.apart += (drainShare * limits.waiting +
                     mergeShare * limits.issue * tally.mergeInstructions / tally.instructions) /
                    waves;
    // A last block that is left alone has too few warps to keep the schedulers busy.
    if (each > resident && (std::fmod(each - 1, resident) + 1) * warps < 8)
      limits.apart += loneBlockShare * limits.issue / each;
    // Only those blocks prefetch that could start at once.
    limits.prefetching =
        tally.prefetching * std::min(blocks, gpu.multiprocessors * countFitting(warps, 1));
  }

  //===----------------------------------------------------------------------------------------===//
  // Loops
  //===----------------------------------------------------------------------------------------===//

  double countSteps(const Loop &loop) const {
    if (loop.slidingAxes)
      return countSlidingSteps(loop);
    SourceSet inner = loop.axes & ~workload.loops.front().axes;
    double steps =
        inner ? std::ceil(workload.countTiles(inner, choice.sizes) / double(choice.split)) : 1;
    return std::max(loop.keptShare * steps, 1.0);
  }

  /// A thread walks from the start of its first row's range to the end of its last's, which no
  /// split shares out.
  double countSlidingSteps(const Loop &loop) const {
    double rows = 1;
    for (int64_t axis : getMembers(loop.slidingAxes))
      rows *= double(choice.sizes[axis] - (choice.threads[axis] - 1) * choice.runs[axis]);
    double length = countAlong(loop.ownAxes, workload.extents) + double(loop.slide) * (rows - 1);
    return 1 + length / countAlong(loop.ownAxes, choice.sizes);
  }

  void addInstructions(double count, double steps) {
    tally.code += count;
    tally.instructions += count * steps;
  }

  /// How often a thread computes, in one step, what depends on `axes`. The taps of a window share
  /// what they compute from one element.
  double countValues(SourceSet axes) const {
    for (const Stream &stream : workload.streams)
      if (stream.axes == axes && stream.shares.empty())
        return countOwn(stream);
    return countAlong(axes, own);
  }

  void addLoop(size_t number, const Loop &loop) {
    double steps = countSteps(loop), loadedWords = 0, keptWords = 0;
    for (const Stream &stream : workload.streams) {
      if (stream.loop != number)
        continue;
      // A row that takes one step is still in registers, in 32-bit words whatever its type.
      if (stream.isRepeat && steps == 1) {
        keptWords = (choice.resident ? keptWords : 0) + countAlong(stream.axes, own);
        continue;
      }
      double words = addStream(stream, stream.axes & loop.ownAxes ? steps : 1);
      loadedWords += stream.isWrite ? 0 : words;
    }
    for (auto [axes, count] : loop.work)
      addInstructions((workload.product && loop.combining == 0 ? fusedProductShare : fusedShare) *
                          count * countValues(axes),
                      steps);
    addInstructions(steps > 1 ? stepInstructions : 0, steps);

    if (loadedWords > 0 && !(choice.earlyReads && tally.loading > 0))
      tally.loading += (choice.isPipelined() ? 1 + steps / double(choice.stages) : steps) *
                           (loadLatency + (choice.reads != Staging::None ? stagedLoadLatency : 0)) +
                       firstLoadLatency;
    if (workload.isCold && loop.resultWords)
      tally.loading += coldLoadLatency * steps;

    // The assembler holds a plain reduction's loads back, unless a window needs them again.
    if (loop.resultWords && workload.loops.size() == 2 && (!choice.spans || loadedWords < 200)) {
      // Where they are too many, it starts each only just before its use.
      if (loadedWords > 128 && workload.product)
        tally.loading += heldWordLatency * steps * loadedWords;
      loadedWords = std::min(loadedWords, 96.0);
    }
    // A long sum has a second level of partial sums.
    double results = double(loop.resultWords) * countAlong(loop.axes & ~loop.ownAxes, own);
    tally.liveWords =
        std::max(tally.liveWords, keptWords + loadedWords + results * (steps > 32 ? 2 : 1));
    tally.steps = std::max(tally.steps, steps);
    if (loop.resultWords)
      addMerge(loop.ownAxes, results, choice.split);
  }

  /// Results that a block carries take registers throughout, and meet only once.
  void addPartials() {
    for (const Workload::Partial &partial : workload.partials) {
      double results = double(partial.words) * countAlong(partial.kept, own);
      tally.liveWords += results;
      if (choice.resident)
        continue;
      addMerge(partial.combined, results, /*split=*/1);
      addInstructions(accessInstructions * results, 1);
    }
    tally.memoryBytes += workload.countPartialBytes(gpu, choice);
  }

  /// The threads that share a reduction meet by shuffles, then through shared memory, and then
  /// across their cluster.
  void addMerge(SourceSet axes, double results, int64_t split) {
    double sharers = countAlong(axes, choice.threads), inWarp = countAlong(axes, lanes),
           levels = std::log2(sharers), before = tally.instructions;
    addInstructions(shuffleInstructions * results * levels, 1);
    tally.merging += shuffleLatency * levels;
    if (sharers > inWarp) {
      addInstructions(meetInstructions * results, 1);
      tally.merging += barrierLatency + (inWarp > 1 ? 0 : partialLatency * results * sharers);
    }
    if (split > 1) {
      addInstructions(sendInstructions * results * double(split), 1);
      tally.merging += clusterLatency + (memberLatency + partialLatency * results) * double(split);
    }
    tally.mergeInstructions += tally.instructions - before;
  }

  //===----------------------------------------------------------------------------------------===//
  // Accesses
  //===----------------------------------------------------------------------------------------===//

  /// Gives the words that a thread holds of it.
  double addStream(const Stream &stream, double steps) {
    double tileBytes = stream.getFootprint(choice.sizes) * double(stream.elementBytes);
    double rowBytes = getRowBytes(stream);
    double blockBytes = steps * tileBytes;
    tally.l2Bytes +=
        blockBytes * getL1MissRate(stream, blockBytes) *
        (1 + (stream.isWrite ? 1 : shortRowShare) * std::max(sectorBytes / rowBytes - 1, 0.0));
    if (stream.isWrite && rowBytes < sectorBytes)
      tally.l2Bytes += blockBytes / rowBytes * partialSectorBytes;
    double share = stream.isRepeat ? std::max(getL2MissRate(blockBytes), secondPassShare)
                                   : getMemoryShare(stream, gpu);
    share *= stream.isWrite ? writtenShare : readShare;
    double rowEndBytes = stream.isWrite ? writtenRowEndBytes : readRowEndBytes;
    tally.memoryBytes += stream.bytes * share * (1 + rowEndBytes / std::max(rowBytes, sectorBytes));
    return isStaged(stream) ? addStaged(stream, tileBytes, steps)
                            : addDirect(stream, tileBytes, steps);
  }

  bool isStaged(const Stream &stream) const {
    if ((stream.isWrite ? choice.writes : choice.reads) == Staging::None)
      return false;
    if (choice.spans)
      return stream.isNarrow() && stream.hasSpans(choice.sizes) &&
             countAlong(~stream.axes & workload.loops[stream.loop].axes, choice.threads) == 1;
    return workload.product
               ? stream.loop == workload.product->loop
               : stream.contiguous >= 0 && stream.contiguous != choice.threadOrder.front();
  }

  /// Between global memory and registers.
  double addDirect(const Stream &stream, double tileBytes, double steps) {
    double width = getWidth(stream), bytes = width * double(stream.elementBytes);
    double accesses = countOwn(stream) / width, words = accesses * std::max(bytes / 4, 1.0);
    bool isShifted = stream.unshiftedWidth && width > double(stream.unshiftedWidth);
    double covers = isShifted ? 2 : 1;
    addInstructions(isShifted ? shiftInstructions * words : 0, steps);
    Spread spread = getSpread(stream, bytes);
    if (choice.realign && stream.contiguous == workload.realignedAxis) {
      addInstructions(raggedShare * cutInstructions * covers * accesses, steps);
      // Where a warp has a row's end, it also makes an access for each element of a vector.
      double span = double(lanes[stream.contiguous] * choice.runs[stream.contiguous]),
             cut = std::min(2 * span / double(workload.extents[stream.contiguous]), 1.0);
      tally.lines += steps * accesses * cut * (width - 1) * spread.pieces * cutLines *
                     (stream.isWrite ? writtenLines : 1);
    }
    bool straddles = stream.width == 1 && spread.spanBytes > sectorBytes;
    addInstructions(covers * accesses * (stream.isMasked ? maskedInstructions : accessInstructions),
                    steps);
    if (choice.lookahead && !stream.isWrite && !stream.isRepeat &&
        !workload.isCommon(stream, choice))
      addInstructions(accesses * accessInstructions, std::min(steps, double(choice.prefetch)));
    tally.accesses += steps * accesses;
    double lines = accesses * spread.pieces *
                   (std::ceil(spread.spanBytes / lineBytes) + (straddles ? straddledLines : 0));
    tally.lines += steps * covers * lines *
                   (stream.isWrite    ? writtenLines
                    : stream.isMasked ? maskedLines
                                      : 1);
    addPrefetches(stream, warps * lines, steps);
    tally.prefetches +=
        stream.isFetched() ? accesses * std::min(steps, double(choice.prefetch)) : 0;
    double sectors = std::min(std::ceil(spread.spanBytes / sectorBytes), spread.usedBytes / bytes);
    double unusedBytes =
        steps * tileBytes * std::max(sectors * sectorBytes / spread.usedBytes - 1, 0.0);
    tally.l2Bytes += unusedBytes * (stream.isWrite ? unwrittenShare : rereadShare);
    tally.unwrittenBytes += stream.isWrite ? unusedBytes : 0;
    // Shifted reads are held whole only if they start early. Others are loaded two runs at a time.
    return isShifted && !choice.earlyReads ? std::min(2 * words, bytes) : covers * words;
  }

  /// Through shared memory: the threads or TMA copy the tile, and each thread takes its own part.
  double addStaged(const Stream &stream, double tileBytes, double steps) {
    auto elementBytes = double(stream.elementBytes);
    double copyBytes = choice.spans ? 16 : elementBytes * double(stream.width);
    double copies =
        choice.reads == Staging::Tma && stream.suitsTma ? 0 : tileBytes / threads / copyBytes;
    double bytes =
        std::min(16.0, (choice.spans ? getWidth(stream) : double(getRun(stream))) * elementBytes);
    double accesses = countOwn(stream) * elementBytes / bytes;
    Spread spread = getSpread(stream, bytes);
    double conflicts = workload.product ? std::max(spread.pieces * spread.spanBytes / passBytes,
                                                   bytes / lanePassBytes)
                                        : conflictShare * countConflicts(stream);
    tally.sharedBytes += tileBytes;
    if (choice.spans) {
      double apart = double(getRun(stream)) * elementBytes / std::max(bytes, 4.0);
      bool isShared = choice.threads[stream.contiguous] > 1;
      conflicts = spanPasses + (isShared ? spanConflicts * std::max(apart - 1, 0.0) : 0);
    }
    addInstructions(accesses + copyInstructions * copies + stagingInstructions, steps);
    addPrefetches(stream, tileBytes / lineBytes, steps);
    tally.accesses += steps * copies;
    tally.lines += steps * (accesses * std::max(conflicts, 1.0) +
                            copyPasses * copies * std::max(copyBytes / 4, 1.0));
    return workload.product ? 8 : accesses * std::max(bytes / 4, 1.0);
  }

  /// The passes of an access across a staged tile's rows. Each row starts one vector further into
  /// the banks, so lanes whose rows are several apart meet in fewer of them.
  double countConflicts(const Stream &stream) const {
    int64_t axis = choice.threadOrder.front(),
            places =
                128 /
                (stream.isWrite ? 16 : std::max<int64_t>(stream.width * stream.elementBytes, 4));
    return double(lanes[axis] * std::gcd(choice.runs[axis], places)) / double(places);
  }

  void addPrefetches(const Stream &stream, double lines, double steps) {
    if (stream.isFetched() && !workload.isCommon(stream, choice))
      tally.prefetching +=
          getPrefetchMicroseconds(stream, lines * std::min(steps, double(choice.prefetch)));
  }

  /// A thread's elements of `stream`. The taps of a window share them only within a run.
  double countOwn(const Stream &stream) const {
    Sizes runs = own;
    for (auto [run, sharers, length] : llvm::zip(runs, choice.threads, choice.runs))
      run = sharers > 1 ? length : run;
    return stream.getFootprint(runs) * countAlong(stream.axes, own) / countAlong(stream.axes, runs);
  }

  /// A thread's elements that are consecutive in memory.
  int64_t getRun(const Stream &stream) const {
    int64_t axis = stream.contiguous;
    return axis < 0 ? 1 : choice.threads[axis] == 1 ? own[axis] : choice.runs[axis];
  }

  /// The elements of one access to global memory.
  double getWidth(const Stream &stream) const {
    int64_t run = getRun(stream);
    // A padded window's neighbours share vectors though it starts anywhere.
    if (stream.width == 1 && stream.isMasked)
      return std::min(paddedWidth, double(run));
    int64_t width = std::gcd(run, stream.width), plain = stream.unshiftedWidth;
    return double(plain && !isWorthShifting(plain, width, stream.elementBytes)
                      ? std::gcd(run, plain)
                      : width);
  }

  /// Lanes that are within a line of each other make one piece.
  Spread getSpread(const Stream &stream, double accessBytes) const {
    Spread spread{1, accessBytes, accessBytes};
    for (int64_t axis : choice.threadOrder) {
      if (lanes[axis] == 1 || !contains(stream.axes, axis))
        continue;
      auto step = double(stream.strides[axis] * choice.runs[axis] * stream.elementBytes);
      if (step > 0 && step <= std::max(lineBytes, spread.spanBytes)) {
        spread.spanBytes += step * double(lanes[axis] - 1);
        spread.usedBytes *= double(lanes[axis]);
      } else {
        spread.pieces *= double(lanes[axis]);
      }
    }
    return spread;
  }

  /// The length of a tile's rows in memory. Whole rows count as endless if they join up to a line.
  double getRowBytes(const Stream &stream) const {
    if (int64_t axis = stream.contiguous;
        axis >= 0 && choice.sizes[axis] >= workload.extents[axis]) {
      auto joined = double(stream.getSpanLength(choice.sizes) * stream.elementBytes);
      return joined < lineBytes && joined < stream.bytes ? joined : INFINITY;
    }
    int64_t elements = 1;
    for (auto [stride, size, extent] : llvm::zip(stream.strides, choice.sizes, workload.extents))
      if (stride * stream.elementBytes <= 16)
        elements = std::max(elements, stride * std::min(size, extent));
    return double(elements * stream.elementBytes);
  }

  /// The L1 cache serves a second pass over a short row, and a small tensor that all blocks read.
  double getL1MissRate(const Stream &stream, double blockBytes) const {
    if (stream.isWrite || isStaged(stream))
      return 1;
    if (stream.isRepeat)
      return std::min(blockBytes * countFitting(warps, 1) / l1Bytes, 1.0);
    double readers = std::max(blocks * blockBytes / stream.bytes / gpu.multiprocessors, 1.0);
    return std::min(1 / readers + stream.bytes / l1Bytes, 1.0);
  }

  /// A second pass finds in the L2 cache only what the blocks that run at once have room for.
  double getL2MissRate(double blockBytes) const {
    double together = std::min(blocks, gpu.multiprocessors * countFitting(warps, 1));
    return std::clamp(2 * together * blockBytes / gpu.getL2Bytes() - 0.75, 0.0, 1.0);
  }

  const Workload &workload;
  const Gpu &gpu;
  const Choice &choice;
  /// How a warp's lanes lie along the axes.
  Sizes lanes;
};

} // namespace

std::optional<StreamEstimate> estimateStream(const Workload &workload, const Gpu &gpu,
                                             const Choice &choice) {
  return StreamModel(workload, gpu, choice).estimate();
}

} // namespace mlir::isaac
