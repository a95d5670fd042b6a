// The choices for a product whose left operand is fed. Each warp has whole rows, and a feeder takes
// all its depth at once.

#include "Search/ChainCost.h"
#include "Search/Hardware.h"
#include "Search/Tilings.h"
#include "Transforms/Analysis/MatrixInstruction.h"

namespace mlir::isaac {
namespace {

constexpr int64_t widestInstruction = 256, longestQueue = 6;

class ChainTiler {
public:
  ChainTiler(const Workload &workload, const Gpu &gpu, Propose propose)
      : workload(workload), product(*workload.product), gpu(gpu), propose(propose),
        rows(product.lhs.isFed ? product.lhs : product.rhs),
        columns(product.lhs.isFed ? product.rhs : product.lhs), rowAxes(rows.axes) {
    if (workload.feeder)
      llvm::erase_if(rowAxes, [&](int64_t axis) {
        return !llvm::is_contained(workload.feeder->lhs.axes, axis);
      });
  }

  void run() {
    const std::optional<Workload::Product> &feeder = workload.feeder;
    if (columns.isFed || rowAxes.empty() || product.loop != 1 ||
        (feeder && (toSet(feeder->depth) & workload.dynamicAxes)))
      return;
    Choice choice;
    choice.sizes.assign(workload.getRank(), 1);
    choice.swap = product.rhs.isFed;
    choice.reads = gpu.hasTma ? Staging::Tma : Staging::Threads;
    if (gpu.hasWgmma)
      addCopiers(choice, /*wgmma=*/true);
    // A few rows fill one warp, which also converts its operands as it loads them.
    if (!gpu.hasWgmma || countAlong(toSet(rowAxes), workload.extents) <= 32)
      addCopiers(choice, /*wgmma=*/false);
  }

private:
  void addCopiers(Choice choice, bool wgmma) {
    const std::optional<Workload::Product> &feeder = workload.feeder;
    choice.lhsInRegisters = choice.wgmma = wgmma;
    auto byTma = [&](const Workload::Product &owner, const Workload::Side &side) {
      return gpu.hasTma && workload.isCopiedByTma(owner, side, wgmma);
    };
    bool isReady = byTma(product, columns) &&
                   (!feeder || (byTma(*feeder, feeder->lhs) && byTma(*feeder, feeder->rhs)));
    for (int64_t copiers : isReady ? Sizes{0} : Sizes{4, 8})
      for (int64_t inner : feeder ? pad(workload.extents[feeder->depth.front()]) : Sizes{0}) {
        choice.copiers = copiers;
        if (feeder)
          choice.sizes[feeder->depth.front()] = inner;
        addRows(choice);
      }
  }

  double countMatrices(const Choice &choice) const {
    return countAlong(workload.getBatchAxes(), choice.sizes);
  }

  /// To whole instructions, and to rows of half or whole cache lines.
  static Sizes pad(int64_t extent) {
    Sizes sizes{int64_t(llvm::alignTo(extent, 16))};
    for (int64_t unit : {32, 64})
      if (extent > 32 && sizes.back() % unit != 0)
        sizes.push_back(int64_t(llvm::alignTo(extent, unit)));
    return sizes;
  }

  void addRows(Choice choice) {
    static constexpr std::pair<int, int> warpgroups[] = {{64, 4}, {128, 8}, {192, 12}, {256, 8}},
                                         warps[] = {{16, 1}, {32, 2}, {64, 4}, {128, 4}, {128, 8}};
    double height = countAlong(toSet(rowAxes), workload.extents);
    for (auto [count, rowWarps] : choice.wgmma ? ArrayRef(warpgroups) : ArrayRef(warps)) {
      if (count >= 2 * height && count > (choice.wgmma ? 64 : 16))
        break;
      choice.rowWarps = rowWarps;
      for (const Sizes &down : factorize(workload, rowAxes, count, 2)) {
        for (auto [axis, size] : llvm::zip(rowAxes, down))
          choice.sizes[axis] = size;
        addColumns(choice);
        if (rowWarps == 1 && !choice.copiers && !columns.streams.empty())
          addBatches(choice);
      }
    }
  }

  /// Where the rows of a batch's matrices lie side by side, as those of a cache's heads do, a tile
  /// of several reads long runs of memory.
  void addBatches(Choice choice) {
    constexpr int64_t mostMatrices = 8;
    const Workload::Stream &stream = workload.streams[columns.streams.front()];
    for (int64_t axis : getMembers(workload.getBatchAxes()))
      if (stream.contiguous >= 0 && stream.strides[axis] == workload.extents[stream.contiguous])
        for (int64_t &size = choice.sizes[axis] = 2; size <= mostMatrices; ++size)
          if (workload.extents[axis] % size == 0)
            addColumns(choice);
  }

  /// Each tile of columns computes the operand again, and so does each warp along them.
  void addColumns(Choice choice) {
    auto width = int64_t(countAlong(toSet(columns.axes), workload.extents));
    for (int64_t pieces : {1, 2, 4}) {
      int64_t share =
          std::min(llvm::divideCeilSigned(width, pieces), widestInstruction / pieces * 2);
      if (share > widestInstruction || (pieces > 1 && share < 64))
        continue;
      bool sharesBlock = pieces > 1 && width > widestInstruction && choice.rowWarps * pieces <= 8;
      for (int64_t warps : sharesBlock ? Sizes{1, pieces} : Sizes{1})
        for (int64_t across : pad(share)) {
          Sizes sizes = factorize(workload, columns.axes, across * warps, 1).front();
          for (auto [axis, size] : llvm::zip(columns.axes, sizes))
            choice.sizes[axis] = size;
          choice.columnWarps = warps;
          addDepths(choice);
        }
    }
  }

