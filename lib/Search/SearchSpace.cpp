#include "Search/SearchSpace.h"

#include "Search/Options.h"
#include "Search/Variants.h"
#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Maps.h"

#include <deque>

namespace mlir::isaac {
namespace {

using ::isaac::Candidate;

constexpr size_t rankedCount = 64, neighbourCount = 12;
/// Each better schedule of the same variant makes a schedule count as this much slower.
constexpr double sameVariantPenalty = 0.008;
/// The same for one that changes only a launch which takes next to none of the time.
constexpr double minorLaunchPenalty = 0.2;

/// A variant, with what can be chosen for each of its launches.
struct Branch {
  /// The schedule with these choices.
  Candidate assemble(ArrayRef<size_t> numbers) const {
    Candidate candidate{variant.schedule};
    for (auto [launch, options, number] : llvm::enumerate(launches, numbers)) {
      candidate.schedule += (*options)[number].print(launch);
      candidate.predictedMicroseconds += (*options)[number].microseconds;
    }
    return candidate;
  }

  /// Finds the best legal choice for each launch, if each has one.
  bool settle() {
    for (Options *options : llvm::drop_begin(launches, best.size())) {
      std::optional<size_t> number = options->findLegal();
      if (!number)
        return false;
      best.push_back(*number);
    }
    return true;
  }

  /// A lower bound, until it is settled.
  double getEstimate() const {
    double sum = 0;
    for (const Options *options : launches)
      sum += options->getEstimate();
    return sum;
  }

  Options *findUnprepared() const {
    const auto *next = llvm::find_if_not(launches, std::mem_fn(&Options::isPrepared));
    return next == launches.end() ? nullptr : *next;
  }

  /// The part of the time that a launch takes.
  double getShare(size_t launch) const { return launches[launch]->getEstimate() / getEstimate(); }

  Variant variant;
  SmallVector<Options *> launches;
  SmallVector<size_t> best;
  /// Whether it needs so much workspace that it is only a last resort.
  bool isWasteful = false;
};

/// The most bytes of the kernel's workspace, or of its arguments.
double countBytes(ModuleOp module, bool ofWorkspace) {
  IndexAnalysis analysis;
  DenseMap<Value, double> sizes;
  module.walk([&](BufferOp buffer) {
    double bytes = buffer.getType().getElementType().getIntOrFloatBitWidth() / 8.0;
    for (Value extent : buffer.getExtents())
      bytes *= double(getUsualMost(analysis, extent));
    if (isa<WorkspaceOp>(buffer.getMemory().getDefiningOp()) == ofWorkspace)
      sizes[buffer.getMemory()] = std::max(sizes[buffer.getMemory()], bytes);
  });
  return llvm::sum_of(sizes.values(), 0.0);
}

/// A call that is a little faster is no gain if it runs out of memory.
void markWasteful(MutableArrayRef<Branch> branches, ModuleOp specialized) {
  constexpr double harmlessBytes = 1 << 30, timesArguments = 3, timesLeast = 2;
  auto needs = llvm::map_to_vector(branches, [](const Branch &branch) {
    return countBytes(*branch.variant.module, /*ofWorkspace=*/true);
  });
  double arguments = countBytes(specialized, /*ofWorkspace=*/false);
  for (auto [branch, bytes] : llvm::zip(branches, needs))
    branch.isWasteful = bytes > std::max({harmlessBytes, timesArguments * arguments,
                                          timesLeast * *llvm::min_element(needs)});
}

/// Gives the schedules of all branches, best first. Each is a branch's best, or that with one
/// launch's choice changed.
class Ranking {
public:
  explicit Ranking(MutableArrayRef<Branch> branches) {
    for (Branch &branch : branches)
      frontier.push_back({0, &branch});
  }

  bool isExhausted() const { return frontier.empty(); }

  /// Nothing if the next turns out to be illegal, or not to be the next.
  std::optional<Candidate> takeNext() {
    auto [time, branch, launch, number] = takeFirst();
    if (branch->isWasteful && llvm::any_of(taken, [](auto entry) {
          return entry.second > 0 && !entry.first->isWasteful;
        }))
      return std::nullopt;
    double hoped = branch->getEstimate();
    if (!branch->settle())
      return std::nullopt;
    // The passes refused its best choices, so another branch may now be better.
    if (branch->getEstimate() > hoped) {
      frontier.push_back({0, branch});
      return std::nullopt;
    }

    SmallVector<size_t> numbers = branch->best;
    if (launch) {
      offer(*branch, *launch, number + 1);
      if (!branch->launches[*launch]->isLegal(number))
        return std::nullopt;
      numbers[*launch] = number;
    } else {
      for (auto [each, best] : llvm::enumerate(numbers))
        offer(*branch, each, best + 1);
    }
    ++taken[branch];
    return branch->assemble(numbers);
  }

private:
  struct Next {
    /// What it counts as, if a launch is changed.
    double time;
    Branch *branch;
    /// The launch that is changed, and its choice. With none it is the branch's best.
    std::optional<size_t> launch;
    size_t number = 0;
  };

