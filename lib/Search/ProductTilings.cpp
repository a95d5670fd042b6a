#include "Search/Tilings.h"

#include "Search/Cost.h"
#include "Search/Hardware.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/Registers.h"
#include "Transforms/Launch/Staging.h"

namespace mlir::isaac {

SmallVector<Sizes> factorize(const Workload &workload, ArrayRef<int64_t> axes, int64_t count,
                             size_t most) {
  if (axes.size() == 1)
    return {{count}};
  // Powers of two, but for the last axis that is used, keep a matrix instruction's modes whole.
  SmallVector<std::pair<double, Sizes>> found;
  Sizes sizes(axes.size(), 1);
  auto search = [&](auto &self, size_t place, int64_t left, double padded) -> void {
    int64_t extent = workload.extents[axes[place]];
    auto pad = [&](int64_t size) {
      return padded * double(llvm::alignTo(extent, size)) / double(extent);
    };
    // Long runs along the first axes break ties.
    if (left > 1 || place == 0) {
      sizes[place] = left;
      found.emplace_back(pad(left) * (1 + 1e-3 * double(place) + 0.02 / double(sizes[0])), sizes);
    }
    for (int64_t size = 1;
         place + 1 < axes.size() && size < left && left % size == 0 && size < 2 * extent;
         size *= 2) {
      sizes[place] = size;
      self(self, place + 1, left / size, pad(size));
    }
    sizes[place] = 1;
  };
  search(search, 0, count, 1);
  llvm::stable_sort(found, llvm::less_first());
  SmallVector<Sizes> best;
  for (auto &[padded, option] : found)
    if (best.size() < most &&
        llvm::none_of(best, [&](const Sizes &other) { return other[0] == option[0]; }))
      best.push_back(option);
  // Whole rows, or halves of them, make long writes where the output is contiguous that way.
  for (int64_t pieces : {1, 2}) {
    auto row = int64_t(llvm::alignTo(llvm::divideCeilSigned(workload.extents[axes[0]], pieces), 8));
    sizes[0] = row, sizes[1] = count / row;
    if (most > 1 && row > 8 && count % row == 0 && sizes[1] < 2 * workload.extents[axes[1]] &&
        !llvm::is_contained(best, sizes))
      best.push_back(sizes);
  }
  // Eight along the first axis is what lets wgmma read the taps of a window from one patch.
  auto *eight = llvm::find_if(found, [](auto &entry) { return entry.second[0] == 8; });
  if (most > 1 && eight != found.end() && !llvm::is_contained(best, eight->second))
    best.push_back(eight->second);
  return best;
}

double countKeptSteps(const Workload &workload, const Choice &choice) {
  const Workload::Loop &loop = workload.loops[1];
  double all = workload.countTiles(loop.ownAxes, choice.sizes);
  if (loop.keptShare == 1)
    return all;
  // A tile takes the steps that any of its rows needs.
  double spread =
      countAlong(loop.movingAxes, choice.sizes) / countAlong(loop.ownAxes, choice.sizes);
  return std::min(all * loop.keptShare + std::max(spread, 1.0) * (loop.isUneven ? 0.5 : 1), all);
}

double countEpilogueBytes(const Workload &workload, const Choice &choice) {
  double bytes = 0;
  for (const Workload::Stream &stream : workload.streams)
    if (choice.epilogue && workload.isEpilogueTile(stream))
      bytes += stream.getFootprint(choice.sizes) * double(stream.elementBytes);
  return bytes;
}

std::pair<double, double> estimateSharedBytes(const Workload &workload, const Choice &choice) {
  const Workload::Product &product = *workload.product;
  double stage = 0, rest = 0, resident = 0;
  auto isResident = [&](size_t stream) {
    return workload.isResident(workload.streams[stream], choice);
  };
  for (const Workload::Side *side : {&product.lhs, &product.rhs}) {
    bool holdsReads =
        !choice.wgmma || (choice.lhsInRegisters && (side == &product.rhs) == choice.swap);
    bool isComputed = !holdsReads && !(side->isPlain && !choice.copiers);
    if (isComputed)
      (choice.raw                                ? rest
       : llvm::all_of(side->streams, isResident) ? resident
                                                 : stage) +=
          double(side->operands) * workload.countPatch(*side, choice) *
          product.operandType.getIntOrFloatBitWidth() / 8;
    for (size_t number : side->streams) {
      const Workload::Stream &stream = workload.streams[number];
      double bytes = 1024 * std::ceil((holdsReads && choice.spans && !stream.suitsTma
                                           ? stream.getSpanBytes(choice.sizes)
                                           : stream.getFootprint(workload.getPatch(*side, choice)) *
                                                 double(stream.elementBytes)) /
                                      1024);
      if ((!isComputed || choice.raw) && (stream.suitsTma || !choice.wgmma || choice.spans))
        (isResident(number) ? resident : stage) += bytes;
    }
  }
  if (product.loop > 1)
    resident *= double(choice.teams + 1);
  for (const Workload::Stream &stream : workload.streams)
    if (stream.isWrite && choice.writes != Staging::None)
      rest += stream.getFootprint(choice.sizes) *
              double(stream.elementBytes * std::min<int64_t>(choice.chunks, 2)) /
              double(choice.chunks);
  double epilogue = countEpilogueBytes(workload, choice);
  (sharesEpilogueStage(epilogue, choice.teams) ? resident : rest) += epilogue;
  if (choice.split > 1)
    rest += countAlong(workload.loops.front().axes, choice.sizes) * 4 *
            double(workload.loops[1].resultWords) * (product.loop == 1 ? 1 : 4);
  constexpr double barrierAndPaddingBytes = 1280;
  return {stage, rest * double(choice.teams) + resident + barrierAndPaddingBytes};
}

namespace {

/// A convolution has thousands of shapes of tile, each with a hundred ways to fill and empty it.
/// Only so many of the shapes get them all.
constexpr size_t completedShapes = 192;

/// The accumulators that a thread has room for: in a block of over eight warps, beside an operand
/// in registers, and alone.
constexpr double crowdedAccumulators = 112, sharedAccumulators = 160, mostAccumulators = 208;
/// Tiles are walked in bands once a side has this many times a band's.
constexpr double bandedFactor = 1.3;
/// A side stays in the cache, beside the other and the results, if that holds it so many times.
constexpr double unbandedFactor = 3;
/// With fewer tiles, sharing copies in pairs gains nothing.
constexpr double leastPairedTiles = 64;
/// A write is staged if its tile has at least the first of these, in buffers of at most the second.
/// Smaller chunks are tried until the buffers take no more than the third.
constexpr double leastStagedBytes = 2048, mostBufferBytes = 66000, smallBufferBytes = 34000;
/// The shared memory that the hardware keeps for each block.
constexpr double reservedBytes = 1024;
constexpr double mostStages = 16;
/// The assembler's time grows as the square of a step's updates, and is half a second at this many.
constexpr double mostUpdates = 4096;

class ProductTiler {
public:
  /// A sketch has only the few ways that tell how good a shape can be.
  ProductTiler(const Workload &workload, const Gpu &gpu, bool swap, Propose propose,
               bool isSketch = false)
      : workload(workload), product(*workload.product), gpu(gpu), propose(propose),
        isSketch(isSketch), rows(swap ? product.rhs : product.lhs),
        columns(swap ? product.lhs : product.rhs) {
    base.sizes.assign(workload.getRank(), 1);
    base.swap = swap;
    base.wgmma = gpu.hasWgmma && !product.operandType.isF64();
    base.reads = gpu.hasTma ? Staging::Tma : Staging::Threads;
  }

