#include "Simulator/Machine/Machine.h"

#include <numeric>

namespace isaac::sim {

Block::Block(Cluster &cluster, unsigned rank)
    : cluster(cluster), rank(rank), shared(cluster.launch.kernel.program.dynamicSharedAddress +
                                           cluster.launch.dynamicSharedBytes) {
  for (unsigned index = 0; index * warpSize < volume(cluster.launch.threads); ++index)
    warps.emplace_back(*this, index);
}

void Block::start(const Dim3 &blockId) {
  id = blockId;
  liveWarps = warps.size();
  std::ranges::fill(shared, poison);
  history.reset(shared.size());
  barriers = {};
  mbarriers.clear();
  spareRegisters = 0;
  for (Warp &warp : warps)
    warp.start();
}

Cluster::Cluster(const Launch &launch) : launch(launch), random(launch.seed) {
  for (unsigned rank = 0; rank < volume(launch.cluster); ++rank)
    blocks.emplace_back(*this, rank);
}

void Cluster::completeOne() {
  std::swap(pending[random() % pending.size()], pending.back());
  std::function<void()> complete = std::move(pending.back());
  pending.pop_back();
  complete();
}

void Cluster::run(const Dim3 &clusterId) {
  id = clusterId;
  ++ordinal;
  agents.clear();
  arriving.clear();
  completed.clear();
  arrivedWarps = phase = 0;
  std::vector<Warp *> order;
  for (Block &block : blocks) {
    Dim3 blockId = coordinates(block.rank, launch.cluster);
    for (unsigned axis = 0; axis < 3; ++axis)
      blockId[axis] += id[axis] * launch.cluster[axis];
    block.start(blockId);
    for (Warp &warp : block.warps)
      order.push_back(&warp);
  }
  liveWarps = order.size();

  // A warp runs only while those before it in `order` are blocked, so that some get as far ahead
  // as the kernel lets them. The order changes now and then.
  const uint64_t completionOdds = uint64_t{1} << random() % 8;
  std::ranges::shuffle(order, random);
  while (liveWarps) {
    auto ran = std::ranges::find_if(
        order, [&](Warp *warp) { return warp->live && warp->run(1U << random() % 10); });
    if (ran == order.end()) {
      if (pending.empty())
        reportDeadlock();
      completeOne();
      continue;
    }
    if (random() % 4 == 0)
      std::iter_swap(ran, order.begin() + static_cast<ptrdiff_t>(random() % order.size()));
    if (!pending.empty() && random() % completionOdds == 0)
      completeOne();
  }
  while (!pending.empty())
    completeOne();
}

void run(const Launch &launch) {
  Dim3 clusters;
  for (unsigned axis = 0; axis < 3; ++axis)
    clusters[axis] = launch.grid[axis] / launch.cluster[axis];
  Cluster cluster(launch);
  // Steps of a size that is coprime to the count visit every cluster once.
  const uint64_t count = volume(clusters);
  uint64_t index = cluster.random() % count, step = cluster.random() % count;
  while (std::gcd(step, count) != 1)
    ++step;
  for (uint64_t done = 0; done < count; ++done, index = (index + step) % count)
    cluster.run(coordinates(index, clusters));
}

} // namespace isaac::sim
