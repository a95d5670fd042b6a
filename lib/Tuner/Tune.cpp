#include "Tuner/Tune.h"

#include "Support/Parallel.h"
#include "Tuner/Migration.h"
#include "Tuner/RegionCalls.h"
#include "Tuner/Stopwatch.h"

#include <cstdio>

using namespace isaac;
using namespace isaac::driver;

/// With no budget given, a region that takes less of a call's time than this gets a short search.
constexpr double minorShare = 0.01, minorSeconds = 0.5;

void isaac::warnOfFailedSearch(const std::string &subject, const Error &error) {
  const auto *failure = dynamic_cast<const DriverError *>(&error);
  if (failure && isSticky(failure->status()))
    throw;
  std::fprintf(stderr, "isaac: %s stays untuned: %s\n", subject.c_str(), error.what());
}

namespace {

/// A program, or one of its regions, and what is known of it before a search.
class Subject {
public:
  Subject(Builder &builder, const Problem &problem, const Target &target,
          const TuneOptions &options)
      : builder(builder), problem(problem), target(target) {
    if (options.force || options.exhaustive)
      return;
    std::optional<TuningRecord> stored = builder.store.findResult(problem, target);
    if (!stored) {
      seed = builder.store.findNearbySchedule(problem, target);
      return;
    }
    Binary binary = builder.tuned(problem, target, stored->schedule);
    if (binary.schedule == stored->schedule || binary.schedule == respell(stored->schedule))
      known = {{problem.str(), binary.schedule, stored->microseconds}, std::move(binary)};
  }

  /// The part of a search that needs no GPU, and only one core.
  void prepare() {
    if (known || schedules)
      return;
    schedules.emplace(builder.program, problem, target.gpu);
    schedules->ranked();
  }

  SweepOutcome search(const Binding &binding, const Queue &queue, const TuneOptions &options,
                      std::shared_ptr<const Binary> built, double share = 1) {
    if (known)
      return std::move(*known);
    Stopwatch started;
    if (!schedules)
      schedules.emplace(builder.program, problem, target.gpu);
    SweepOutcome outcome = sweep({builder.program, problem, target, *schedules, binding, queue,
                                  options, seed, std::move(built), started, share});
    schedules.reset();
    save(outcome);
    return outcome;
  }

  void save(const SweepOutcome &outcome) {
    builder.store.putBinary(outcome.winner, target, outcome.result.schedule);
    builder.store.putResult(target, outcome.result);
  }

  /// A stored result whose schedule the passes take.
  std::optional<SweepOutcome> known;

private:
  Builder &builder;
  const Problem &problem;
  const Target &target;
  std::optional<std::string> seed;
  std::optional<Schedules> schedules;
};

} // namespace

static SweepOutcome tuneRegions(Builder &whole, const Partition &partition, const Problem &problem,
                                const Target &target, const Binding &binding, const Queue &queue,
                                const TuneOptions &options) {
  Stopwatch stopwatch;
  Binary start = whole.untuned(problem, target);
  std::vector<std::string> schedules =
      partition.split(start.schedule).value_or(std::vector<std::string>());
  size_t count = schedules.size();
  std::vector<std::optional<Builder>> builders(count);
  std::vector<std::optional<Subject>> subjects(count);
  std::vector<Binary> parts(count);
  forEachInParallel(count, [&](size_t number) {
    const Region &region = partition.regions()[number];
    Builder &builder = builders[number].emplace(region.program, whole.store.directory);
    subjects[number].emplace(builder, region.problem, target, options).prepare();
    parts[number] = builder.pinned(region.problem, target, schedules[number]);
  });

  TuneResult result = {problem.str()};
  double weightLeft = 2;
  visitRegions(partition, start, binding, queue, [&](const RegionVisit &visit) {
    // Half of a budget goes by the regions' times, and half equally.
    double weight = visit.share + (1 / static_cast<double>(count));
    TuneOptions own = options;
    if (options.budgetSeconds)
      own.budgetSeconds = std::max(*options.budgetSeconds - stopwatch.seconds(), 0.0) * weight /
                          std::max(weightLeft, weight);
    else if (visit.share < minorShare && !options.exhaustive)
      own.budgetSeconds = minorSeconds;
    weightLeft -= weight;
    Binary &part = parts[visit.region];
    try {
      SweepOutcome outcome = subjects[visit.region]->search(
          visit.binding, queue, own, std::make_shared<const Binary>(part), visit.share);
      part = std::move(outcome.winner);
      std::ranges::move(outcome.result.trials, std::back_inserter(result.trials));
    } catch (const Error &error) {
      warnOfFailedSearch("region " + std::to_string(visit.region) + " of " + binding.signature.name,
                         error);
    }
  });

  Binary winner = linkRegions(partition, problem, parts);
  result.schedule = winner.schedule;
  Executable code(binding.signature, winner, queue);
  result.microseconds = Bench(binding, queue, Bench::Copies::Cold).time(code);
  return {std::move(result), std::move(winner)};
}

SweepOutcome isaac::tune(Builder &builder, const Problem &problem, const Target &target,
                         const Binding &binding, const Queue &queue, const TuneOptions &options,
                         std::shared_ptr<const Binary> current) {
  if (!(options.budgetSeconds.value_or(0) >= 0))
    throw ArgumentError("a tuning budget must be 0 seconds or more");
  Subject subject(builder, problem, target, options);
  if (subject.known)
    return std::move(*subject.known);
  Partition partition(builder.program, problem);
  if (!partition.isCut())
    return subject.search(binding, queue, options, std::move(current));
  SweepOutcome outcome = tuneRegions(builder, partition, problem, target, binding, queue, options);
  subject.save(outcome);
  return outcome;
}
