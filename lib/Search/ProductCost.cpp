// The time of a launch on the tensor cores. A step of its loop is bound by the matrix instructions,
// by the copies that feed them, or by the latency that the queue's stages can hide. A tile is such
// steps and an epilogue, and the launch is as many tiles as the busiest multiprocessor has.

#include "Search/ProductCost.h"

#include "Search/Hardware.h"
#include "Search/Tilings.h"

#include <numeric>

namespace mlir::isaac {
namespace {

using Side = Workload::Side;
using Stream = Workload::Stream;

// Times are in cycles.

/// A launch's start, and what is left of it if its blocks fit beside those of the one before.
constexpr double setUpTime = 2200, earlySetUpTime = 1900;
/// What a prefetch leaves of that, and what a byte adds that every block stages before its loop.
constexpr double prefetchedShare = 0.74, residentByteTime = 0.057;
/// What shows of the shorter of a step's copies and its products, if they share a single stage.
constexpr double oneStageShare = 0.29;
/// From one wgmma of a warpgroup to its next, however narrow.
constexpr double wgmmaTime = 20;
/// The blocks of a split exchange their partial results.
constexpr double clusterLatency = 230, mergedWordTime = 0.36;
/// What two blocks that share their copies lose in waiting for each other, at first and each step.
constexpr double pairSetUpTime = 1100, pairStepTime = 17;

/// What a step costs that nothing overlaps, with one warpgroup and with more that take turns: in
/// itself, if it computes an operand, and for each cycle of its other instructions.
constexpr double loneStepTime = 22, loneOperandTime = 190, loneIssueFactor = 0.29;
constexpr double stepTime = 13, operandTime = 98, issueFactor = 0.3;
/// For a byte of shared memory that the tensor cores read, and for one that TMA writes.
constexpr double operandByteTime = 0.0072, copiedByteTime = 0.00097;

/// What device memory loses: of a large tensor that several tiles read, and by idle
/// multiprocessors.
constexpr double rereadShare = 0.1, idleShare = 0.1;
/// What a multiprocessor can take from the L2 cache in a cycle, alone and when all do.
constexpr double l2BytesAlone = 110, l2BytesTogether = 88;
/// What TMA takes for a box and for each of its rows, and more if they are misaligned or skip some.
constexpr double boxTime = 40, rowTime = 1.2, misalignedRowTime = 0.79, stridedRowTime = 0.25;
/// For a row that TMA fills up with zeros.
constexpr double paddedRowTime = 2.3;
/// For a step of a warp that copies, and for each of its instructions.
constexpr double copierStepTime = 30, copierInstructionTime = 1.3;
/// What the L2 cache sends past the ends of a row that threads copy.
constexpr double rowEndBytes = 200;
/// What each of those instructions takes from the warps that multiply.
constexpr double stolenIssueTime = 0.11;
/// What threads take to copy: for an instruction of a warp, and for a cache line.
constexpr double copyInstructionTime = 0.097, copyLineTime = 0.19;
/// For a warp to take an element of each thread from a span.
constexpr double spanElementTime = 0.58;
/// For a byte by cp.async whose rows lie differently in the lines of global and shared memory.
constexpr double asyncByteTime = 0.018;
/// The same where the pieces pass through an L1 cache that shared memory has left too small.
constexpr double starvedByteTime = 0.056;
constexpr double tmaLatency = 1100, threadCopyLatency = 710;
/// The loads that a thread which copies can keep in registers.
constexpr double maxLoadsInFlight = 96;

constexpr double epilogueLatency = 58, barrierLatency = 130;
/// For a byte that leaves shared memory: by TMA and by threads. Then for a row that ends inside a
/// sector: in its multiprocessor, and in the L2 cache that all share.
constexpr double tmaStoreByteTime = 0.025, threadStoreByteTime = 0.062, shortStoreTime = 0.81,
                 partialRowTime = 0.071;
/// What the L2 cache loses for each store of a warp that starts and ends inside sectors.
constexpr double narrowStoreTime = 0.012;
/// What a load costs whose lanes share their elements, beside one whose lanes don't.
constexpr double repeatedLoadShare = 0.4;
/// The registers of a copier: for addresses, and for each word that it copies or computes with.
constexpr double copierRegisters = 18, copiedWordRegisters = 1.4, computedWordRegisters = 3.8;
/// The registers for each word of an operand that is picked from spans.
constexpr double spanWordRegisters = 1.5;
/// For each register that a warp lacks: at each step, in the epilogue, and in a copier.
constexpr double stepSpillTime = 0.85, epilogueSpillTime = 10, copierSpillTime = 4.4;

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
    if (workload.feeder)
      addFeeder(*workload.feeder);
    if ((!left.isFed && failed(addCopies(left))) || failed(addCopies(right)) ||
        copies.loadsInFlight > maxLoadsInFlight)
      return std::nullopt;
    addLatencies();
    addEpilogue();
    addSpills();
    addOverheads();
    double cycles = combineLimits({getTilesTime(), memory}) + overheads.setUp + overheads.filling +
                    overheads.prefetching + overheads.merging;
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
    // The blocks of a split wait for the one that the filter leaves most.
    double outer = workload.countTiles(loop.ownAxes, choice.sizes);
    outer = std::ceil(outer * std::min(loop.keptShare, 1 / split));
    bool isNested = product.loop > 1;
    tilesInTurn = isNested ? each * outer : each;
    steps =
        isNested ? workload.countTiles(workload.loops[product.loop].ownAxes, choice.sizes) : outer;
  }

