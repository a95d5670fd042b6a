// A step runs the feeders on the tensor cores, computes the fed operands on the ordinary ones, and
// runs the fed products. The warpgroups of a multiprocessor share those units, and each also waits
// for its own parts in turn.

#include "Search/ChainCost.h"

#include "Search/Hardware.h"
#include "Search/ProductConstants.h"
#include "Search/Tilings.h"
#include "Transforms/Analysis/Registers.h"

namespace mlir::isaac {
namespace {

// Times are in cycles.

/// The launch's start. Then what a tile costs besides its steps: if its block loops over tiles, and
/// if it is a new block, whose first copies nothing hides.
constexpr double setUpTime = 2600, prefetchedSetUpTime = 2400, tileTime = 1500, newBlockTime = 3500;
/// What a warpgroup waits in a step for barriers and for the tensor cores to drain, and a
/// warp of mma.sync for its loads too.
constexpr double stepLatency = 420, overlappedStepLatency = 220, warpStepLatency = 560;
/// The instructions of a warp for each step, and for each result in the epilogue.
constexpr double stepInstructions = 120, resultInstructions = 5;
/// The part of their peak that the tensor cores keep up at their power limit.
constexpr double sustainedShare = 0.9;
/// What a multiprocessor can take from the L2 cache in a cycle, and how long a copy takes to land.
constexpr double l2Bytes = 48, copyLatency = 1300;
/// For a warp of copiers to issue an instruction, and to wait for its loads in a step.
constexpr double copierInstructionTime = 3, copierLatency = 700;
/// For the blocks of a split to meet: for each block, and for each of their sums.
constexpr double memberTime = 350, mergedSumTime = 0.4;
/// What shows of the shorter of a step's products and its other work.
constexpr double apartShare = 0.25, tailShare = 0.12;
/// What TMA takes for a box, and ldmatrix for an element.
constexpr double boxTime = 30, plainLoadInstructions = 0.25;
/// The same for an element that is converted, at half the usual rate.
constexpr double convertedInstructions = 5;
/// With `overlap` ptxas can move no register that a product has in flight, and so needs room.
constexpr double chainRegisters = 32, overlapRegisters = 25, overlapSlack = 1.55,
                 functionRegisters = 8;
/// TMA takes this much longer over rows that end within a sector.
constexpr double raggedRowFactor = 6;
/// Device memory takes twice as long over runs of so few bytes.
constexpr double shortRunBytes = 45;

} // namespace

ChainModel::ChainModel(const Workload &workload, const Gpu &gpu, const Choice &choice)
    : workload(workload), product(*workload.product), gpu(gpu), choice(choice) {
  const Workload::Side &left = choice.swap ? product.rhs : product.lhs,
                       &right = choice.swap ? product.lhs : product.rhs;
  rows = countAlong(toSet(left.axes), choice.sizes);
  columns = countAlong(toSet(right.axes), choice.sizes);
  depth = countAlong(toSet(product.depth), choice.sizes);
  if (const std::optional<Workload::Product> &feeder = workload.feeder) {
    inner = countAlong(toSet(feeder->depth), choice.sizes);
    addCopies(*feeder, feeder->lhs, /*isInLoop=*/false);
    addCopies(*feeder, feeder->rhs, /*isInLoop=*/true);
  }
  addCopies(product, right, /*isInLoop=*/true);
  for (size_t number : left.streams) {
    const Workload::Stream &stream = workload.streams[number];
    double bytes = stream.getFootprint(choice.sizes) * double(stream.elementBytes);
    if (stream.axes & toSet(product.depth))
      copiedBytes += bytes, stageBytes += stream.suitsTma ? std::max(bytes, 1024.0) : 0;
  }
  for (const Workload::Stream &stream : workload.streams)
    if (stream.isWrite && choice.writes != Staging::None && (stream.axes & toSet(right.axes)))
      otherBytes += rows * columns *
                    double(stream.elementBytes * std::min<int64_t>(choice.chunks, 2)) /
                    double(choice.chunks);
  otherBytes += choice.split > 1 ? 4 * rows * columns * double(product.sums) : 0;
  matrices = countAlong(workload.getBatchAxes(), choice.sizes);
  stageBytes *= matrices, boxes /= matrices * matrices;
  otherBytes = 2048 + matrices * otherBytes;
}

void ChainModel::addCopies(const Workload::Product &owner, const Workload::Side &side,
                           bool isInLoop) {
  double elements = countAlong(toSet(side.axes) | toSet(owner.depth), choice.sizes), bytes = 0;
  // mma.sync's warps each load the operands from the reads' own tiles.
  for (size_t number : side.streams)
    bytes += elements * double(workload.streams[number].elementBytes);
  if (choice.wgmma)
    bytes = 2 * elements * double(side.operands);
  auto loaders = double(choice.wgmma ? 0
                                     : (isInLoop ? choice.rowWarps : 1) *
                                           (&owner == &product ? 1 : choice.columnWarps));
  loadInstructions +=
      loaders * elements * (side.isPlain ? plainLoadInstructions : convertedInstructions);
  loadedBytes += loaders * bytes;
  if (!isInLoop) {
    // The next tile's arrive during the loop.
    otherBytes += bytes * (choice.resident ? 2 : 1);
    return;
  }
  bool isReady = gpu.hasTma && workload.isCopiedByTma(owner, side, choice.wgmma);
  if (isReady && side.isPlain && columns <= inner &&
      workload.countTiles(toSet(side.axes), choice.sizes) == 1 &&
      llvm::all_of(side.streams, [&](size_t number) { return workload.streams[number].isTwin; })) {
    sharesStage = true;
    return;
  }
  stageBytes += bytes;
  for (size_t number : side.streams) {
    const Workload::Stream &stream = workload.streams[number];
    bool isRagged = isReady && stream.contiguous >= 0 && workload.extents[stream.contiguous] < 64 &&
                    workload.extents[stream.contiguous] % 16 != 0;
    copiedBytes += elements * double(stream.elementBytes) * (isRagged ? raggedRowFactor : 1);
    boxes += isReady ? stream.countBoxes(choice.sizes) : 0;
    // A row that isn't whole lines is cut into equal boxes, which may be as narrow as 32 bytes.
    if (double rowBytes = stream.getBoxRowBytes(choice.sizes, 1);
        isReady && stream.contiguous >= 0 &&
        choice.sizes[stream.contiguous] * stream.elementBytes > 128)
      extraRows += elements * double(stream.elementBytes) * (1 / rowBytes - 1.0 / 128);
    double vectors = elements / double(stream.width);
    bool converts = choice.wgmma && !side.isPlain;
    copyInstructions += isReady ? 0 : 6 * vectors + (converts ? elements * side.work / 2 : 0);
    if (converts && choice.copiers)
      heldWords += elements * double(stream.elementBytes) / 128 / double(choice.copiers);
  }
}

double ChainModel::countRegisters() const {
  const Workload::Side &left = choice.swap ? product.rhs : product.lhs;
  double share = rows / double(32 * choice.rowWarps);
  double sums = share * columns / double(choice.columnWarps) * double(product.sums) *
                (product.flush ? 2 : 1),
         fed = share * depth * double(workload.feeder ? workload.feeder->sums : 1),
         operands = share * depth * double(left.operands) / 2;
  if (choice.overlap)
    return overlapRegisters + (product.fedFunctions > 1 ? functionRegisters : 0) + 0.9 * sums +
           overlapSlack * (fed + operands);
  // The operands take the place of what they are computed from. With several feeders, the value of
  // each further function is held beside them.
  if (workload.feeder && workload.feeder->sums > 1 && product.fedFunctions > 1)
    fed *= 1.5;
  return chainRegisters + sums + std::max(fed, operands) + operands / 4 + (choice.wgmma ? 0 : 16);
}

double ChainModel::getStepTime(double together) const {
  double rate = getTensorRate(gpu, product.operandType, choice.wgmma) * sustainedShare;
  // A narrow wgmma waits for its left operand to come from shared memory.
  auto repeats = double(choice.columnWarps);
  double feeding = workload.feeder ? repeats * inner * double(workload.feeder->products) *
                                         (choice.wgmma ? std::max(0.6 + 38 / depth, 1.0) : 1)
                                   : 0;
  double tensor = rows * depth * (columns * double(product.products) + feeding) / rate;
  double groups = double(choice.rowWarps) * repeats / 4, fed = rows * depth * repeats;
  double issue = (fed * product.fedWork + (product.isWeighed ? rows * columns : 0) +
                  copyInstructions + loadInstructions) /
                     128 +
                 stepInstructions * groups;
  double ordinary = combineLimits({issue, fed * product.fedFunctions / 16});

  double own =
      choice.overlap
          ? (0.5 * tensor + std::max(0.5 * tensor, ordinary)) / groups + overlappedStepLatency
          : (tensor + ordinary) / groups + (choice.wgmma ? stepLatency : warpStepLatency);
  double copiers = choice.copiers
                       ? copierInstructionTime * copyInstructions / 32 / double(choice.copiers) +
                             (heldWords > 0 ? copierLatency : 0)
                       : 0;
  // A stage is filled, and then held while its product runs.
  double held = own * (sharesStage || !choice.wgmma ? 1 : 0.5);
  double waiting = (copyLatency + copiedBytes / l2Bytes + held) / double(choice.stages);
  double rowTime = product_constants::rowTime + product_constants::boxTime / depth;
  return apartShare * together * std::min(tensor, ordinary) +
         combineLimits({together * tensor, 0.8 * together * ordinary,
                        together * (loadedBytes + copiedBytes) / 128,
                        (choice.overlap ? 0.8 : 0.9) * own, copiers,
                        0.7 * together * copiedBytes / l2Bytes, 0.8 * waiting,
                        together * (boxes * boxTime + extraRows * rowTime)});
}

std::optional<double> ChainModel::estimate() const {
  RegisterShares shares(32 * choice.rowWarps * choice.columnWarps * int64_t(matrices),
                        32 * choice.copiers, int64_t(heldWords), choice.occupancy, gpu,
                        choice.overlap);
  if ((choice.overlap && sharesStage) || countRegisters() > double(shares.consumer) ||
      24 + heldWords > double(shares.producer))
    return std::nullopt;

  const Workload::Loop &loop = workload.loops[1];
  auto split = double(choice.split), occupancy = double(choice.occupancy);
  double tiles = workload.countTiles(workload.loops.front().axes, choice.sizes) * split;
  double steps = countKeptSteps(workload, choice);
  steps = choice.split > 1 ? std::ceil(steps / split) : steps;
  double slots = countSlots(gpu, choice.split, occupancy), each = tiles / slots;
  double together = std::min(std::ceil(each * occupancy), occupancy);
  // Resident blocks can even out only what the indices tell of a tile's length.
  double rounds = !loop.isUneven ? std::ceil(each)
                  : choice.resident && loop.isFromMemory
                      ? std::max(each + 0.7 * std::sqrt(each), 1.4)
                      : std::max(each + (choice.split > 1 && each > 1 ? 0.7 : 0.4), 1.4);
  bool isDirect = choice.writes == Staging::None && rows > 16,
       isRagged =
           workload.extents[(choice.swap ? product.lhs : product.rhs).axes.front()] % 16 != 0;
  double epilogue = rows * columns * double(product.sums) / 128 * resultInstructions *
                    (isDirect                ? 3
                     : isRagged && rows > 16 ? 4
                                             : 1);
  double between =
      (choice.resident ? tileTime : newBlockTime) + epilogue +
      (choice.split > 1 ? memberTime * split + mergedSumTime * rows * columns * matrices : 0);
  double step = getStepTime(together * matrices);
  // Another block's steps hide most of that.
  double working = rounds * (steps * step + between * (together > 1 ? 0.6 : 1));
  // The first blocks set themselves up while the launch before is running.
  working -= (choice.resident ? tileTime : newBlockTime) * (together > 1 ? 0.6 : 1) * 0.8;

  double bytes = 0;
  for (const Workload::Stream &stream : workload.streams) {
    // The four lanes of a row write only their pairs together.
    double run =
        double((isDirect && !isRagged && stream.isWrite ? 8 : stream.getSpanLength(choice.sizes)) *
               stream.elementBytes);
    if (!stream.isRepeat && !stream.isTwin)
      bytes += stream.bytes * getMemoryShare(stream, gpu) *
               (1 + std::min(std::pow(shortRunBytes / run, 2), 1.0)) *
               (stream.loop && !(loop.movingAxes & ~stream.axes) ? loop.keptShare : 1);
  }
  // The last of unequal tiles are too few to keep the memory busy.
  double tail =
      loop.isUneven ? tailShare / std::sqrt(std::max(tiles / gpu.multiprocessors, 1.0)) : 0;
  double memory = getMemoryMicroseconds(gpu, bytes) * cyclesPerMicrosecond * (0.88 + tail);
  return ((choice.prefetch ? prefetchedSetUpTime : setUpTime) + combineLimits({working, memory})) /
         cyclesPerMicrosecond;
}

} // namespace mlir::isaac
