// What it costs a step of a product to bring its operands, by TMA or by threads.

#include "Search/Hardware.h"
#include "Search/ProductConstants.h"
#include "Search/ProductModel.h"
#include "Search/Tilings.h"

namespace mlir::isaac {

using namespace product_constants;

/// Fails where a window's patch can't be read in place.
LogicalResult ProductModel::addCopies(const Side &side) {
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

void ProductModel::addTmaCopy(const Side &side, const Stream &stream) {
  Sizes patch = workload.getPatch(side, choice);
  double bytes = stream.getFootprint(patch) * double(stream.elementBytes) * getCopyRate(stream);
  double rowBytes = stream.getBoxRowBytes(choice.sizes, 1), misalignment = stream.getMisalignment();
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
  bool isMulticast = choice.cluster > 1 && !llvm::is_contained(side.axes, choice.tileOrder.front());
  // What lies past the extents is not fetched.
  double fetched = std::min(bytes, stream.bytes) * (1 + misalignedShare * misalignment) *
                   (isMulticast ? multicastShare : 1);
  step.l2 += boxTime * stream.countBoxes(choice.sizes) +
             std::max(fetch(fetched), eachRow * bytes / rowBytes);
  step.sharedMemory += bytes * copiedByteTime;
  addPrefetches(stream, bytes / rowBytes);
}

/// The warps that multiply first compute the operand, unless another block's can fill the gap.
void ProductModel::addRawCopy(const Side &side, const Stream &stream) {
  addTmaCopy(side, stream);
  double elements = countAlong(stream.axes, choice.sizes);
  double cycles = elements * (rawOperations + countWork(side, stream)) * elementTime;
  step.serial += (cycles + 2 * barrierLatency) / together;
  step.sharedMemory +=
      elements * (double(stream.elementBytes) + double(side.operands) * operandBytes) / 128;
}

const Workload::Stream &ProductModel::getLargest(const Side &side) const {
  return workload.streams[*std::ranges::max_element(
      side.streams, {}, [&](size_t number) { return workload.streams[number].bytes; })];
}

/// The instructions that compute an element of `side` are shared out among its reads by their
/// sizes.
double ProductModel::countWork(const Side &side, const Stream &stream) const {
  return side.work * stream.bytes / workload.getBytes(side);
}

/// Copiers take vectors of an operand's largest read. Of one with fewer axes, each loads for itself
/// what goes with those, and holds it in registers.
void ProductModel::addBroadcastCopy(const Side &side, const Stream &stream) {
  const Stream &largest = getLargest(side);
  if (largest.contiguous < 0 || !(largest.axes & ~stream.axes))
    return;
  double vectors = countAlong(largest.axes, workload.getPatch(side, choice)) /
                   double(32 * choice.copiers * largest.width);
  double values = contains(stream.axes, largest.contiguous) ? double(largest.width) : vectors;
  copies.copierRegisters += values * std::max(double(stream.elementBytes) / 4, 1.0);
  if (stream.axes & toSet(product.depth))
    step.threadCopies += broadcastLatency / together;
}

/// The part of the steps that copy `stream`.
double ProductModel::getCopyRate(const Stream &stream) const {
  return workload.isResident(stream, choice) ? (product.loop > 1 ? each : 1) / tilesInTurn : 1;
}

/// TMA or the copiers fetch whole vectors, and the warps that multiply pick out elements.
LogicalResult ProductModel::addSpanCopy(const Side &side, const Stream &stream) {
  double bytes = stream.getSpanBytes(choice.sizes) * getCopyRate(stream);
  if (int64_t pitch = gpu.hasTma ? stream.getLoosePitch(choice.sizes) : 0) {
    double boxRows = bytes / double(pitch * stream.elementBytes);
    step.l2 += boxTime * getCopyRate(stream) +
               std::max(fetch(looseFactor * bytes), looseRowTime * (boxRows + bytes / 128));
    overheads.prefetching += prefetchedRowTime * boxRows * countPrefetchedSteps();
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

void ProductModel::addThreadCopy(const Side &side, const Stream &stream) {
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
  double perElement = (transposes ? transposeInstructions : vectorInstructions) / width +
                      (stream.isMasked ? maskInstructions / width : 0) +
                      (isInRegisters(side) ? 0 : workInstructions * countWork(side, stream));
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
    addBroadcastCopy(side, stream);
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
      step.threadCopies +=
          elements * double(stream.elementBytes) *
          (stream.isGathered() ? gatheredByteTime / readers : waitingByteTime / std::sqrt(readers));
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

bool ProductModel::leavesCache(int64_t bytes) const {
  auto [stage, rest] = estimateSharedBytes(workload, choice);
  return (stage * double(choice.stages) + rest) * together <=
         double(gpu.sharedBytesPerMultiprocessor - bytes);
}

/// The first blocks prefetch these lines of their first steps.
void ProductModel::addPrefetches(const Stream &stream, double lines) {
  lines *= countFirstBlocks() * countPrefetchedSteps();
  if (stream.isArgument && !workload.isCommon(stream, choice))
    overheads.prefetching += (choice.copiers && isHandedOver() ? latePrefetchFactor : 1) *
                             prefetchShare * getPrefetchMicroseconds(stream, lines) *
                             cyclesPerMicrosecond;
}

/// Gives what they take a multiprocessor that has the L2 cache to itself.
double ProductModel::fetch(double bytes) {
  step.fetchedBytes += bytes;
  return bytes / l2Rate;
}

} // namespace mlir::isaac