  /// Proposes the rows and columns of tiles, with who multiplies them and who copies them.
  void proposeShapes() {

    if (!base.wgmma) {
      base.copiers = byTma(rows) && byTma(columns) ? 0 : 4;
      // cp.async needs aligned words.
      base.spans = llvm::any_of(workload.streams, [&](const Workload::Stream &stream) {
        return stream.loop == product.loop && stream.width * stream.elementBytes < 4;
      });
      return addShapes(base);
    }
    for (bool inRegisters : {false, true}) {
      // An operand that several products share is read only once into registers.
      if (inRegisters && workload.isReady(product, rows) && product.products < 2 * rows.operands)
        continue;
      Choice choice = base;
      choice.lhsInRegisters = inRegisters;
      choice.spans = inRegisters && !byTma(rows);
      bool isLoose = llvm::all_of(rows.streams, [&](size_t stream) {
        return workload.streams[stream].suitsTma || workload.streams[stream].looseAxes;
      });
      bool needsCopiers = !workload.isReady(product, columns) ||
                          (inRegisters ? !isLoose : !workload.isReady(product, rows));
      for (int64_t copiers : needsCopiers ? Sizes{4, 8} : Sizes{0}) {
        choice.copiers = copiers;
        addShapes(choice);
      }
      // The warps that decode can load the few scales that TMA can't.
      if (Choice direct = choice;
          choice.spans && rows.isDecoded && workload.isReady(product, columns)) {
        direct.copiers = 0, direct.spans = false;
        addShapes(direct);
      }
      if (needsCopiers && byTma(rows) && byTma(columns)) {
        choice.copiers = 0, choice.raw = true;
        addShapes(choice);
      }
    }
  }

