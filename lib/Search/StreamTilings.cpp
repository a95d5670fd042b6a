#include "Search/Tilings.h"

#include "Search/Hardware.h"
#include "dialect/Layouts.h"

namespace mlir::isaac {
namespace {

/// A reduction this short is cheapest inside one thread.
constexpr int64_t shortExtent = 12;
/// The terms of such reductions that a thread takes at once. A window's taps share their reads, so
/// with more of them it may pay to take more.
constexpr int64_t usualWindow = 64, largeWindow = 256;
constexpr int64_t maxElementsPerThread = 128;

int64_t roundUpToPowerOfTwo(int64_t value) {
  return int64_t(llvm::PowerOf2Ceil(std::min<int64_t>(value, 1 << 30)));
}

/// The summed axes that walk a dimension together with one of the launch's own.
SourceSet getTaps(const Workload &workload) {
  SourceSet taps = 0, parallel = workload.loops.front().axes;
  for (const Workload::Stream &stream : workload.streams)
    for (SourceSet walkers : stream.dimensions)
      for (int64_t pixels : getMembers(walkers & parallel))
        for (int64_t axis : getMembers(walkers & ~parallel))
          if (stream.strides[pixels] < stream.strides[axis] * workload.extents[axis])
            taps |= SourceSet(1) << axis;
  return taps;
}

/// If not, the assembler takes seconds over the terms of many or large windows.
bool combinesCheaply(const Workload &workload) {
  return llvm::all_of(workload.loops, [](auto &loop) { return loop.combining <= 2; });
}

/// Threads take the axes in the order of one access's strides, with its vectors along the first.
class StreamTiler {
public:
  StreamTiler(const Workload &workload, const Gpu &gpu, const Workload::Stream &guide,
              int64_t mostTerms, Propose propose)
      : workload(workload), gpu(gpu), propose(propose), extents(workload.extents) {
    base.sizes = base.threads = base.runs = Sizes(workload.getRank(), 1);
    base.realign = workload.realignedAxis >= 0;
    int64_t window = 1;
    SourceSet longAxes = mostTerms > usualWindow ? getTaps(workload) : 0;
    for (int64_t axis : llvm::reverse(llvm::seq<int64_t>(int64_t(workload.getRank())))) {
      bool isLong = contains(longAxes, axis);
      int64_t size = isLong && extents[axis] > mostTerms ? usualWindow : extents[axis];
      if (!workload.isParallel(axis) && (isLong || size <= shortExtent) &&
          window * size <= mostTerms && !contains(workload.dynamicAxes, axis))
        window *= base.sizes[axis] = base.runs[axis] = size;
      else
        order.push_back(axis);
    }
    llvm::stable_sort(order, [&](int64_t a, int64_t b) {
      return uint64_t(guide.strides[a] - 1) < uint64_t(guide.strides[b] - 1);
    });
    base.threadOrder = order;
    base.tileOrder =
        llvm::filter_to_vector<8>(order, [&](int64_t axis) { return workload.isParallel(axis); });
    hasWindow = window > 1;
    // Each further element is more code to fetch from memory.
    mostElements = workload.isCold ? 1 : mostElements;
    if (hasWindow)
      mostElements *= combinesCheaply(workload) ? 24 : 3;
    for (const Workload::Stream &stream : workload.streams) {
      if (!order.empty() && stream.contiguous == order.front())
        width = std::max(width, stream.width);
      else if (llvm::is_contained(order, stream.contiguous) &&
               contains(stream.axes, order.front()) && stream.bytes * 8 > guide.bytes)
        crossing = &stream;
    }
  }