  /// A branch is prepared only when its bound comes first, so a hopeless one never is.
  Next takeFirst() {
    auto getRank = [&](const Next &next) {
      return std::pair(next.branch->isWasteful,
                       next.launch ? next.time * (1 + sameVariantPenalty * taken[next.branch])
                                   : next.branch->getEstimate());
    };
    auto comesFirst = [&](const Next &a, const Next &b) { return getRank(a) < getRank(b); };
    while (true) {
      auto first = llvm::min_element(frontier, comesFirst);
      Options *needed = first->branch->findUnprepared();
      if (Next next = *first; !needed) {
        frontier.erase(first);
        return next;
      }
      std::vector<Next> order = frontier;
      llvm::sort(order, comesFirst);
      for (const Next &later : order)
        for (Options *options : later.branch->launches)
          if (options != needed)
            options->anticipate();
      needed->prepare();
    }
  }

  void offer(Branch &branch, size_t launch, size_t number) {
    const Options &options = *branch.launches[launch];
    if (number >= options.size())
      return;
    // A launch that takes little of the time gets few of the tries.
    double share = std::max(branch.getShare(launch), 0.1);
    double loss = (options[number].microseconds - options.getEstimate()) / share;
    double time =
        (branch.getEstimate() + loss) * (1 + minorLaunchPenalty * (1 - share) * (1 - share) +
                                         0.002 * double(number - 1) / (share * share));
    frontier.push_back({time, &branch, launch, number});
  }

  std::vector<Next> frontier;
  DenseMap<Branch *, int> taken;
};

} // namespace

struct SearchSpace::State {
  Options &getOptions(LaunchOp launch, const Gpu &gpu) {
    Workload workload = Workload::of(launch);
    if (getPrimitive(launch))
      return primitives.emplace_back(std::move(workload), launch, gpu);
    for (Options &known : options)
      if (known.workload == workload)
        return known;
    return options.emplace_back(std::move(workload), launch, gpu);
  }

  std::vector<Branch> branches;
  std::deque<Options> options, primitives;
};

SearchSpace::SearchSpace(ModuleOp specialized) : state(std::make_unique<State>()) {
  FailureOr<Gpu> gpu = ::isaac::getGpu(specialized);
  for (Variant &variant : proposeVariants(specialized)) {
    Branch &branch = state->branches.emplace_back(Branch{std::move(variant)});
    branch.variant.module->walk(
        [&](LaunchOp launch) { branch.launches.push_back(&state->getOptions(launch, *gpu)); });
  }
  markWasteful(state->branches, specialized);
}

SearchSpace::~SearchSpace() = default;

std::vector<Candidate> SearchSpace::ranked(size_t most) {
  std::vector<Candidate> candidates;
  Ranking ranking(state->branches);
  for (size_t tries = 0;
       !ranking.isExhausted() && candidates.size() < std::min(most, rankedCount) &&
       (candidates.empty() || tries < 3 * rankedCount);
       ++tries)
    if (std::optional<Candidate> candidate = ranking.takeNext())
      candidates.push_back(std::move(*candidate));
  return candidates;
}

std::vector<Candidate> SearchSpace::all() {
  std::vector<Candidate> candidates;
  for (Branch &branch : state->branches) {
    if (!branch.settle())
      continue;
    candidates.push_back(branch.assemble(branch.best));
    for (auto [launch, options] : llvm::enumerate(branch.launches)) {
      SmallVector<size_t> numbers = branch.best;
      while (++numbers[launch] < options->size())
        candidates.push_back(branch.assemble(numbers));
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::predictedMicroseconds);
  return candidates;
}

std::vector<Candidate> SearchSpace::neighbours(const std::string &text) {
  std::optional<Schedule> schedule = Schedule::parse(text);
  if (!schedule)
    return {};
  auto branch = llvm::find_if(state->branches, [&](const Branch &known) {
    return known.variant.schedule == schedule->variant;
  });
  if (branch == state->branches.end() || branch->launches.size() != schedule->choices.size() ||
      !branch->settle())
    return {};

  // The nearest of a launch's choices stands for the schedule's own.
  SmallVector<SmallVector<size_t>> nearest;
  SmallVector<size_t> center;
  for (auto [launch, options, own] : llvm::enumerate(branch->launches, schedule->choices)) {
    size_t count = 1 + std::lround(neighbourCount * branch->getShare(launch));
    nearest.push_back(options->findNearest(own, count));
    center.push_back(nearest.back().empty() ? branch->best[launch] : nearest.back().front());
  }
  std::vector<Candidate> candidates{branch->assemble(center)};
  if (candidates.front().schedule == text)
    candidates.clear();
  for (auto [launch, legal] : llvm::enumerate(nearest))
    for (size_t number : legal)
      if (SmallVector<size_t> numbers = center; std::exchange(numbers[launch], number) != number)
        candidates.push_back(branch->assemble(numbers));
  return candidates;
}

} // namespace mlir::isaac