  /// Proposes the ways to complete one of those.
  void complete(const Choice &shape) { addDepths(shape); }

private:
  int64_t getBits() const { return product.operandType.getIntOrFloatBitWidth(); }

  /// Such a loop needs long steps, and many warpgroups to take turns.
  bool isDecoding(const Choice &choice) const { return choice.lhsInRegisters && rows.isDecoded; }

  bool byTma(const Workload::Side &side) const {
    return gpu.hasTma && llvm::all_of(side.streams, [&](size_t stream) {
             return workload.streams[stream].suitsTma;
           });
  }

  /// Whether the lanes take 8 or more bytes each from what TMA has copied.
  bool loadsWidely(const Choice &choice) const {
    auto isWide = [&](size_t number) {
      const Workload::Stream &stream = workload.streams[number];
      return stream.suitsTma && (getBits() == 64 ? stream.elementBytes == 8
                                                 : getBits() == 16 && stream.elementBytes >= 4 &&
                                                       stream.contiguous == product.depth.front());
    };
    return gpu.hasTma && !rows.isDecoded && (!choice.wgmma || choice.lhsInRegisters) &&
           llvm::any_of(rows.streams, isWide);
  }

  void addShapes(Choice choice) {
    choice.shuffle = loadsWidely(choice);
    double height = countAlong(toSet(rows.axes), workload.extents),
           width = countAlong(toSet(columns.axes), workload.extents);
    // The rows of a tile, and the warps along its rows and columns.
    using Shape = std::array<int64_t, 3>;
    static constexpr Shape warpgroups[] = {{64, 4, 1},  {64, 4, 2},   {128, 4, 1},
                                           {128, 8, 1}, {192, 12, 1}, {256, 8, 1}};
    static constexpr Shape warps[] = {{16, 1, 4},  {32, 2, 2},  {64, 2, 2},  {64, 2, 4},
                                      {128, 2, 2}, {128, 2, 4}, {128, 4, 2}, {256, 4, 2},
                                      {64, 4, 4},  {128, 4, 4}};
    for (auto [count, rowWarps, columnWarps] :
         choice.wgmma ? ArrayRef(warpgroups) : ArrayRef(warps)) {

      if (double(count) >= 2 * height && count > (choice.wgmma ? 64 : 32))
        continue;
      choice.rowWarps = rowWarps, choice.columnWarps = columnWarps;
      for (const Sizes &down : factorize(workload, rows.axes, count, 2)) {
        for (auto [axis, size] : llvm::zip(rows.axes, down))
          choice.sizes[axis] = size;
        double previous = INFINITY;
        for (int64_t stretch = 8; stretch <= 256; stretch += stretch < 32 ? 8 : 16) {
          int64_t across = stretch * columnWarps;
          double accumulators = double(count * across) / double(32 * rowWarps * columnWarps) *
                                workload.countAccumulators();
          if (accumulators > (rowWarps * columnWarps > 8               ? crowdedAccumulators
                              : choice.lhsInRegisters || !choice.wgmma ? sharedAccumulators
                                                                       : mostAccumulators) ||
              across > (columnWarps > 1 ? 256 : 512))
            break;
          // A wider tile must save a tile, unless it is a power of two.
          double tiles = std::ceil(width / double(across));
          bool isUseful = tiles < previous ||
                          (llvm::isPowerOf2_64(across) && (tiles > 1 || across == 16)) ||
                          columns.axes.size() > 1;
          if (isUseful && (choice.wgmma || llvm::isPowerOf2_64(stretch)) &&
              (double(across) < 2 * width || stretch <= 16))
            for (const Sizes &sizes : factorize(workload, columns.axes, across, 2)) {
              for (auto [axis, size] : llvm::zip(columns.axes, sizes))
                choice.sizes[axis] = size;
              propose(choice);
            }
          previous = tiles;
        }
      }
    }
  }