  double getTilesTime() {
    double multiplying = combineLimits({step.tensor, step.sharedMemory, step.issue}) + step.serial;
    step.total =
        combineLimits({multiplying, std::max(step.l2, step.threadCopies), step.copyLatency});
    if (choice.stages == 1 && steps * tilesInTurn > 1)
      step.total +=
          oneStageShare * std::min(multiplying, std::max(step.l2, step.threadCopies)) / together;
    double loop = steps * step.total;
    double after = epilogue.waiting + combineLimits({epilogue.issue, epilogue.l1});
    if (overlapping == 1)
      return tilesInTurn * (loop + after);
    // Much of one tile's epilogue hides behind another's loop, but for the last.
    return tilesInTurn * combineLimits({loop, after, 1.5 * (loop + after) / overlapping}) + after;
  }

  void addOverheads() {
    overheads.setUp = (each < double(choice.occupancy) ? earlySetUpTime : setUpTime) *
                          (choice.prefetch ? prefetchedShare : 1) +
                      (choice.cluster > 1 ? pairSetUpTime : 0);

    for (const Stream &stream : workload.streams)
      if (workload.isResident(stream, choice))
        overheads.filling += residentByteTime * together * stream.getFootprint(choice.sizes) *
                             double(stream.elementBytes);
    double words = countAlong(workload.loops.front().axes, choice.sizes) *
                   double(workload.loops[1].resultWords);
    overheads.merging = choice.split > 1 ? clusterLatency + mergedWordTime * words : 0;
    for (const Stream &stream : workload.streams)
      if (!stream.isRepeat) {
        bool isReread =
            stream.bytes > double(gpu.l2Bytes) &&
            workload.countTiles(workload.loops.front().axes & ~stream.axes, choice.sizes) > 1;
        double share = getMemoryShare(stream, gpu) + (isReread ? rereadShare : 0);
        memory += getMemoryMicroseconds(gpu, stream.bytes * share) * cyclesPerMicrosecond *
                  (1 + idleShare * (1 - busy));
      }
  }

  //===----------------------------------------------------------------------------------------===//
  // A step
  //===----------------------------------------------------------------------------------------===//

  bool isInRegisters(const Side &side) const {
    return !choice.wgmma || (choice.lhsInRegisters && &side == &left);
  }

