#include "Tuner/Sweep.h"

#include "Tuner/Climber.h"
#include "Tuner/Reference.h"
#include "Tuner/Stopwatch.h"
#include "Tuner/TrialLog.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Threading.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <future>
#include <list>
#include <thread>

using namespace isaac;
using namespace isaac::driver;

/// A candidate whose single launch is this much slower than the best's is timed no further.
constexpr double dropFactor = 2.5;
/// With no budget given, a search goes on past the usual time until it has tried this many.
constexpr size_t leastTrials = 56;
constexpr double usualSeconds = 1.25, longestSeconds = 4;
constexpr double launchJitterMicroseconds = 15;
constexpr size_t maxFinalists = 5;
constexpr double finalistFactor = 1.08;
constexpr double raceShare = 0.1;
constexpr double maxRaceSeconds = 0.5;
constexpr size_t referenceSamples = 512;
constexpr double maxReferenceSeconds = 2;
/// The `cpu` device is stopped when the longest search would have ended, but the check of the
/// winner always has this long.
constexpr double leastCheckSeconds = 0.4;
/// The check is there to catch broken code, and shouldn't trip on ill-conditioned inputs.
constexpr double checkSlack = 8;
/// Only so many of the fastest keep their code, to take the place of a winner that is wrong.
constexpr size_t maxLeaders = 8;

namespace {

struct Entry {
  Trial trial;
  std::optional<Binary> binary;
  std::unique_ptr<Executable> code;
};

/// Builds each candidate on a thread of its own, and hands them back as they finish.
class Builders {
public:
  explicit Builders(const SweepTask &task) : task(task) {}
  Builders(const Builders &) = delete;
  /// The assembler can take seconds over a candidate that nothing waits for any more.
  ~Builders() { stop.request_stop(); }

  /// One core is left to the thread that times.
  bool hasRoom() {
    std::lock_guard lock(mutex);
    return outstanding - finished.size() < cores && outstanding < 2 * cores;
  }
  bool isEmpty() const { return outstanding == 0; }

  void start(const Candidate &candidate) {
    std::erase_if(threads, [](const std::future<void> &thread) {
      return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    threads.push_back(std::async(std::launch::async, [this, candidate] {
      Entry entry = build(candidate);
      std::lock_guard lock(mutex);
      finished.push_back(std::move(entry));
      ready.notify_one();
    }));
    ++outstanding;
  }

  std::optional<Entry> wait(double seconds) {
    std::unique_lock lock(mutex);
    if (!ready.wait_for(lock, std::chrono::duration<double>(std::clamp(seconds, 0.0, 1.0)),
                        [&] { return !finished.empty(); }))
      return std::nullopt;
    Entry entry = std::move(finished.front());
    finished.pop_front();
    --outstanding;
    return entry;
  }

private:
  Entry build(const Candidate &candidate) const {
    Entry entry = {.trial = {.schedule = candidate.schedule,
                             .predictedMicroseconds = candidate.predictedMicroseconds}};
    Stopwatch stopwatch;
    try {
      bool isBuilt = task.built && task.built->schedule == candidate.schedule;
      entry.binary = isBuilt ? *task.built
                             : buildBinary(task.program, task.problem, task.target,
                                           candidate.schedule, stop.get_token());
      entry.trial.registers = entry.binary->registers;
      entry.trial.spilledBytes = entry.binary->spilledBytes;
      entry.trial.message = entry.binary->notes;
    } catch (const std::exception &error) {
      entry.trial.status = Trial::Status::Refused;
      entry.trial.message = error.what();
    }
    entry.trial.compileSeconds = stopwatch.seconds();
    return entry;
  }

  const SweepTask &task;
  const size_t cores = std::max(2U, llvm::hardware_concurrency().compute_thread_count()) - 1;
  size_t outstanding = 0;
  std::mutex mutex;
  std::condition_variable ready;
  std::deque<Entry> finished;
  std::stop_source stop;
  /// Last, so that they are joined before what they use is destroyed.
  std::list<std::future<void>> threads;
};

/// Requests a stop after some time, unless it is destroyed before.
std::jthread setAlarm(std::stop_source stop, double seconds) {
  return std::jthread([stop = std::move(stop), seconds](const std::stop_token &cancel) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, cancel, std::chrono::duration<double>(seconds),
                                           [] { return false; });
    if (!cancel.stop_requested())
      stop.request_stop();
  });
}

class Sweep {
public:
  explicit Sweep(const SweepTask &task)
      : task(task), budget(task.options.budgetSeconds.value_or(
                        task.options.exhaustive ? INFINITY : usualSeconds)),
        raceSeconds(std::min(raceShare * budget, maxRaceSeconds)), schedules(task.schedules),
        ranked(schedules.ranked()),
        climber(candidates(),
                [this](const std::string &schedule) { return neighboursOf(schedule); }),
        builders(task) {
    if (task.seed)
      climber.seed(*task.seed);
  }