  /// The two longest summed indices share an instruction.
  void addShallowDepths(Choice choice) {
    int64_t least = getInstructionDepth(product.operandType);
    auto getPadded = [&](int64_t axis) {
      return int64_t(llvm::PowerOf2Ceil(workload.extents[axis]));
    };
    Sizes axes = product.depth;
    llvm::stable_sort(
        axes, [&](int64_t a, int64_t b) { return workload.extents[a] > workload.extents[b]; });
    int64_t inner = choice.sizes[axes[0]] = getPadded(axes[0]);
    choice.sizes[axes[1]] = std::max(getPadded(axes[1]), least / inner);
    for (int64_t axis : llvm::drop_begin(axes, 2))
      choice.sizes[axis] = 1;
    for (size_t next = 2;; ++next) {
      if (countAlong(toSet(axes), choice.sizes) >
          double(product.flush ? product.depthLimit : 16 * least))
        return;
      addGrids(choice);
      if (next == axes.size())
        return;
      choice.sizes[axes[next]] = workload.extents[axes[next]];
    }
  }

  /// Where a window's long axis is the summed one, as in a filter's gradient, a few steps along it
  /// share one patch.
  void addWindowRuns(Choice choice) {
    constexpr int64_t longestRun = 8, mostDepth = 128;
    int64_t depth = choice.sizes[product.depth.front()];
    for (const Workload::Side *side : {&rows, &columns})
      for (auto [own, summed] : side->windows) {
        int64_t extent = workload.extents[summed];
        if (choice.sizes[own] == 1 || extent <= workload.extents[own] || product.flush)
          continue;
        for (int64_t &run = choice.sizes[summed] = 2; run <= longestRun; ++run)
          if (extent % run == 0 && depth * run <= mostDepth)
            addGrids(choice);
        return;
      }
  }