  void run() {
    if (base.realign) {
      if (!order.empty() && order.front() == workload.realignedAxis && !crossing)
        addLanes();
      return;
    }
    if (order.empty())
      return propose(base);
    addLanes();
    for (const Workload::Stream &stream : workload.streams)
      if (stream.isNarrow() && stream.hasSpans(extents) && stream.bytes * 8 > workload.getBytes() &&
          !crossing) {
        base.spans = true;
        (stream.isWrite ? base.writes : base.reads) = Staging::Threads;
      }
    if (base.spans)
      addLanes();
  }

private:
  void addLanes() {
    int64_t first = order.front();
    width = workload.isCold ? 1 : width;
    for (int64_t run = hasWindow ? 8 : width; run >= 1 && (hasWindow || run * 4 >= width);
         run /= 2) {
      int64_t units = llvm::divideCeilSigned(extents[first], run);
      SmallVector<int64_t> choices;
      for (int64_t lanes = 1; lanes <= std::min<int64_t>(roundUpToPowerOfTwo(units), 1024);
           lanes *= 2)
        if (lanes * 4 >= std::min<int64_t>(units, workload.isCold ? 32 : 16) ||
            (base.spans && units <= 64 * lanes))
          choices.push_back(lanes);
      for (int64_t pieces = 1; pieces <= 4; ++pieces)
        if (int64_t lanes = llvm::divideCeilSigned(units, pieces);
            lanes <= 1024 && (workload.isParallel(first) || lanes > 32))
          choices.push_back(workload.isParallel(first) && lanes < 128
                                ? lanes
                                : int64_t(llvm::alignTo(lanes, 32)));
      llvm::sort(choices);
      choices.erase(llvm::unique(choices), choices.end());
      for (int64_t lanes : choices) {
        Choice choice = base;
        choice.runs[first] = run, choice.threads[first] = lanes, choice.sizes[first] = run * lanes;
        if (run < 2 * extents[first])
          addRuns(choice);
      }
    }
  }

  int64_t getLeft(const Choice &choice, int64_t axis) const {
    return llvm::divideCeilSigned(extents[axis], choice.sizes[axis]);
  }

  /// An access that is contiguous along another axis gets a run there, or goes through shared
  /// memory. A window is reused down the next axis.
  void addRuns(Choice choice) {
    addThreads(choice);
    if (crossing) {
      Choice staged = choice;
      (crossing->isWrite ? staged.writes : staged.reads) = Staging::Threads;
      addThreads(staged);
    }
    int64_t axis = crossing ? crossing->contiguous : hasWindow && order.size() > 1 ? order[1] : -1;
    for (int64_t run = 2;
         axis >= 0 && run <= std::min(crossing ? crossing->width : 8, extents[axis]); ++run) {
      choice.sizes[axis] = choice.runs[axis] = run;
      if (llvm::isPowerOf2_64(run) || (!crossing && run > 4 && extents[axis] % run == 0))
        addThreads(choice);
    }
  }

  /// The other axes, those that `comesFirst` accepts before the rest.
  Sizes getRest(function_ref<bool(int64_t)> comesFirst, bool withFirst) const {
    Sizes rest(llvm::drop_begin(order, withFirst ? 0 : 1));
    std::ranges::stable_partition(rest, comesFirst);
    return rest;
  }

  void addThreads(const Choice &start) {
    int64_t lanes = start.threads[order.front()];
    SmallVector<Sizes> seen;
    for (int64_t total = 64; total <= 1024; total *= 2)
      for (bool wantsParallel : {true, false}) {
        Choice choice = start;
        int64_t spare = total / lanes;
        auto comesFirst = [&](int64_t axis) {
          return crossing ? axis == crossing->contiguous
                          : workload.isParallel(axis) == wantsParallel;
        };
        for (int64_t axis : getRest(comesFirst, /*withFirst=*/false)) {
          int64_t left = getLeft(choice, axis);
          int64_t count =
              left <= spare && workload.isParallel(axis)
                  ? left
                  : std::min<int64_t>(llvm::bit_floor<uint64_t>(spare), roundUpToPowerOfTwo(left));
          count = std::max<int64_t>(count, 1);
          choice.threads[axis] = count, choice.sizes[axis] *= count, spare /= count;
        }
        if (total >= lanes && !llvm::is_contained(seen, choice.threads)) {
          seen.push_back(choice.threads);
          addRepeats(choice);
        }
      }
  }

  /// More elements for each thread keep more loads in flight.
  void addRepeats(const Choice &start) {
    SmallVector<Sizes> seen;
    auto offer = [&](const Choice &choice) {
      int64_t elements = countElements(choice.sizes) / countElements(choice.threads);
      if ((elements <= mostElements || seen.empty()) && !llvm::is_contained(seen, choice.sizes)) {
        seen.push_back(choice.sizes);
        addSplits(choice);
        addResidents(choice);
      }
    };
    for (int64_t repeats = 1; repeats <= (base.spans ? 64 : 32); repeats *= 2)
      for (bool wantsParallel : {false, true}) {
        Choice choice = start;
        int64_t spare = repeats;
        auto comesFirst = [&](int64_t axis) {
          if (!workload.partials.empty())
            return contains(workload.partials.front().combined, axis) == wantsParallel;
          return crossing ? (axis == crossing->contiguous) != wantsParallel
                          : workload.isParallel(axis) == wantsParallel;
        };
        for (int64_t axis : getRest(comesFirst, /*withFirst=*/true)) {
          // As few as give the same number of tiles.
          int64_t left = getLeft(choice, axis),
                  count = llvm::divideCeilSigned(left, llvm::divideCeilSigned(left, spare));
          choice.sizes[axis] *= count, spare /= roundUpToPowerOfTwo(count);
        }
        offer(choice);
      }
  }