  Sweep(const Sweep &) = delete;
  ~Sweep() { stopReference.request_stop(); }

  SweepOutcome run() {
    startBuilds();
    bench.emplace(task.binding, task.queue, Bench::Copies::Cold);
    reference = std::async(std::launch::async, [this] {
      return std::make_unique<Reference>(
          task.program, task.binding, task.queue.context(), referenceSamples,
          std::min(budget / 3, maxReferenceSeconds), stopReference.get_token());
    });
    llvm::scope_exit log([&] { appendToTuneLog(task.program.signature.name, summary()); });

    explore();
    Entry &winner = chooseWinner();
    TuneResult result = summary();
    result.schedule = winner.trial.schedule;
    result.microseconds = winner.trial.microseconds;
    return {std::move(result), std::move(*winner.binary)};
  }

private:
  std::vector<Candidate> candidates() const {
    std::vector<Candidate> found = ranked;
    if (task.options.exhaustive)
      std::ranges::move(schedules.all(), std::back_inserter(found));
    return found;
  }

  std::vector<Candidate> neighboursOf(const std::string &schedule) const {
    try {
      return schedules.neighbours(schedule);
    } catch (const CompileError &) {
      return {}; // A seed from another problem need not be legal for this one.
    }
  }

  bool hasResult() const { return std::isfinite(bestTime); }
  /// For the search. Checking and storing the winner take about as long again as the race.
  double secondsLeft() const {
    bool needsMore = !task.options.budgetSeconds && entries.size() < leastTrials &&
                     !task.queue.driver.isSimulated();
    return std::max(budget, needsMore ? stretchedSeconds : 0) - (2 * raceSeconds) -
           stopwatch.seconds();
  }

  void startBuilds() {
    // The search goes on past the budget only for want of any schedule that runs.
    auto hasTime = [&] {
      return secondsLeft() > typicalCompileSeconds || (!hasResult() && builders.isEmpty());
    };
    while (builders.hasRoom() && hasTime()) {
      std::optional<Candidate> candidate = climber.next();
      if (!candidate)
        break;
      builders.start(*candidate);
    }
  }

  void explore() {
    while (!builders.isEmpty() && (secondsLeft() > 0 || !hasResult())) {
      std::optional<Entry> built = builders.wait(hasResult() ? secondsLeft() : INFINITY);
      if (!built)
        continue;
      Entry &entry = entries.emplace_back(std::move(*built));
      typicalCompileSeconds += (entry.trial.compileSeconds - typicalCompileSeconds) /
                               static_cast<double>(entries.size());
      if (entry.binary)
        attempt(entry, [&] { measure(entry); });
      bool ran = entry.trial.status != Trial::Status::Refused;
      climber.report(entry.trial.schedule, ran ? entry.trial.microseconds : INFINITY);
      startBuilds();
      if (task.options.onTrial)
        task.options.onTrial(entry.trial);
    }
  }

  /// Runs `action` on a candidate, which is refused if that fails and the GPU is still usable.
  void attempt(Entry &entry, const std::function<void()> &action) const {
    try {
      action();
    } catch (const Error &error) {
      entry.trial.status = Trial::Status::Refused;
      entry.trial.message = error.what();
      const auto *failure = dynamic_cast<const DriverError *>(&error);
      if (failure && isSticky(failure->status()))
        throw DriverError(task.program.signature.name +
                              ": tuning stopped, and stored nothing, at the schedule '" +
                              entry.trial.schedule + "': " + error.what(),
                          failure->status());
    }
  }

  const Executable &load(Entry &entry) const {
    if (!entry.code)
      entry.code = std::make_unique<Executable>(task.program.signature, *entry.binary, task.queue);
    return *entry.code;
  }