  void addDepths(Choice choice) {
    int64_t inner = product.depth.front(), least = getInstructionDepth(product.operandType);
    if (choice.lhsInRegisters && workload.isShallow())
      addShallowDepths(choice);
    int64_t needed = llvm::alignTo(workload.extents[inner], least);
    int64_t usual = std::min<int64_t>(llvm::PowerOf2Ceil(needed), 4 * least);
    for (int64_t depth = least;
         depth <= (isDecoding(choice) ? 16 : 8) * least && (depth == least || depth < 2 * needed);
         depth *= 2) {
      bool isThin = depth * 4 < std::min(needed, 8 * least) && product.products == 1 &&
                    product.depth.size() == 1 && getBits() < 64;
      if (isThin || (product.needsWholeDepth && depth < needed) ||
          (isSketch && depth != usual && 2 * depth != usual))
        continue;
      for (int64_t axis : product.depth)
        choice.sizes[axis] = axis == inner ? depth : 1;
      if (!product.flush || depth <= product.depthLimit)
        addGrids(choice);
      addWindowRuns(choice);
      // The rows of a window alone leave the pixels of a patch contiguous, however wide it is.
      if (Choice rowsOnly = choice; product.depth.size() > 2) {
        int64_t axis = product.depth[2];
        rowsOnly.sizes[axis] = workload.extents[axis];
        if (workload.extents[axis] <= depth &&
            (!product.flush || depth * workload.extents[axis] <= product.depthLimit))
          addGrids(rowsOnly);
      }
      // Whole windows, one axis more each time.
      for (int64_t axis : llvm::drop_begin(product.depth)) {
        choice.sizes[axis] = workload.extents[axis];
        if (workload.extents[axis] > depth ||
            (product.flush &&
             countAlong(toSet(product.depth), choice.sizes) > double(product.depthLimit)))
          break;
        addGrids(choice);
      }
    }
  }

  /// The accumulators that the matrix instructions of a warp's step name, all told.
  double countUpdates(const Choice &choice) const {
    SourceSet axes = toSet(rows.axes) | toSet(columns.axes) | toSet(product.depth);
    return double(product.products) * countAlong(axes, choice.sizes) /
           double(32 * choice.rowWarps * choice.columnWarps *
                  getInstructionDepth(product.operandType));
  }

  void addGrids(Choice choice) {
    if (countUpdates(choice) > mostUpdates)
      return;
    double tiles = workload.countTiles(workload.loops.front().axes, choice.sizes);
    double steps = workload.countTiles(workload.loops[1].ownAxes, choice.sizes);
    int64_t warps = choice.rowWarps * choice.columnWarps;
    // Blocks walk first along the side with fewer tiles, so that the other is read from memory
    // once.
    bool rowsFirst = workload.countTiles(toSet(rows.axes), choice.sizes) <=
                     workload.countTiles(toSet(columns.axes), choice.sizes);
    for (const Workload::Side *side :
         rowsFirst ? std::array{&rows, &columns} : std::array{&columns, &rows})
      llvm::copy_if(side->axes, std::back_inserter(choice.tileOrder),
                    [&](int64_t axis) { return workload.isParallel(axis); });
    double along = choice.tileOrder.empty()
                       ? 1
                       : workload.countTiles(toSet(choice.tileOrder.front()), choice.sizes);
    // The tiles that run at once share the most when they make a square.
    double side = std::sqrt(gpu.multiprocessors *
                            countAlong(toSet(rows.axes) | toSet(columns.axes), choice.sizes));
    double band =
        choice.tileOrder.empty() ? 1 : side / double(choice.sizes[choice.tileOrder.front()]);
    // Bands read the other side again, which pays only if this one would leave the cache.
    double walkedBytes = workload.getBytes(rowsFirst ? rows : columns);
    bool isBanded = along > bandedFactor * band && rows.axes.size() == 1 &&
                    columns.axes.size() == 1 && overflowsCache(unbandedFactor * walkedBytes, gpu);

    for (int64_t split = 2;
         split <= std::min(gpu.maxClusterSize, 8) && double(split) <= steps &&
         tiles * double(split) <= (isDecoding(choice) ? 4 : 2.2) * gpu.multiprocessors;
         split += split < 4 ? 1 : 2) {
      Choice shared = choice;
      shared.split = split;
      addStages(shared);
    }
    bool isShortened = llvm::any_of(workload.loops, [](auto &loop) { return loop.keptShare < 1; });
    for (int64_t cluster : {1, 2})
      for (int64_t teams : {1, 2}) {
        if ((cluster > 1 && (isSketch || cluster > gpu.maxClusterSize || choice.copiers ||
                             along < 2 || tiles < leastPairedTiles)) ||
            (teams > 1 &&
             (warps > 4 || isShortened || tiles <= gpu.multiprocessors || !choice.wgmma)))
          continue;
        choice.cluster = cluster, choice.teams = teams,
        choice.band = isBanded ? std::max<int64_t>(std::lround(band / double(cluster)), 1) : 0;
        choice.epilogue = false;
        addWrites(choice);
        choice.epilogue = gpu.hasTma && llvm::any_of(workload.streams, [&](auto &stream) {
                            return workload.isEpilogueTile(stream);
                          });
        if (choice.epilogue)
          addWrites(choice);
      }
  }

