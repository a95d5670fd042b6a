#include "Driver/Arenas.h"

#include <algorithm>
#include <set>
#include <utility>

using namespace isaac::driver;

/// CUDA doesn't say when a stream is destroyed, so the least recently used arenas are freed.
constexpr size_t maxStreamArenas = 64;
constexpr size_t smallArenaBytes = size_t{1} << 20;

struct Arenas::Arena {
  std::mutex mutex;
  std::shared_ptr<void> memory;
  size_t bytes = 0;
  uint64_t lastUse = 0;

  /// The latest leases that each took a small part of it, and the most that any of them took.
  size_t smallLeases = 0;
  size_t largestSmall = 0;
  /// So many of those make it shrink. That waits for the GPU, so each time the count doubles, and a
  /// program that needs much now and then soon stops paying for it.
  size_t patience = 64;

  /// The size that it should have from this lease on.
  size_t sizeFor(size_t wanted, bool mayShrink) {
    if (!mayShrink || bytes < smallArenaBytes || wanted > bytes / 4) {
      smallLeases = largestSmall = 0;
      return wanted > bytes ? std::max(wanted, bytes + (bytes / 2)) : bytes;
    }
    largestSmall = std::max(largestSmall, wanted);
    if (++smallLeases < patience)
      return bytes;
    patience *= 2;
    smallLeases = 0;
    return std::exchange(largestSmall, 0);
  }
};

/// What one graph owns. Streams forked within a capture run side by side, so each has an arena.
struct Arenas::Capture {
  std::set<std::shared_ptr<const void>> resources;
  std::map<CUstream, std::shared_ptr<Arena>> arenas;
};

std::shared_ptr<Arenas::Capture> Arenas::findCapture(const StreamState &on) {
  if (std::shared_ptr<Capture> known = captures[on.captureId].lock())
    return known;
  std::erase_if(captures, [](const auto &entry) { return entry.second.expired(); });

  using Owner = std::shared_ptr<Capture>;
  auto capture = std::make_shared<Capture>();
  auto *owner = new Owner(capture);
  RelaxedCapture relaxed(driver);
  CUuserObject object = nullptr;
  CUresult status = driver.userObjectCreate(
      &object, owner, [](void *dropped) { delete static_cast<Owner *>(dropped); }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (status == CUDA_SUCCESS)
    status = driver.graphRetainUserObject(on.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  else
    delete owner;
  driver.check(status, "tie a kernel to the graph");
  captures[on.captureId] = capture;
  return capture;
}

void Arenas::retainInGraph(const StreamState &on, std::shared_ptr<const void> resource) {
  std::lock_guard lock(mutex);
  findCapture(on)->resources.insert(std::move(resource));
}

std::shared_ptr<Arenas::Arena> Arenas::findArena(const StreamState &on) {
  unsigned long long id = 0;
  if (!on.graph)
    driver.check(driver.streamGetId(on.stream, &id), "identify the stream");
  std::shared_ptr<Arena> evicted; // Freed after the lock is released, since that waits for the GPU.
  std::lock_guard lock(mutex);
  std::shared_ptr<Arena> &slot = on.graph ? findCapture(on)->arenas[on.stream] : streams[id];
  if (!slot)
    slot = std::make_shared<Arena>();
  slot->lastUse = ++clock;
  if (streams.size() > maxStreamArenas) {
    auto oldest = std::ranges::min_element(streams, {},
                                           [](const auto &entry) { return entry.second->lastUse; });
    evicted = std::move(oldest->second);
    streams.erase(oldest);
  }
  return slot;
}

void Arenas::growInGraph(const StreamState &on, Arena &arena, size_t bytes) {
  std::shared_ptr<void> memory;
  {
    std::lock_guard lock(sparesMutex);
    if (auto spare = spares.lower_bound(bytes); spare != spares.end()) {
      bytes = spare->first;
      memory = std::move(spares.extract(spare).mapped());
    }
  }
  if (!memory)
    memory = allocate(bytes);
  void *data = memory.get();
  arena.memory = {data, [this, bytes, memory = std::move(memory)](void *) mutable {
                    std::lock_guard lock(sparesMutex);
                    spares.emplace(bytes, std::move(memory));
                  }};
  arena.bytes = bytes;
  // Launches captured earlier still use the smaller block, so the graph keeps every one.
  retainInGraph(on, arena.memory);
}

Arenas::Lease Arenas::lease(const StreamState &on, size_t bytes) {
  std::shared_ptr<Arena> arena = findArena(on);
  std::unique_lock lock(arena->mutex);
  if (size_t size = arena->sizeFor(bytes, !on.graph); size != arena->bytes) {
    if (on.graph) {
      growInGraph(on, *arena, size);
    } else {
      RelaxedCapture relaxed(driver);
      if (arena->memory)
        driver.check(driver.streamSynchronize(on.stream), "finish the stream's work");
      arena->bytes = 0;
      arena->memory.reset();
      arena->memory = allocate(size);
      arena->bytes = size;
    }
  }
  return {arena->memory.get(), std::move(arena), std::move(lock)};
}

void Arenas::forget(CUstream stream) {
  unsigned long long id = 0;
  if (driver.streamGetId(stream, &id) != CUDA_SUCCESS)
    return;
  decltype(streams)::node_type dropped;
  std::lock_guard lock(mutex);
  dropped = streams.extract(id);
}

void Arenas::releaseIdle() {
  releaseSpares();
  std::vector<std::shared_ptr<Arena>> dropped;
  std::lock_guard lock(mutex);
  for (auto &[id, arena] : streams)
    if (arena.use_count() == 1)
      dropped.push_back(std::exchange(arena, std::make_shared<Arena>()));
}

void Arenas::releaseSpares() {
  decltype(spares) dropped;
  std::lock_guard lock(sparesMutex);
  dropped.swap(spares);
}