  void addMultiplies() {
    auto products = double(product.products), columnWarps = double(choice.columnWarps);
    step.tensor =
        rows * columns * depth * products / getTensorRate(gpu, product.operandType, choice.wgmma);

    if (choice.wgmma)
      step.tensor = std::max(step.tensor, wgmmaTime * rows / 64 * columnWarps * products * depth *
                                              operandBytes / 32 / (warps / 4 * overlapping));

    // wgmma reads its right operand for each 64 rows, and mma.sync's warps each read their own.
    double operands =
        choice.wgmma
            ? products * (rows / 64 * columns + (choice.lhsInRegisters ? 0 : rows * columnWarps))
            : rows * columnWarps * double(left.operands) +
                  columns * double(choice.rowWarps * right.operands);
    step.sharedMemory = operands * depth * operandBytes * operandByteTime;

    double instructions = isInRegisters(left) ? rows * depth * columnWarps * (left.work + 0.25) : 0;
    if (product.flush)
      instructions +=
          rows * columns * double(product.sums) * std::min(depth / double(product.flush), 1.0);
    step.issue = instructions / 32 / 3;

    // One warpgroup can't compute its operands while it multiplies.
    if (choice.wgmma && warps * overlapping < 8)
      step.serial =
          loneIssueFactor * step.issue + (choice.lhsInRegisters ? loneOperandTime : loneStepTime);
    else
      step.serial = issueFactor * step.issue + (choice.lhsInRegisters ? operandTime : stepTime);
    step.serial += choice.cluster > 1 ? pairStepTime : 0;
  }

  /// Its products end before the operand is computed, so only another warpgroup can hide them.
  void addFeeder(const Workload::Product &feeder) {
    double inner = countAlong(toSet(feeder.depth), choice.sizes);
    double cycles = rows * depth * inner / getTensorRate(gpu, feeder.operandType, choice.wgmma);
    step.tensor += cycles;
    step.serial += (cycles + loneOperandTime) / (warps / 4 * overlapping);
    step.sharedMemory += rows * (depth / 64 + 1) * inner * operandBytes * operandByteTime;
    step.l2 += boxTime + getL2Time(depth * inner * operandBytes);
  }

  void addLatencies() {
    step.threadCopies += copierStepTime * double(choice.copiers);
    step.threadCopies += threadCopyLatency *
                         std::min(copies.loadsInFlight, 1 + copies.loadsInFlight / 48) / together;
    // One stage is being read, and for a while so is the one before it.
    double inFlight = std::max(double(choice.stages) - 1.3, 0.7) * together;
    if (steps * tilesInTurn > double(choice.stages))
      step.copyLatency = (tmaLatency + 0.7 * step.l2) / inFlight;
  }

  //===----------------------------------------------------------------------------------------===//
  // A step's copies
  //===----------------------------------------------------------------------------------------===//

  /// Fails where a window's patch can't be read in place.
  LogicalResult addCopies(const Side &side) {
    if (!isInRegisters(side) && !suitsDescriptor(side))
      return failure();
    for (size_t number : side.streams) {
      const Stream &stream = workload.streams[number];
      bool isComputed = !isInRegisters(side) && !side.isPlain;
      if (choice.raw && isComputed)
        addRawCopy(side, stream);
      else if (stream.suitsTma && gpu.hasTma && !isComputed &&
               (isInRegisters(side) || workload.givesOperand(stream, side)))
        addTmaCopy(side, stream);
      else if (!choice.spans || !isInRegisters(side) ||
               !(stream.hasSpans(choice.sizes) || stream.looseAxes))
        addThreadCopy(side, stream);
      else if (failed(addSpanCopy(side, stream)))
        return failure();
    }
    return success();
  }

