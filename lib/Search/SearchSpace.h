// The schedules of one kernel, ranked by a cost model.

#ifndef ISAAC_SEARCH_SEARCHSPACE_H
#define ISAAC_SEARCH_SEARCHSPACE_H

#include "Search/Candidate.h"
#include "mlir/IR/BuiltinOps.h"

#include <vector>

namespace mlir::isaac {

/// A schedule is a variant of the program and a choice for each of its launches. Thousands of
/// choices are proposed and priced; the best few go through the passes, which refuse the illegal.
class SearchSpace {
public:
  /// `specialized` holds one kernel, and names its GPU.
  explicit SearchSpace(ModuleOp specialized);
  ~SearchSpace();

  /// Legal, best guess first, and varied enough that a wrong guess doesn't fill the list.
  std::vector<::isaac::Candidate> ranked(size_t most);
  /// Every variant, with every choice for each launch while the others keep their best. Nothing is
  /// tried out, so the passes may refuse some.
  std::vector<::isaac::Candidate> all();
  /// The legal schedules that differ least from `schedule`, which may be another problem's.
  std::vector<::isaac::Candidate> neighbours(const std::string &schedule);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_SEARCHSPACE_H
