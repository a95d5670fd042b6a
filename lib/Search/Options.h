// The best choices for a launch, in the order in which to try them.

#ifndef ISAAC_SEARCH_OPTIONS_H
#define ISAAC_SEARCH_OPTIONS_H

#include "Search/Trial.h"
#include "Search/Workload.h"

#include <future>

namespace mlir::isaac {

/// Serves all the launches that have one workload. Choices go by their number in the order.
class Options {
public:
  Options(Workload workload, LaunchOp example, const Gpu &gpu);

  /// Proposes and prices the choices, which takes milliseconds. There are none before.
  void prepare();
  /// Starts that work on an idle core, if there is one. Nothing shows of it until `prepare`.
  void anticipate();
  bool isPrepared() const { return prepared; }

  /// The time of the best choice. It is a lower bound until `findLegal` has been called.
  double getEstimate() const { return estimate; }
  const Choice &operator[](size_t number) const { return choices[number]; }
  /// Without the last resort, which only `findLegal` gives.
  size_t size() const { return proposedCount; }

  /// A degraded choice is legal only where `findLegal` found no other.
  bool isLegal(size_t number);
  /// The first legal choice.
  std::optional<size_t> findLegal();
  /// Up to `count` legal choices that differ least from `center`, which may be any choice at all.
  SmallVector<size_t> findNearest(const Choice &center, size_t count);

  const Workload workload;

private:
  void findChoices();

  LaunchOp example;
  Gpu gpu;
  bool prepared = false;
  double estimate;
  std::vector<Choice> choices;
  size_t proposedCount = 0;
  std::vector<std::optional<Verdict>> verdicts;
  Verdict required = Verdict::AsPlanned;
  /// Last, so that the work ends before what it uses is destroyed.
  std::future<void> anticipated;
};

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_OPTIONS_H
