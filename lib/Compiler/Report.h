// What a call would do, launch by launch, in the source's terms.
#ifndef ISAAC_COMPILER_REPORT_H
#define ISAAC_COMPILER_REPORT_H

#include "Compiler/Compiler.h"
#include "isaac/CallPlan.h"

namespace isaac {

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
