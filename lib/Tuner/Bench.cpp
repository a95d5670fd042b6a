#include "Tuner/Bench.h"

#include "isaac/Buffer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace isaac;
using namespace isaac::driver;

constexpr size_t maxCopies = 256;
constexpr size_t maxScratchBytes = size_t{2} << 30;
constexpr int quickSamples = 3;
constexpr int raceRounds = 5;
constexpr double timingSeconds = 0.1;
/// More than the host takes to enqueue a step and an event.
constexpr double enqueueMicroseconds = 25;
/// A graph is long enough that the gap between two replays is lost in it.
constexpr double shortestGraphMicroseconds = 500;
/// A call that is slow for its bytes doesn't depend on the cache, so it needn't visit every copy.
constexpr double longestGraphMicroseconds = 5000;
constexpr double longestTurnMicroseconds = 10000;

static size_t coldCopies(const Binding &binding, const Context &context) {
  double moved = 1;
  size_t spanned = 1;
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.hasElements(i))
      continue;
    const Binding::Slot &slot = binding.slots[i];
    moved += std::min<double>(slot.footprint.bytes(),
                              static_cast<double>(slot.view->size()) * bytesOf(slot.view->type));
    spanned += slot.footprint.bytes();
  }
  double coldBytes = 3.0 * context.driver.attribute(context.gpu, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  size_t wanted = moved > 2 * coldBytes ? 1 : 1 + static_cast<size_t>(std::ceil(coldBytes / moved));
  return std::clamp<size_t>(std::min(wanted, maxScratchBytes / spanned), 1, maxCopies);
}

Bench::Bench(const Binding &binding, const Queue &caller, Copies copies)
    : binding(binding), relaxed(caller.driver), stream(caller.context().createStream()),
      queue(caller.context(), stream.get()),
      copyCount(copies == Copies::Cold ? coldCopies(binding, caller.context()) : 1),
      mirror(binding, [&](unsigned i) {
        // With one copy, what is only read can stay where it is, if the GPU holds it.
        return copyCount > 1 || binding.signature.parameters[i].isWritten() ||
               caller.driver.locate(binding.addresses[i]).kind != MemoryKind::Device;
      }) {
  caller.synchronize();
  while (!memory && mirror.bytes() > 0) {
    try {
      memory = queue.context().allocate(copyCount * mirror.bytes());
    } catch (const DriverError &error) {
      if (error.status() != CUDA_ERROR_OUT_OF_MEMORY || copyCount == 1)
        throw;
      copyCount /= 2;
    }
  }
  reset(0);
  for (size_t done = 1; done < copyCount; done *= 2)
    queue.copy(copyAt(done), copyAt(0), std::min(done, copyCount - done) * mirror.bytes());
  for (size_t i = 0; i < copyCount; ++i)
    addresses.push_back(mirror.addressesIn(copyAt(i)));
  for (int i = 0; i <= quickSamples; ++i)
    events.push_back(queue.context().createEvent());
}

Bench::~Bench() {
  // After a fault there is nothing to wait for, and the fault has been reported.
  queue.driver.streamSynchronize(queue.stream);
}

std::byte *Bench::copyAt(size_t index) const {
  return static_cast<std::byte *>(memory.get()) + (index * mirror.bytes());
}

void Bench::reset(size_t index) {
  for (const Mirror::Piece &piece : mirror.pieces()) {
    if (piece.isRead)
      queue.copy(copyAt(index) + piece.offset, piece.original, piece.bytes);
    else
      queue.fill(copyAt(index) + piece.offset, poison, piece.bytes);
  }
}

double Bench::roughTime(const Runnable &code) {
  // On a GPU, the first launch of a function also loads it.
  if (!queue.driver.isSimulated())
    code.run(binding, addresses.back(), &queue);
  queue.record(events[0].get());
  code.run(binding, addresses.front(), &queue);
  queue.record(events[1].get());
  return queue.microsecondsBetween(events[0].get(), events[1].get());
}

Bench::Replay Bench::capture(const Runnable &code, double expected) {
  expected = std::max(expected, 1.0);
  auto copies = static_cast<double>(copyCount);
  double rounds =
      std::max(1.0, std::floor(std::min(64.0, shortestGraphMicroseconds / expected) / copies));
  auto calls =
      static_cast<int>(std::min(rounds * copies, std::ceil(longestGraphMicroseconds / expected)));
  Graph graph(queue, [&](const Queue &capturing) {
    for (int call = 0; call < calls; ++call)
      code.run(binding, addresses[call % copyCount], &capturing);
  });
  return {std::move(graph), calls};
}

