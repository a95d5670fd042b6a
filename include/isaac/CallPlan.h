#ifndef ISAAC_CALLPLAN_H
#define ISAAC_CALLPLAN_H

#include "isaac/Export.h"

#include <optional>
#include <string>
#include <vector>

namespace isaac {

/// One launch of a call, in the source's terms. A run-time extent counts as a typical value of its
/// range.
struct LaunchReport {
  struct Store {
    /// Of the statement.
    std::string name;
    double bytes = 0;
    /// Completes "It goes through workspace because". Empty for a parameter.
    std::string reason;
    /// The number of the parameter, if it is one.
    std::optional<unsigned> parameter;
  };

  /// The names of those that it computes, in whole or in part.
  std::vector<std::string> statements;
  double operations = 0;
  /// Read and written, each once.
  double bytes = 0;
  /// Predicted.
  double microseconds = 0;
  /// The type of the tensor cores' operands, as the language spells it, or "tf32". Else empty.
  std::string tensorCores;
  /// For a product on the ordinary cores. Completes "It isn't on the tensor cores because".
  std::string whyNoTensorCores;
  std::vector<Store> stores;
  /// What the passes chose.
  std::vector<std::string> remarks;
};

/// What a call would do on a GPU.
struct CallPlan {
  std::string schedule;
  /// In the order in which they run.
  std::vector<LaunchReport> launches;
  /// Predicted.
  double microseconds = 0;
  size_t workspaceBytes = 0;
};

/// The plan with its reasons, for people to read.
ISAAC_API std::string explain(const CallPlan &plan);

} // namespace isaac

#endif // ISAAC_CALLPLAN_H