  void addDepths(Choice choice) {
    int64_t axis = product.depth.front(), extent = workload.extents[axis], previous = INT64_MAX;
    for (int64_t depth = 16; depth <= widestInstruction && previous > 1; depth += 16) {
      // A deeper step must save a step. Under a filter it is better a power of two.
      int64_t steps = llvm::divideCeilSigned(extent, depth);
      bool isUseful =
          (depth >= (choice.wgmma ? 32 : 16) || steps == 1) &&
          (llvm::isPowerOf2_64(depth) || (steps < previous && (depth > 32 || steps < 4)));
      choice.sizes[axis] = depth;
      // TMA takes the matrices of one page at a time.
      isUseful &= countMatrices(choice) == 1 ||
                  workload.streams[columns.streams.front()].pageRows % depth == 0;
      if (isUseful && (!product.flush || depth <= product.depthLimit))
        addGrids(choice);
      previous = steps;
    }
  }

  /// Tiles that read the same operands run together. Where their loops differ in length, as many
  /// others as the L2 cache has room for come before the next shorter ones. Says whether the
  /// tiles only ever get shorter.
  bool setOrder(Choice &choice) const {
    const Workload::Loop &loop = workload.loops[1];
    SourceSet moving = loop.isUneven && !loop.isFromMemory ? loop.movingAxes : 0;
    Sizes sharing, others, last;
    for (int64_t axis : llvm::concat<const int64_t>(columns.axes, rows.axes))
      if (workload.extents[axis] > choice.sizes[axis])
        (contains(moving, axis) ? last : sharing).push_back(axis);
    for (int64_t axis : llvm::reverse(getMembers(workload.loops.front().axes)))
      if (!llvm::is_contained(columns.axes, axis) && !llvm::is_contained(rows.axes, axis))
        others.push_back(axis);
    double bytes = 0;
    for (const Workload::Stream &stream : workload.streams)
      bytes += (stream.axes & loop.ownAxes) && !stream.isTwin ? stream.bytes : 0;
    double fitting = 0.55 * gpu.getL2Bytes() / bytes * countAlong(toSet(others), workload.extents);

    choice.tileOrder = sharing;
    bool fits = fitting >= countAlong(toSet(others), workload.extents);
    if (fits) {
      choice.tileOrder.append(others);
    } else if (sharing.empty() && !last.empty() && !others.empty()) {
      choice.tileOrder.push_back(others.front());
      choice.band = int64_t(llvm::bit_floor(uint64_t(std::max(fitting, 1.0))));
    }
    choice.tileOrder.append(last);
    return fits || last.empty();
  }

  void addGrids(Choice choice) {
    // Where long and short tiles alternate, only the GPU's own dispatch evens out the blocks' work.
    bool isSorted = setOrder(choice);
    double tiles = workload.countTiles(workload.loops.front().axes, choice.sizes),
           steps = workload.countTiles(workload.loops[1].ownAxes, choice.sizes);
    for (int64_t split = 2;
         split <= std::min(gpu.maxClusterSize, choice.wgmma ? 8 : 16) && double(split) <= steps &&
         tiles * double(split * choice.rowWarps) * std::sqrt(countMatrices(choice)) <=
             16 * gpu.multiprocessors;
         split *= 2) {
      Choice shared = choice;
      shared.split = split;
      addStages(shared);
    }
    bool suitsTma =
        gpu.hasTma && llvm::all_of(workload.streams, [&](const auto &stream) {
          return !stream.isWrite || stream.suitsTma || !(stream.axes & toSet(columns.axes));
        });
    bool hasFewRows = countAlong(toSet(rowAxes), workload.extents) <= 16;
    for (int64_t resident : isSorted ? Sizes{1, 0} : Sizes{0}) {
      choice.resident = resident;
      choice.writes = Staging::None;
      addStages(choice);
      choice.writes = suitsTma ? Staging::Tma : Staging::Threads;
      if (!hasFewRows)
        addStages(choice);
    }
  }

  void addStages(Choice choice) {
    double steps = countKeptSteps(workload, choice);
    ChainModel model(workload, gpu, choice);
    for (int64_t occupancy : {1, 2, 3, 4, 6, 8}) {
      choice.occupancy = occupancy;
      choice.resident = choice.resident ? occupancy : 0;
      double room = std::min(double(gpu.sharedBytesPerMultiprocessor) / double(occupancy) - 1024,
                             double(gpu.sharedBytesPerBlock));
      choice.stages = std::min(int64_t((room - model.otherBytes) / model.stageBytes), longestQueue);
      if (choice.stages < 1)
        return;
      for (bool overlap : {false, true}) {
        choice.overlap = overlap;
        if (!overlap || (workload.feeder && choice.wgmma && !product.flush && steps >= 3 &&
                         choice.stages > 1 && product.sums == 1))
          propose(choice);
      }
    }
  }

  const Workload &workload;
  const Workload::Product &product;
  const Gpu &gpu;
  Propose propose;
  const Workload::Side &rows, &columns;
  /// Those of `rows` that are no batch of the feeder's.
  Sizes rowAxes;
};

} // namespace

void proposeChainTilings(const Workload &workload, const Gpu &gpu, Propose propose) {
  ChainTiler(workload, gpu, propose).run();
}

} // namespace mlir::isaac