  bool suitsDescriptor(const Side &side) const {
    for (size_t number : side.streams) {
      const Stream &stream = workload.streams[number];
      if (!stream.suitsTma || !side.isPlain)
        continue;
      // TMA gives zeros only past the tensor's end, and not where a window's summed axis ends.
      for (SourceSet walkers : stream.dimensions)
        for (int64_t axis : product.depth)
          if (contains(walkers, axis) && (walkers & toSet(side.axes)) &&
              workload.extents[axis] % choice.sizes[axis] != 0 && !choice.copiers)
            return false;
      if (stream.contiguous != product.depth.front())
        return choice.sizes[stream.contiguous] % 16 == 0;
      // TMA makes one patch of a strided window too, whose neighbouring pixels then lie apart.
      for (SourceSet walkers : stream.dimensions)
        if (stream.isStrided && (walkers & toSet(side.axes)) &&
            countAlong(walkers & toSet(product.depth), choice.sizes) > 1 &&
            failed(
                checkRows(side, llvm::countr_zero(walkers & toSet(side.axes)), /*isDense=*/false)))
          return false;
    }
    Sizes patch = workload.getPatch(side, choice);
    return llvm::all_of(side.axes, [&](int64_t axis) {
      return patch[axis] == choice.sizes[axis] ||
             succeeded(checkRows(side, axis, /*isDense=*/true));
    });
  }

  /// The rows of a patch with gaps after each run along `axis` must come in evenly spaced eights.
  LogicalResult checkRows(const Side &side, int64_t axis, bool isDense) const {
    size_t place = llvm::find(side.axes, axis) - side.axes.begin();
    int64_t size = choice.sizes[axis];
    double run = countAlong(toSet(ArrayRef(side.axes).take_front(place + 1)), choice.sizes);
    bool isLong = run >= std::min(64.0, countAlong(toSet(side.axes), choice.sizes));
    return success(size == 1 ||
                   (place > 0 ? isLong : isDense && size % 8 == 0 && (size == 8 || isLong)));
  }

  void addTmaCopy(const Side &side, const Stream &stream) {
    double bytes = stream.getFootprint(workload.getPatch(side, choice)) *
                   double(stream.elementBytes) * getCopyRate(stream);
    double rowBytes = getRowBytes(stream, 1), misalignment = getMisalignment(stream);
    double eachRow =
        rowTime + misalignedRowTime * misalignment + (stream.isStrided ? stridedRowTime : 0);
    if (int64_t axis = stream.contiguous; int64_t size = choice.sizes[axis])
      if (workload.extents[axis] % size != 0)
        eachRow += paddedRowTime / workload.countTiles(toSet(axis), choice.sizes);
    bool isMulticast =
        choice.cluster > 1 && !llvm::is_contained(side.axes, choice.tileOrder.front());
    // What lies past the extents is not fetched.
    double fetched =
        std::min(bytes, stream.bytes) * (1 + 1.2 * misalignment) * (isMulticast ? 0.875 : 1);
    step.l2 += boxTime + std::max(getL2Time(fetched), eachRow * bytes / rowBytes);
    step.sharedMemory += bytes * copiedByteTime;
    addPrefetches(stream, bytes / rowBytes);
    copies.rowBytes = std::min(copies.rowBytes, rowBytes);
    copies.misalignment = std::max(copies.misalignment, misalignment);
  }

  /// The warps that multiply first compute the operand, unless another block's can fill the gap.
  void addRawCopy(const Side &side, const Stream &stream) {
    addTmaCopy(side, stream);
    double elements = countAlong(stream.axes, choice.sizes);
    double cycles = elements * (1.6 + side.work / double(side.streams.size())) / 32 / 3;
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
      step.l2 +=
          boxTime * getCopyRate(stream) +
          std::max(getL2Time(1.2 * bytes), (rowTime + misalignedRowTime) * (boxRows + bytes / 128));
    } else if (choice.copiers) {
      step.threadCopies += bytes * asyncByteTime;
      step.l2 += getL2Time(1.3 * bytes);
      step.sharedMemory += bytes / 64;
    } else {
      return failure();
    }
    addPrefetches(stream, bytes / 128);