double Bench::quickTime(const Replay &replay) {
  for (const std::shared_ptr<CUevent_st> &event : events) {
    replay.graph.replay(queue);
    queue.record(event.get());
  }
  double least = INFINITY;
  for (int i = 0; i < quickSamples; ++i)
    least = std::min(least, queue.microsecondsBetween(events[i].get(), events[i + 1].get()));
  return least / replay.calls;
}

double Bench::timeReplays(const Replay &replay, int count) {
  // The first replay keeps the GPU busy while the host enqueues the rest.
  replay.graph.replay(queue);
  queue.record(events[0].get());
  for (int i = 0; i < count; ++i)
    replay.graph.replay(queue);
  queue.record(events[1].get());
  return queue.microsecondsBetween(events[0].get(), events[1].get()) / (count * replay.calls);
}

static std::vector<double> mediansOf(std::vector<std::vector<double>> samples) {
  std::vector<double> medians;
  for (std::vector<double> &times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[(times.size() - 1) / 2]);
  }
  return medians;
}

std::vector<double> Bench::race(std::span<const Runnable *const> contenders, double expected,
                                double seconds) {
  std::vector<Replay> replays;
  for (const Runnable *code : contenders)
    replays.push_back(capture(*code, expected));
  double graphTime = std::max(expected, 1.0) * replays.front().calls;
  double turns = seconds * 1e6 / static_cast<double>(contenders.size());
  int rounds = std::clamp(static_cast<int>(turns / (2 * graphTime)), 1, raceRounds);
  int count = std::max(
      1, static_cast<int>(std::min(turns / rounds, longestTurnMicroseconds) / graphTime) - 1);

  std::vector<std::vector<double>> samples(replays.size());
  for (int round = 0; round < rounds; ++round)
    for (size_t i = 0; i < replays.size(); ++i)
      samples[i].push_back(timeReplays(replays[i], count));
  return mediansOf(std::move(samples));
}

double Bench::time(const Runnable &code) {
  double rough = roughTime(code);
  if (queue.driver.isSimulated())
    return rough;
  const Runnable *contender = &code;
  return race({&contender, 1}, quickTime(capture(code, rough)), timingSeconds).front();
}

std::vector<double> Bench::timeSteps(const Executable &code) {
  size_t count = code.countSteps();
  double total = time(code);
  if (count < 2)
    return std::vector(count, total);

  std::vector<std::shared_ptr<CUevent_st>> marks(count + 1);
  std::ranges::generate(marks, [&] { return queue.context().createEvent(); });
  bool isReal = !queue.driver.isSimulated();
  std::optional<Replay> replay = isReal ? std::optional(capture(code, total)) : std::nullopt;
  std::vector<std::vector<double>> samples(count);
  for (int round = 0; round < (isReal ? raceRounds : 1); ++round) {
    // These keep the GPU busy until the host has enqueued all the steps.
    double busy = 0;
    while (replay && busy < enqueueMicroseconds * static_cast<double>(count + 2)) {
      replay->graph.replay(queue);
      busy += std::max(total, 1.0) * replay->calls;
    }
    queue.record(marks[0].get());
    for (size_t step = 0; step < count; ++step) {
      code.runSteps(binding, addresses.front(), &queue, {}, step, step + 1);
      queue.record(marks[step + 1].get());
    }
    for (size_t step = 0; step < count; ++step)
      samples[step].push_back(queue.microsecondsBetween(marks[step].get(), marks[step + 1].get()));
  }

  // An event between two steps keeps them from overlapping, which costs each about the same.
  std::vector<double> times = mediansOf(std::move(samples));
  auto sum = [&] { return std::reduce(times.begin(), times.end()); };
  double overhead = std::max(0.0, (sum() - total) / static_cast<double>(count));
  for (double &each : times)
    each = std::max(each - overhead, each / 8);
  double scale = sum() > 0 ? total / sum() : 0;
  for (double &each : times)
    each *= scale;
  return times;
}

const Binding::Addresses &Bench::runSteps(const Executable &code, std::span<std::byte> workspace,
                                          size_t first, size_t end) {
  code.runSteps(binding, addresses.front(), &queue, workspace, first, end);
  queue.synchronize();
  return addresses.front();
}

std::vector<HostTensor> Bench::freshResults(const Runnable &code) {
  reset(0);
  code.run(binding, addresses.front(), &queue);
  std::vector<HostTensor> results;
  for (const Mirror::Piece &piece : mirror.pieces()) {
    if (!piece.isWritten)
      continue;
    const Binding::Slot &slot = binding.slots[piece.parameter];
    HostTensor &result = results.emplace_back(
        HostTensor{piece.parameter, allocate(piece.bytes, {MemoryKind::Host}), *slot.view});
    result.view.data = static_cast<std::byte *>(result.memory.get()) - slot.footprint.begin;
    queue.copy(result.memory.get(), copyAt(0) + piece.offset, piece.bytes);
    queue.synchronize();
  }
  return results;
}
