#ifndef ISAAC_EXECUTION_BINARY_H
#define ISAAC_EXECUTION_BINARY_H

#include "Execution/Plan.h"
#include "Execution/Problem.h"

namespace isaac {

/// A kernel compiled for one problem and GPU: what the cache and ahead-of-time files store.
struct Binary {
  /// The code of one region of the program, or of all of it.
  struct Module {
    std::string ptx;
    /// Empty where there was no assembler, or the code is for the simulator.
    std::string cubin;
    /// What the region's tuning results are stored under. Empty for a whole program.
    std::string region;
    /// The schedule of the result that it had when it was built, if any.
    std::string tunedSchedule;

    bool operator==(const Module &) const = default;
  };

  Problem problem;
  std::string schedule;
  /// The compute capability that it was compiled for: 90 for `sm_90a`.
  int capability = 0;
  Plan plan;
  std::vector<Module> modules;
  int registers = 0;
  int spilledBytes = 0;
  /// The assembler's warnings about speed.
  std::string notes;

  bool operator==(const Binary &) const = default;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_BINARY_H