  /// Reads of one value for each result take few registers, however early they start.
  bool readsLittleAfterwards() const {
    return workload.loops.size() == 2 && llvm::any_of(workload.streams, [](auto &stream) {
             return stream.loop == 0 && !stream.isWrite;
           });
  }

  bool readsRowsAfterwards() const {
    return llvm::any_of(workload.streams, [](auto &stream) {
      return stream.loop > 1 && !stream.isWrite && !stream.isRepeat;
    });
  }

  /// Blocks that stay carry their partial results, and so write far fewer.
  void addResidents(Choice choice) {
    if (!workload.canCarry(choice.sizes))
      return;
    double tiles = workload.countTiles(workload.loops.front().axes, choice.sizes);
    for (int64_t threads : {512, 768, 1024, 1536}) {
      int64_t blocks = std::min<int64_t>(threads / countElements(choice.threads), 8);
      if (blocks == choice.resident || double(blocks * gpu.multiprocessors) >= tiles)
        continue;
      choice.resident = choice.occupancy = blocks;
      propose(choice);
    }
  }

  void addSplits(Choice choice) {
    double blocks = workload.countTiles(workload.loops.front().axes, choice.sizes), steps = 1;
    for (const Workload::Loop &loop : llvm::drop_begin(workload.loops))
      steps = std::max(steps, workload.countTiles(loop.ownAxes, choice.sizes));
    for (choice.split = 1; choice.split <= gpu.maxClusterSize && double(choice.split) < 2 * steps;
         choice.split *= 2) {
      // A split also lets a long row stay in the registers of several blocks.
      bool holdsRow = workload.loops.size() > 2 && double(choice.split) >= steps;
      if (choice.split > 1 && workload.isCold)
        break;
      if (choice.split > 1 && !holdsRow && blocks * double(choice.split) > 8 * gpu.multiprocessors)
        continue;
      bool hasOneStep = double(choice.split) >= steps, isReduction = workload.loops.size() > 1;
      Choice own = choice.split > 1 && hasOneStep ? shareEvenly(choice) : choice;
      // Early reads take registers, which a multiprocessor with several blocks may miss.
      bool mayReadEarly = isReduction && hasOneStep &&
                          (blocks < 2 * gpu.multiprocessors || readsLittleAfterwards());
      bool isCrowded = blocks * double(choice.split) >= 2 * gpu.multiprocessors;
      if (!mayReadEarly || (isCrowded && readsRowsAfterwards()))
        propose(own);
      own.earlyReads = true;
      if (mayReadEarly)
        propose(own);
    }
  }

  /// Where a split holds whole rows, its blocks get equal parts and, unless those go through shared
  /// memory, take turns so that few are masked.
  Choice shareEvenly(Choice choice) const {
    int64_t axis = order.front(), piece = choice.threads[axis] * choice.runs[axis];
    bool isOnlyCut = llvm::all_of(order, [&](int64_t other) {
      return workload.isParallel(other) ? other != axis
                                        : (other == axis) == (getLeft(choice, other) > 1);
    });
    if (!isOnlyCut || contains(workload.dynamicAxes, axis))
      return choice;
    int64_t &size = choice.sizes[axis] =
        piece * llvm::divideCeilSigned(extents[axis], piece * choice.split);
    if (size * choice.split > extents[axis] && size > piece && choice.reads == Staging::None &&
        choice.writes == Staging::None && workload.partials.empty())
      choice.interleave = piece;
    return choice;
  }

