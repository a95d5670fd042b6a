#ifndef ISAAC_TUNER_BUILD_H
#define ISAAC_TUNER_BUILD_H

#include "Compiler/Compiler.h"
#include "Compiler/Partition.h"
#include "Execution/Binary.h"

namespace isaac {

/// What code is built for.
struct Target {
  Gpu gpu;
  /// The model of GPU, which tuning results are stored under.
  std::string model;
  /// The simulator reads PTX.
  bool needsCubin = true;
};

/// Throws CompileError where the passes or the assembler refuse the schedule, or `stop` ends it.
Binary buildBinary(const Program &program, const Problem &problem, const Target &target,
                   const std::string &schedule, const std::stop_token &stop = {});

/// Builds the best guess that the passes accept.
Binary buildBestGuess(const Program &program, const Problem &problem, const Target &target);

/// One binary from those of the partition's regions, which it takes apart.
Binary linkRegions(const Partition &partition, const Problem &problem, std::span<Binary> parts);

} // namespace isaac

#endif // ISAAC_TUNER_BUILD_H