    double gets = countAlong(stream.axes, choice.sizes) / 32 *
                  double(&side == &left ? choice.columnWarps : choice.rowWarps);
    step.sharedMemory += gets + bytes * copiedByteTime;
    step.serial += gets * spanElementTime / overlapping;
    return success();
  }

  void addThreadCopy(const Side &side, const Stream &stream) {
    // wgmma's own warps load what stays in registers, in the instruction's layout.
    bool isDirect = choice.wgmma && isInRegisters(side), hasCopiers = choice.copiers && !isDirect;
    Sizes shape = isInRegisters(side) ? choice.sizes : workload.getPatch(side, choice);
    double elements = countAlong(stream.axes, shape) * (isDirect ? 1 : getCopyRate(stream));
    bool transposes = !isInRegisters(side) && stream.contiguous != product.depth.front() &&
                      (operandBytes != 2 || stream.contiguous != side.axes.front());
    double width = transposes ? 1 : double(stream.width);
    double perElement = (transposes ? 3 : 6) / width + (stream.isMasked ? 3 / width : 0) +
                        (isInRegisters(side) ? 0 : side.work / double(side.streams.size()));
    double row = stream.contiguous < 0 ? 1 : double(shape[stream.contiguous]);
    double lines = elements / (isDirect ? 4 * std::min(width, 2.0) : std::min(row, 32 * width));
    step.threadCopies +=
        elements / 32 * perElement *
            (copyInstructionTime +
             (hasCopiers ? copierInstructionTime / (double(choice.copiers) * together) : 0)) +
        lines * copyLineTime;
    step.serial += hasCopiers ? elements / 32 * perElement * stolenIssueTime : 0;
    step.l2 += getL2Time(elements * (double(stream.elementBytes) + rowEndBytes / row));
    addPrefetches(stream, lines);
    // What is copied as it stands, in words, goes by cp.async and needs no registers.
    double bytes = width * double(stream.elementBytes);
    if (hasCopiers && (side.isPlain || isInRegisters(side)) && bytes >= 4 && !transposes) {
      step.threadCopies += elements * double(stream.elementBytes) * getMisalignment(stream) *
                           (bytes < 16 && !leavesCache() ? starvedByteTime : asyncByteTime);
      return;
    }
    double loads = elements / width / 32 / (hasCopiers ? double(choice.copiers) : warps);
    copies.loadsInFlight += loads;
    double words = hasCopiers ? loads * std::max(bytes / 4, 1.0) : 0;
    copies.copierWords += words;
    copies.copierRegisters += words * (side.isPlain ? copiedWordRegisters : computedWordRegisters);
  }

  bool leavesCache() const {
    auto [stage, rest] = estimateSharedBytes(workload, choice);
    return (stage * double(choice.stages) + rest) * together <=
           double(gpu.sharedBytesPerMultiprocessor - copiersCacheBytes);
  }

  /// The first blocks prefetch these lines of their first steps.
  void addPrefetches(const Stream &stream, double lines) {
    lines *=
        std::min(tiles, gpu.multiprocessors * together) * std::min(steps, double(choice.prefetch));
    if (stream.isArgument && !workload.isCommon(stream, choice))
      overheads.prefetching += 0.62 * getPrefetchMicroseconds(stream, lines) * cyclesPerMicrosecond;
  }

  double getL2Time(double bytes) const {
    return bytes / std::min(l2BytesAlone, l2BytesTogether / busy);
  }

  /// TMA moves a box row by row, and a row is a power of two.
  double getRowBytes(const Stream &stream, int64_t chunks) const {
    int64_t length = std::max<int64_t>(choice.sizes[stream.contiguous] / chunks, 1);
    return double(std::gcd(length * stream.elementBytes, 128));
  }

  /// The part of a stream's rows that start inside a cache line, and so touch one more.
  static double getMisalignment(const Stream &stream) {
    int64_t alignment = 128;
    for (int64_t stride : stream.strides)
      if (stride > 1)
        alignment = std::gcd(alignment, stride * stream.elementBytes);
    return 1 - double(alignment) / 128;
  }

  //===----------------------------------------------------------------------------------------===//
  // After the loop
  //===----------------------------------------------------------------------------------------===//

  bool isStagedRead(const Stream &stream) const {
    return choice.epilogue && workload.isEpilogueTile(stream);
  }

  void addEpilogue() {
    double instructions = addScope(0);
    // Around a nested product, the launch's own body runs once for many of its loops.
    for (double *part : {&instructions, &epilogue.l1, &epilogue.waiting})
      *part *= each / tilesInTurn;
    for (size_t number = 1; number < product.loop; ++number)
      instructions += addScope(number);
    epilogue.waiting += epilogueLatency;
    epilogue.issue = instructions / std::min(3.0, 0.47 * warps);
  }

  /// Gives its instructions.
  double addScope(size_t number) {
    double instructions = 0;
    for (auto [axes, count] : workload.loops[number].work)
      instructions += count * countAlong(axes, choice.sizes) / 32;
    for (const Stream &stream : workload.streams) {
      if (stream.loop != number)
        continue;
      if (stream.isWrite)
        addRowEnds(stream);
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
    if (span >= stream.getSpanLength(workload.extents))
      return;
    bool isShort = span * stream.elementBytes < 32, isMisaligned = getMisalignment(stream) > 0.75;
    epilogue.l1 += isShort ? stream.getFootprint(choice.sizes) / double(span) * shortStoreTime : 0;
    if (isShort || isMisaligned)
      memory += stream.bytes / double(span * stream.elementBytes) * partialRowTime;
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
        return elements / 32 * 2.5;
      if (stream.width == 1)
        memory += stream.bytes / double(32 * stream.elementBytes) * narrowStoreTime;
      return elements / 32 * (0.5 + 3 / double(stream.width));
    }
    double boxRows = bytes / getRowBytes(stream, axis == right.axes.front() ? choice.chunks : 1);
    epilogue.l1 += bytes * tmaStoreByteTime +
                   boxRows * (rowTime + misalignedRowTime * getMisalignment(stream));
    return elements / 32 * 0.3;
  }

  double addDirectAccess(const Stream &stream) {
    // A warp's access covers 8 rows and 8 columns, or every other one of those columns.
    bool isPaired = stream.contiguous == right.axes.front() && stream.width > 1;
    double accesses = stream.getFootprint(choice.sizes) / (isPaired ? 64 : 32) /
                      (stream.isWrite ? double(choice.split) : 1);
    // What is the same for all rows, each warp loads for itself.
    if (!stream.isWrite && !(stream.axes & toSet(left.axes)))
      accesses *= 8 * double(choice.rowWarps) * repeatedLoadShare;
    epilogue.l1 +=
        accesses * (stream.contiguous == left.axes.front() ? 4 : 8) * (stream.isWrite ? 2.8 : 1);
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
    registers.copierPressure = copierNeeds / double(shares.producer);
    step.threadCopies += copierSpillTime * double(choice.copiers) *
                         std::max(copierNeeds - double(shares.producer), 0.0);
    registers.available = double(shares.consumer);
    auto countLacking = [&] {
      return warps * std::max(registers.needed - registers.available, 0.0);
    };
    registers.sums = rows * columns / (32 * warps) * workload.countAccumulators();
    registers.needed = addressingRegisters + registers.sums;
    if (isInRegisters(left))
      registers.needed += (choice.spans ? spanWordRegisters : 1) * rows * depth *
                          double(left.operands) * operandBytes / double(128 * choice.rowWarps);
    if (left.isFed)
      registers.needed += rows * depth / (64 * warps);
    if (!choice.wgmma)
      registers.needed += 0.5 * columns * depth * double(right.operands) * operandBytes /
                          double(128 * choice.columnWarps);
    step.serial += stepSpillTime * countLacking();

    // The assembler starts most of the epilogue's loads at once. A thread has every fourth column.
    for (const Stream &stream : workload.streams)
      if (stream.loop < product.loop && !stream.isWrite && !isStagedRead(stream)) {
        double holders = stream.axes & toSet(left.axes) ? 32 * warps : 4;
        registers.needed +=
            0.77 * std::min(stream.getFootprint(choice.sizes) / holders, registers.sums);
      }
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