  void addWrites(Choice choice) {
    double bytes = 0;
    bool suitsTma = gpu.hasTma;
    // A reduction around the product may leave too little to be worth staging.
    auto isKept = [&](const Workload::Stream &stream) {
      return product.loop == 1 ||
             ((stream.axes & toSet(rows.axes)) && (stream.axes & toSet(columns.axes)));
    };
    for (const Workload::Stream &stream : workload.streams)
      if (stream.isWrite && isKept(stream) && stream.contiguous >= 0)
        bytes += stream.getFootprint(choice.sizes) * double(stream.elementBytes),
            suitsTma &= stream.suitsTma;
    bool isStaged = false;
    Choice direct = choice;
    if (!isSketch)
      addStages(direct);
    choice.writes = suitsTma ? Staging::Tma : Staging::Threads;
    for (int64_t chunks : {1, 2, 3, 4, 5, 7, 8}) {
      choice.chunks = chunks;
      double buffers = bytes * double(choice.teams * std::min<int64_t>(chunks, 2)) / double(chunks);
      bool divides = llvm::any_of(columns.axes, [&](int64_t axis) {
        return choice.sizes[axis] % (chunks * (axis == columns.axes.front() ? 8 : 1)) == 0;
      });
      if (bytes >= leastStagedBytes && buffers <= mostBufferBytes && chunks != 2 && divides) {
        isStaged = true;
        addStages(choice);
        if (Choice wide = choice; !suitsTma && !choice.spans && !isSketch) {
          wide.spans = true;
          addStages(wide);
        }
        if (buffers <= smallBufferBytes)
          break;
      }
    }
    if (isSketch && !isStaged)
      addStages(direct);
  }

  /// Those that a consumer needs in its loop, and those that the epilogue's reads would add.
  std::pair<double, double> countRegisters(const Choice &choice) const {
    double height = countAlong(toSet(rows.axes), choice.sizes) / double(8 * choice.rowWarps);
    double width = countAlong(toSet(columns.axes), choice.sizes) / double(4 * choice.columnWarps);
    auto getShare = [&](SourceSet axes) {
      return (axes & toSet(rows.axes) ? height : 1) * (axes & toSet(columns.axes) ? width : 1);
    };
    double registers = addressingRegisters + height * width * workload.countAccumulators(),
           early = 0;
    if (product.loop > 1)
      registers +=
          12 + getShare(workload.loops.front().axes) * double(workload.loops[1].resultWords);
    if (choice.lhsInRegisters)
      registers += 8 + height * countAlong(toSet(product.depth), choice.sizes) / 4 *
                           double(rows.operands * getBits()) / 32;

    if (!choice.wgmma)
      registers += (height * double(rows.operands) + width / 2 * double(columns.operands)) *
                   (getBits() == 64 ? 4 : 2);
    for (const Workload::Stream &stream : workload.streams)
      if (stream.loop == 0 && !stream.isWrite)
        early +=
            getShare(stream.axes) * (stream.contiguous == columns.axes.front() && stream.width > 1
                                         ? std::max(double(stream.elementBytes) / 4, 0.5)
                                         : std::max(double(stream.elementBytes) / 4, 1.0));
    return {registers, early};
  }