  const Workload &workload;
  const Gpu &gpu;
  Propose propose;
  ArrayRef<int64_t> extents;
  Choice base;
  Sizes order;
  int64_t width = 1, mostElements = maxElementsPerThread;
  bool hasWindow = false;
  const Workload::Stream *crossing = nullptr;
};

/// Each thread has a small matrix of results, so that what it loads is used many times.
void proposeReuseTilings(const Workload &workload, const Gpu &gpu, Propose propose) {
  const Workload::Product &product = *workload.product;
  if (product.lhs.axes.empty() || product.rhs.axes.empty())
    return;
  // Where the matrices of a batch are interleaved, neighbouring threads take neighbouring ones.
  int64_t batch =
      workload.streams[product.lhs.streams.empty() ? 0 : product.lhs.streams.front()].contiguous;
  bool isInterleaved = batch >= 0 && workload.isParallel(batch) &&
                       !llvm::is_contained(product.lhs.axes, batch) &&
                       workload.extents[batch] >= 16;
  static constexpr std::pair<int, int> many[] = {{16, 16}, {8, 16}, {32, 4}, {4, 32}, {8, 8}},
                                       few[] = {{4, 4}, {2, 4}, {4, 2}};
  for (auto [rowThreads, columnThreads] : isInterleaved ? ArrayRef(few) : ArrayRef(many))
    for (auto [rowRepeats, columnRepeats] :
         {std::pair(8, 8), {8, 4}, {4, 8}, {4, 4}, {2, 4}, {2, 2}, {1, 1}}) {
      Choice choice;
      choice.sizes = choice.threads = choice.runs = Sizes(workload.getRank(), 1);
      if (isInterleaved) {
        choice.sizes[batch] = choice.threads[batch] = 16;
        choice.threadOrder.push_back(batch);
      }
      for (auto [side, threads, repeats] : {std::tuple(&product.rhs, columnThreads, columnRepeats),
                                            {&product.lhs, rowThreads, rowRepeats}}) {
        Sizes sizes = factorize(workload, side->axes, int64_t(threads) * repeats, 1).front();
        for (auto [axis, size] : llvm::zip(side->axes, sizes)) {
          choice.sizes[axis] = size;
          threads /= int(choice.threads[axis] = std::min<int64_t>(threads, size));
          choice.threadOrder.push_back(axis);
          for (size_t stream : side->streams)
            if (workload.streams[stream].contiguous == axis)
              choice.runs[axis] =
                  std::min(size / choice.threads[axis], 16 / workload.streams[stream].elementBytes);
        }
      }
      for (int64_t depth : {8, 16, 32}) {
        int64_t axis = product.depth.front();
        if (depth > 8 && depth >= 2 * workload.extents[axis])
          break;
        choice.sizes[axis] = isInterleaved ? depth / 4 : depth;
        bool suitsTma = gpu.hasTma && llvm::any_of(workload.streams, [&](auto &stream) {
                          return stream.loop == product.loop && stream.suitsTma;
                        });
        choice.reads = suitsTma ? Staging::Tma : Staging::Threads;
        choice.stages = 4;
        choice.copiers =
            suitsTma && llvm::all_of(workload.streams,
                                     [&](auto &stream) {
                                       return stream.loop != product.loop || stream.suitsTma;
                                     })
                ? 0
                : 4;
        for (choice.split = 1; choice.split <= std::min(gpu.maxClusterSize, 8) &&
                               choice.split * depth <= 2 * workload.extents[axis];
             choice.split *= 2)
          propose(choice);
      }
    }
}

/// The axes whose tiles read the same part of a tensor that the L2 cache can't hold.
Sizes findSharingAxes(const Workload &workload, const Gpu &gpu) {
  SourceSet sharing = 0;
  double most = 0;
  for (const Workload::Stream &stream : workload.streams)
    if (SourceSet lacking = workload.loops.front().axes & ~stream.axes;
        lacking && !stream.isWrite && overflowsCache(stream.bytes, gpu) && stream.bytes > most)
      sharing = lacking, most = stream.bytes;
  return llvm::to_vector<8>(llvm::reverse(getMembers(sharing)));
}

} // namespace

int64_t chooseLookahead(const Workload &workload, const Gpu &gpu, const Choice &choice) {
  if (choice.rowWarps || choice.isPipelined())
    return 0;
  SourceSet parallel = workload.loops.front().axes;
  auto split = double(choice.split);
  double askedBytes = 0, blockBytes = 0,
         blocks = workload.countTiles(parallel, choice.sizes) * split;
  for (const Workload::Stream &stream : workload.streams)
    if (stream.isFetched() && !workload.isCommon(stream, choice)) {
      double bytes = stream.getFootprint(choice.sizes) * double(stream.elementBytes);
      askedBytes += bytes * (stream.loop > 0 ? double(choice.prefetch) : 1);
      blockBytes +=
          bytes * std::ceil(workload.countTiles(stream.axes & ~parallel, choice.sizes) / split);
    }
  // The L2 cache holds two copies of a line, and must keep it through as much again of writes.
  auto countFitting = [&](double bytes) { return gpu.getL2Bytes() / 11 / std::max(bytes, 1.0); };
  double asking = countFitting(askedBytes);
  // A block that stays asks for its own next tile.
  if (int64_t round = choice.resident * gpu.multiprocessors)
    return double(round) < 2 * asking ? round : 0;
  if (2 * asking <= gpu.multiprocessors || 1.25 * asking >= blocks)
    return 0;
  // Before a line is used, all the steps of the blocks in between pass through the cache.
  bool evicts = overflowsCache(blocks * blockBytes, gpu);
  double distance = evicts ? std::min(asking, countFitting(blockBytes)) : asking;
  return std::clamp<int64_t>(std::lround(distance / 16) * 16, 16, 8192);
}

int64_t choosePrefetch(const Workload &workload, const Gpu &gpu, const Choice &choice) {
  double perStep = 0, total = 0, steps = 1;
  for (const Workload::Stream &stream : workload.streams)
    if (stream.isFetched()) {
      // Many narrow prefetches cost as much as the loads that they are meant to speed up.
      bool isWide = choice.spans      ? true
                    : choice.rowWarps ? stream.suitsTma || stream.width * stream.elementBytes >= 8
                                      : stream.contiguous >= 0 &&
                                            std::min(stream.width, choice.runs[stream.contiguous]) *
                                                    stream.elementBytes >=
                                                4;
      if (!isWide && stream.bytes > 1e6)
        return 0;
      perStep += stream.getFootprint(choice.sizes) * double(stream.elementBytes);
      total += stream.bytes;
      if (stream.loop > 0)
        steps =
            std::max(steps, workload.countTiles(workload.loops[stream.loop].ownAxes, choice.sizes));
    }
  if (total == 0 || !gpu.hasDependentLaunch)
    return 0;
  double blocks =
      workload.countTiles(workload.loops.front().axes, choice.sizes) * double(choice.split);
  double early = std::min(
      blocks, gpu.multiprocessors *
                  double(choice.rowWarps ? choice.occupancy
                                         : std::min<int64_t>(gpu.threadsPerMultiprocessor /
                                                                 countElements(choice.threads),
                                                             32)));
  double affordable = std::round(gpu.getL2Bytes() / 12 / (early * perStep));
  return int64_t(
      std::clamp(std::min(affordable, std::ceil(steps / double(choice.split))), 1.0, 64.0));
}

void proposeStreamTilings(const Workload &workload, const Gpu &gpu, Propose proposeOrdered) {
  // Tiles that share what they read run together, so that it comes from memory once.
  Sizes sharing = findSharingAxes(workload, gpu);
  auto propose = [&](const Choice &choice) {
    if (workload.countTiles(toSet(sharing), choice.sizes) == 1)
      return proposeOrdered(choice);
    Choice ordered = choice;
    llvm::erase_if(ordered.tileOrder,
                   [&](int64_t axis) { return llvm::is_contained(sharing, axis); });
    ordered.tileOrder.insert(ordered.tileOrder.begin(), sharing.begin(), sharing.end());
    proposeOrdered(ordered);
  };
  if (workload.product)
    proposeReuseTilings(workload, gpu, propose);
  // The largest access sets the order, and so does each large one that is contiguous another way.
  auto bySize = llvm::to_vector(llvm::make_pointer_range(workload.streams));
  llvm::stable_sort(bySize, [](auto *a, auto *b) { return a->bytes > b->bytes; });
  SourceSet taps = getTaps(workload);
  bool hasLargeWindow = countAlong(taps, workload.extents) > usualWindow ||
                        llvm::any_of(getMembers(taps), [&](int64_t axis) {
                          return workload.extents[axis] > shortExtent;
                        });

  SmallVector<int64_t> guided;
  for (const Workload::Stream *stream : bySize)
    if (stream->bytes * 4 >= bySize.front()->bytes && guided.size() < 2 &&
        !llvm::is_contained(guided, stream->contiguous)) {
      guided.push_back(stream->contiguous);
      StreamTiler(workload, gpu, *stream, usualWindow, propose).run();
      for (const Workload &realigned : workload.realigned)
        StreamTiler(realigned, gpu, *stream, usualWindow, propose).run();
      if (hasLargeWindow && combinesCheaply(workload))
        StreamTiler(workload, gpu, *stream, largeWindow, propose).run();
    }
}

} // namespace mlir::isaac
