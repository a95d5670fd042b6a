// Which extents and strides are left to run time, and over what ranges one piece of code serves.
#ifndef ISAAC_JIT_RUNTIMEEXTENTS_H
#define ISAAC_JIT_RUNTIMEEXTENTS_H

#include "Execution/Binder.h"
#include "Execution/Problem.h"

#include <mutex>

namespace isaac {

/// Throws ArgumentError for ranges that are empty or name no extent.
void checkRanges(const Binder &binder, std::span<const ExtentRange> ranges);

/// Widens the call's exact problem: each of these extents gets a range around its value, and so
/// does each stride that grows with one of them or is among `strides`. Throws ArgumentError for a
/// value outside its range.
Problem generalize(const Binder &binder, const Binding &binding,
                   std::span<const ExtentRange> ranges,
                   std::span<const Problem::StrideSymbol> strides = {});

struct RuntimeValues {
  std::vector<ExtentRange> extents;
  std::vector<Problem::StrideSymbol> strides;

  bool empty() const { return extents.empty() && strides.empty(); }
};

/// Watches a kernel's problems for extents and strides that keep changing.
class ExtentHistory {
public:
  explicit ExtentHistory(const Signature &signature) : signature(signature) {}

  /// What to leave to run time in this problem. That is nothing for a problem that was
  /// specialised before, so that a shape keeps its code.
  RuntimeValues observe(const Problem &problem);

private:
  struct Seen {
    Problem problem;
    /// Each symbol, and then each tensor's strides.
    std::vector<int64_t> values;
    bool wasSpecialized;
  };

  void noteChanges(const Seen &latest);

  const Signature &signature;
  std::mutex mutex;
  std::vector<Seen> seen;
  /// One for each of a problem's values.
  std::vector<bool> changing;
};

} // namespace isaac

#endif // ISAAC_JIT_RUNTIMEEXTENTS_H