  /// As many stages as fit, with one block on a multiprocessor or with several. Room for two also
  /// lets the next launch's blocks start early.
  void addStages(Choice choice) {
    auto [stage, rest] = estimateSharedBytes(workload, choice);
    double tiles =
        workload.countTiles(workload.loops.front().axes, choice.sizes) * double(choice.split);
    double steps = std::ceil(
        workload.countTiles(workload.loops[product.loop].axes & ~workload.loops.front().axes,
                            choice.sizes) /
        double(choice.split));
    int64_t warps = choice.rowWarps * choice.columnWarps * choice.teams, previous = 0;
    auto [registers, earlyWords] = countRegisters(choice);
    for (int64_t occupancy : {4, 3, 2, 1}) {
      auto available =
          double(RegisterShares(32 * warps, 32 * choice.copiers, 0, occupancy, gpu).consumer);
      if (registers > available || (occupancy > 1 && choice.teams > 1) ||
          (occupancy == 3 && !isDecoding(choice)))
        continue;
      choice.occupancy = occupancy;
      choice.earlyReads = !choice.epilogue && earlyWords > 0 && registers + earlyWords <= available;
      choice.resident = choice.split > 1 ? 0 : occupancy;
      double room = std::min(double(gpu.sharedBytesPerMultiprocessor) / occupancy - reservedBytes,
                             double(gpu.sharedBytesPerBlock)) -
                    rest;

      double useful = steps * std::ceil(tiles / double(gpu.multiprocessors * occupancy));
      auto countStages = [&](int64_t spared) {
        double left = double(gpu.sharedBytesPerMultiprocessor - spared) / occupancy - reservedBytes;
        return std::min(room, left - rest) / std::max(stage, 1024.0);
      };
      auto fill = [&](double stages) {
        choice.stages = int64_t(std::min({stages, useful, mostStages}));
        return double(choice.stages) >= std::min(useful, 2.0) &&
               (choice.stages > previous || tiles > double(gpu.multiprocessors * occupancy));
      };
      bool sparesCache = choice.copiers && countStages(copiersCacheBytes) >= 4;
      if (double fewer = std::floor(countStages(leastCopiersCacheBytes));
          choice.copiers && !sparesCache && fewer >= 3 &&
          fewer + 1 <= std::min(countStages(0), useful) && fill(fewer))
        propose(choice);
      if (fill(countStages(sparesCache ? copiersCacheBytes : 0))) {
        propose(choice);
        previous = choice.stages;
      }
    }
  }

  const Workload &workload;
  const Workload::Product &product;
  const Gpu &gpu;
  Propose propose;
  bool isSketch;
  const Workload::Side &rows, &columns;
  Choice base;
};

} // namespace

void proposeProductTilings(const Workload &workload, const Gpu &gpu, Propose propose) {
  if (workload.product->lhs.axes.empty() || workload.product->rhs.axes.empty())
    return;
  std::vector<Choice> shapes;
  for (bool swap : {false, true})
    ProductTiler(workload, gpu, swap, [&](const Choice &shape) {
      shapes.push_back(shape);
    }).proposeShapes();
  if (shapes.size() > 2 * completedShapes) {
    for (Choice &shape : shapes) {
      double best = INFINITY;
      auto estimate = [&](const Choice &choice) {
        best = std::min(best, modelLaunch(workload, gpu, choice).value_or(INFINITY));
      };
      ProductTiler(workload, gpu, shape.swap, estimate, /*isSketch=*/true).complete(shape);
      shape.microseconds = best;
    }
    std::ranges::stable_sort(shapes, {}, &Choice::microseconds);
    shapes.resize(completedShapes);
  }
  for (const Choice &shape : shapes)
    ProductTiler(workload, gpu, shape.swap, propose).complete(shape);
}

} // namespace mlir::isaac