  void measure(Entry &entry) {
    const Executable &code = load(entry);
    double rough = bench->roughTime(code);
    auto isSlow = [&] { return rough > (dropFactor * bestTime) + launchJitterMicroseconds; };
    // A short launch that looks slow may only have waited for a busy host.
    for (int retries = 2; retries > 0 && isSlow() && rough < 3000; --retries)
      rough = std::min(rough, bench->roughTime(code));

    entry.trial.microseconds = rough;
    if (isSlow())
      entry.trial.status = Trial::Status::Dropped;
    else if (!task.queue.driver.isSimulated())
      entry.trial.microseconds =
          bench->quickTime(bench->capture(code, std::min(rough, 1.5 * bestTime)));
    if (!bestGuess || entry.trial.schedule == ranked.front().schedule)
      bestGuess = Entry{entry.trial, entry.binary};
    bestTime = std::min(bestTime, entry.trial.microseconds);
    if (entry.trial.microseconds > finalistFactor * bestTime)
      entry.code.reset();
    addToLeaders(entry);
  }

  void addToLeaders(Entry &entry) {
    leaders.push_back(&entry);
    sortByTime(leaders);
    if (leaders.size() <= maxLeaders)
      return;
    leaders.back()->code.reset();
    leaders.back()->binary.reset();
    leaders.pop_back();
  }

  static void sortByTime(std::span<Entry *> some) {
    std::ranges::sort(some, {}, [](const Entry *entry) { return entry->trial.microseconds; });
  }

  /// Reorders the first of the leaders by a longer measurement.
  void race() {
    std::vector<const Runnable *> finalists;
    for (Entry *entry : leaders)
      if (finalists.size() < maxFinalists && entry->trial.microseconds <= finalistFactor * bestTime)
        finalists.push_back(&load(*entry));
    if (finalists.empty() || task.queue.driver.isSimulated())
      return;
    std::vector<double> times = bench->race(finalists, bestTime, raceSeconds);
    for (size_t i = 0; i < times.size(); ++i)
      leaders[i]->trial.microseconds = times[i];
    sortByTime(std::span(leaders).first(times.size()));
  }

  CheckResult check(Entry &entry) {
    std::vector<HostTensor> results = bench->freshResults(load(entry));
    try {
      return reference.get()->compare(results, checkSlack);
    } catch (const HostKernel::Stopped &) {
      // The winner must then at least agree with what an untuned call would give.
      if (entry.trial.schedule == bestGuess->trial.schedule)
        return {};
      return Reference(task.binding, bench->freshResults(load(*bestGuess)), referenceSamples)
          .compare(results, checkSlack);
    }
  }

  Entry &chooseWinner() {
    const std::string &name = task.program.signature.name;
    if (leaders.empty())
      throw Error(name +
                  ": no schedule could run. The first gave: " + entries.front().trial.message);
    race();

    std::jthread alarm;
    // The simulator is slower than any reference.
    if (std::isfinite(budget) && !task.queue.driver.isSimulated())
      alarm =
          setAlarm(stopReference, std::max(std::max(budget, stretchedSeconds) - stopwatch.seconds(),
                                           leastCheckSeconds));
    for (Entry *entry : leaders) {
      CheckResult verdict = {.passed = false};
      attempt(*entry, [&] { verdict = check(*entry); });
      if (verdict.passed)
        return *entry;
      if (entry->trial.status != Trial::Status::Refused) {
        entry->trial.status = Trial::Status::Wrong;
        entry->trial.message = verdict.message;
      }
    }
    throw Error(name +
                ": tuning stored nothing, because the fastest schedules all disagree with the cpu "
                "device on these inputs. With '" +
                leaders.front()->trial.schedule + "', " + leaders.front()->trial.message);
  }

  TuneResult summary() const {
    TuneResult result = {.problem = task.problem.str()};
    for (const Entry &entry : entries)
      result.trials.push_back(entry.trial);
    return result;
  }

  const SweepTask &task;
  const Stopwatch stopwatch = task.started;
  const double budget;
  const double raceSeconds;
  const double stretchedSeconds = std::lerp(usualSeconds, longestSeconds, task.share);
  double typicalCompileSeconds = 0;
  double bestTime = INFINITY;
  const Schedules &schedules;
  const std::vector<Candidate> ranked;
  Climber climber;
  Builders builders;
  std::deque<Entry> entries;
  /// Fastest first.
  std::vector<Entry *> leaders;
  std::optional<Bench> bench;
  /// The model's choice, or the first that ran while that hasn't.
  std::optional<Entry> bestGuess;
  std::stop_source stopReference;
  std::shared_future<std::unique_ptr<Reference>> reference;
};

} // namespace

SweepOutcome isaac::sweep(const SweepTask &task) {
  SweepOutcome outcome = Sweep(task).run();
  task.queue.context().releaseUnused();
  return outcome;
}
