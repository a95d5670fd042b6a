#ifndef ISAAC_TUNING_H
#define ISAAC_TUNING_H

#include "isaac/Device.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace isaac {

/// One schedule that the tuner tried.
struct Trial {
  enum class Status : uint8_t {
    Timed,
    Dropped, ///< So slow that it was timed only roughly.
    Refused, ///< The compiler or the driver wouldn't take it.
    Wrong,   ///< Its results failed the check.
  };

  std::string schedule;
  Status status = Status::Timed;
  /// The cost model's figure, or 0 where it gave none.
  double predictedMicroseconds = 0;
  double microseconds = 0;
  double compileSeconds = 0;
  /// The most that any of its launches needs, for each thread.
  int registers = 0;
  int spilledBytes = 0;
  /// Why it was refused or wrong.
  std::string message;
};

ISAAC_API std::string_view nameOf(Trial::Status status);

struct TuneOptions {
  StreamHandle stream = nullptr;
  /// The search stops starting new work when this is nearly spent.
  /// Without it a search takes 1.25 s, or up to 4 s for a kernel that is slow to compile.
  std::optional<double> budgetSeconds = {};
  /// Sweeps the whole search space, with no time limit unless a budget is given.
  bool exhaustive = false;
  /// Searches again even where this very problem has a stored result.
  bool force = false;
  /// Called on the tuning thread after each trial. What it throws stops the search.
  std::function<void(const Trial &)> onTrial = {};
};

struct TuneResult {
  std::string problem;
  std::string schedule;
  double microseconds = 0;
  /// Empty where a stored result was used.
  std::vector<Trial> trials;
};

/// While one exists, each problem with no stored result is tuned at its first call, on any thread.
/// `ISAAC_TUNE=1` does the same for a whole process. A call that is being captured into a graph
/// takes the best guess.
class ISAAC_API TuningScope {
public:
  [[nodiscard]] TuningScope();
  TuningScope(const TuningScope &) = delete;
  TuningScope &operator=(const TuningScope &) = delete;
  ~TuningScope();

  static bool isActive();
};

/// The trials as CSV, with a header line if asked.
ISAAC_API std::string toCsv(std::string_view kernel, const TuneResult &result, bool header = true);

} // namespace isaac

#endif // ISAAC_TUNING_H
