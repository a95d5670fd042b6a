#include "Search/Options.h"

#include "Search/Cost.h"
#include "Search/Tilings.h"
#include "Search/Trial.h"
#include "Support/Parallel.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Indexed/Primitives.h"
#include "dialect/Layouts.h"

namespace mlir::isaac {
namespace {

/// Of a launch's choices, how many are kept, and how many the passes may refuse.
constexpr size_t keptCount = 512, maxRefusals = 48;
/// Once there are enough choices, one that the hardware model finds this much slower than the best
/// is forgotten at once.
constexpr size_t enoughCount = 64;
constexpr double hopelessFactor = 2;
/// Each better choice with the same tile makes a choice count as this much slower. A product's tile
/// says more of its time.
constexpr double samePenalty = 0.03, sameProductPenalty = 0.08;

/// A choice, and the time that it counts as.
using Ranked = std::pair<double, Choice *>;

/// Those that may be good by the hardware model, with its times.
std::vector<Choice> propose(const Workload &workload, const Gpu &gpu) {
  std::vector<Choice> choices;
  double best = INFINITY, bestDirect = INFINITY;
  auto proposeTilings = workload.isChained()        ? proposeChainTilings
                        : usesTensorCores(workload) ? proposeProductTilings
                                                    : proposeStreamTilings;
  proposeTilings(workload, gpu, [&](const Choice &choice) {
    std::optional<double> time = modelLaunch(workload, gpu, choice);
    bool isBestDirect = time && choice.reads == Staging::None && *time < bestDirect;
    bestDirect = isBestDirect ? *time : bestDirect;
    if (time && (*time < hopelessFactor * best || choices.size() < enoughCount || isBestDirect)) {
      best = std::min(best, *time);
      choices.emplace_back(choice).microseconds = *time;
    }
  });
  return choices;
}

/// Keeps the best, with each counting as slower the more better ones share its tile or its kind of
/// tile: where the model is wrong, it is wrong about all of those.
void keepVaried(std::vector<Ranked> &order) {
  llvm::sort(order);
  DenseMap<llvm::hash_code, int> seen;
  for (auto &[time, choice] : order) {
    int64_t threads = countElements(choice->threads);
    llvm::hash_code kind = llvm::hash_combine(
        threads, llvm::Log2_64(countElements(choice->sizes) / threads), choice->rowWarps,
        choice->teams, choice->lhsInRegisters, choice->swap, choice->spans, choice->reads,
        choice->realign, !choice->rowWarps && choice->split > 4);
    time *= 1 + samePenalty * std::sqrt(seen[kind]++) +
            (choice->rowWarps ? sameProductPenalty : samePenalty) *
                seen[llvm::hash_combine_range(choice->sizes)]++;
  }
  llvm::sort(order);
  order.resize(std::min(order.size(), keptCount));
}

} // namespace

Options::Options(Workload launchWorkload, LaunchOp example, const Gpu &gpu)
    : workload(std::move(launchWorkload)), example(example), gpu(gpu),
      estimate(boundLaunch(workload, gpu)) {
  // It has no options, and the passes that take them leave it alone.
  if (getPrimitive(example)) {
    estimate = choices.emplace_back().microseconds = predictPrimitive(example, gpu).microseconds;
    prepared = true, proposedCount = 1, verdicts = {Verdict::AsPlanned};
  }
}

void Options::anticipate() {
  if (!prepared && !anticipated.valid())
    anticipated = ::isaac::startOnIdleCore([this] { findChoices(); });
}

void Options::prepare() {
  if (std::exchange(prepared, true))
    return;
  anticipated.valid() ? anticipated.get() : findChoices();
  estimate = choices.empty() ? INFINITY : choices.front().microseconds;
}

void Options::findChoices() {
  std::vector<Choice> proposed = propose(workload, gpu), prefetching;
  std::vector<Ranked> order;
  order.reserve(proposed.size());
  for (Choice &choice : proposed)
    order.emplace_back(choice.microseconds, &choice);
  keepVaried(order);
  // Any choice may also prefetch, and then look ahead too.
  prefetching.reserve(2 * order.size());
  for (auto [time, choice] : order) {
    const Workload &own = workload.getUnder(*choice);
    Choice next = *choice;
    next.prefetch = choosePrefetch(own, gpu, next);
    if (!next.prefetch)
      continue;
    prefetching.push_back(next);
    next.lookahead = chooseLookahead(own, gpu, next);
    if (next.lookahead)
      prefetching.push_back(std::move(next));
  }
  for (Choice &choice : prefetching) {
    choice.microseconds = modelLaunch(workload, gpu, choice).value_or(INFINITY);
    order.emplace_back(0, &choice);
  }
  for (auto &[time, choice] : order)
    time = choice->microseconds;
  keepVaried(order);

  // The passes may refuse every pipeline.
  auto direct = std::ranges::min_element(proposed, {}, [](const Choice &choice) {
    return choice.reads == Staging::None ? choice.microseconds : INFINITY;
  });
  if (direct != proposed.end() && direct->reads == Staging::None &&
      !llvm::is_contained(llvm::make_second_range(order), &*direct))
    order.emplace_back(direct->microseconds, &*direct);

  choices.reserve(order.size() + 1);
  for (auto [time, choice] : order)
    choices.push_back(std::move(*choice));
  proposedCount = choices.size();
  // One element at a time is always legal.
  if (!usesTensorCores(workload))
    choices.emplace_back().microseconds = proposedCount ? 1e3 * choices.front().microseconds : 1e6;
  verdicts.resize(choices.size());
}

bool Options::isLegal(size_t number) {
  std::optional<Verdict> &verdict = verdicts[number];
  if (!verdict) {
    Choice &choice = choices[number];
    int64_t stages = choice.stages;
    verdict = tryOut(example, gpu, choice);
    // With the stages that fit, it is slower, and may have become another of the choices.
    if (choice.stages != stages) {
      choice.microseconds = modelLaunch(workload, gpu, choice).value_or(choice.microseconds);
      if (llvm::any_of(choices, [&](const Choice &other) {
            return &other != &choice && countDifferences(other, choice) == 0;
          }))
        verdict = Verdict::Refused;
    }
  }
  return *verdict >= required;
}

std::optional<size_t> Options::findLegal() {
  prepare();
  for (Verdict least : {Verdict::AsPlanned, Verdict::Degraded}) {
    required = least;
    // A pipeline may be refused in all its tilings, and the ordinary cores do well without one.
    std::array<size_t, 2> tries{};
    std::optional<size_t> best;
    for (auto [number, choice] : llvm::enumerate(choices)) {
      // The first legal one may have lost a stage, and so its lead.
      if (best && estimate <= choice.microseconds)
        break;
      bool isLast = number + 1 == choices.size();
      size_t &tried = tries[choice.isPipelined() && !usesTensorCores(workload)];
      if ((tried++ < maxRefusals || isLast) && isLegal(number) &&
          (!best || choice.microseconds < estimate))
        best = number, estimate = choice.microseconds;
    }
    if (best)
      return best;
  }
  return std::nullopt;
}

SmallVector<size_t> Options::findNearest(const Choice &center, size_t count) {
  // A choice that promises to be half as slow again is as far away as one more difference.
  SmallVector<std::pair<double, size_t>> order;
  for (size_t number = 0; number < size(); ++number) {
    auto differences = double(countDifferences(choices[number], center));
    order.emplace_back(
        differences > 0 ? differences + 2 * choices[number].microseconds / getEstimate() : 0,
        number);
  }
  llvm::sort(order);
  SmallVector<size_t> nearest;
  for (auto [distance, number] : ArrayRef(order).take_front(maxRefusals))
    if (nearest.size() < count && isLegal(number))
      nearest.push_back(number);
  return nearest;
}

} // namespace mlir::isaac
