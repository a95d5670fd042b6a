#ifndef ISAAC_TUNER_BENCH_H
#define ISAAC_TUNER_BENCH_H

#include "Driver/Graph.h"
#include "Execution/Executable.h"
#include "Execution/Mirror.h"

namespace isaac {

/// A tensor that was copied to the host.
struct HostTensor {
  unsigned parameter;
  std::shared_ptr<void> memory;
  TensorView view;
};

/// Runs and times code on scratch copies of one call's tensors, on a stream of its own. It must
/// stay on the thread that made it.
class Bench {
public:
  enum class Copies : uint8_t {
    One,
    Cold, ///< So many that each has left the L2 cache when its turn comes again.
  };

  /// Waits for the caller's stream, which may still be writing the inputs.
  Bench(const Binding &binding, const driver::Queue &caller, Copies copies);
  Bench(const Bench &) = delete;
  Bench &operator=(const Bench &) = delete;
  ~Bench();

  /// Microseconds for one call on its own, launch latency included.
  double roughTime(const Runnable &code);

  /// Back-to-back calls in a graph, taking the copies in turn.
  struct Replay {
    driver::Graph graph;
    int calls;
  };
  /// `expected` is about how long a call takes.
  Replay capture(const Runnable &code, double expected);

  /// Microseconds a call: the least of a few replays, since a busy host can only add time.
  double quickTime(const Replay &replay);

  /// Microseconds a call for each contender: the median over rounds in which they take turns, so
  /// that all see the same clocks and temperature.
  std::vector<double> race(std::span<const Runnable *const> contenders, double expected,
                           double seconds);

  /// Microseconds a call, back to back.
  double time(const Runnable &code);
  /// That time, shared out among the steps.
  std::vector<double> timeSteps(const Executable &code);

  /// Runs some steps of a call on the first copy, and waits. Gives the addresses of that copy.
  const Binding::Addresses &runSteps(const Executable &code, std::span<std::byte> workspace,
                                     size_t first, size_t end);

  /// One call's results, from the original inputs and over poisoned outputs.
  std::vector<HostTensor> freshResults(const Runnable &code);

  static constexpr uint8_t poison = 0xff;

private:
  std::byte *copyAt(size_t index) const;
  void reset(size_t index);
  double timeReplays(const Replay &replay, int count);

  const Binding &binding;
  driver::RelaxedCapture relaxed;
  std::shared_ptr<CUstream_st> stream;
  driver::Queue queue;
  size_t copyCount;
  Mirror mirror;
  std::shared_ptr<void> memory;
  std::vector<Binding::Addresses> addresses;
  std::vector<std::shared_ptr<CUevent_st>> events;
};

} // namespace isaac

#endif // ISAAC_TUNER_BENCH_H
