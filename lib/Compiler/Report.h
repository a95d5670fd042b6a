// What a call would do, launch by launch, in the source's terms.
#ifndef ISAAC_COMPILER_REPORT_H
#define ISAAC_COMPILER_REPORT_H

#include "Compiler/Compiler.h"

namespace isaac {

/// A run-time extent counts as a typical value of its range.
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

struct Report {
  std::string schedule;
  /// One for each step of the plan.
  std::vector<LaunchReport> launches;
  Expr workspaceBytes;
};

/// An empty `schedule` is the cost model's choice. No code is generated.
Report reportLaunches(const Program &program, const Problem &problem, const Gpu &gpu,
                      const std::string &schedule);

} // namespace isaac

#endif // ISAAC_COMPILER_REPORT_H
