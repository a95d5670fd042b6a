// From PTX to a cubin, through ptxas.
//
// The alternatives inside the process are worse: nvJitLink makes only relocatable code, in which
// setmaxnreg is ignored, and the driver assembles one module at a time.
#ifndef ISAAC_TARGET_ASSEMBLER_H
#define ISAAC_TARGET_ASSEMBLER_H

#include "Target/Gpu.h"

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace isaac {

/// What the assembler says of a module; figures are the largest over its functions.
struct AssemblerReport {
  int registers = 0;
  int spilledBytes = 0;
  /// Its C75xx notes: it serialised wgmma instructions, or ignored setmaxnreg.
  std::vector<std::string> performanceNotes;

  static AssemblerReport parse(std::string_view log);
};

struct Assembly {
  std::string cubin; ///< Empty where the PTX was refused; `log` then says why.
  std::string log;
  AssemblerReport report;
};

/// Needs no GPU, and runs on many threads at once. Gives nothing where no ptxas of CUDA 13 can be
/// run to its end: the driver can then assemble the PTX as it loads it. A `stop` ends it as a
/// refusal.
std::optional<Assembly> runAssembler(const std::string &ptx, const Gpu &gpu,
                                     const std::stop_token &stop = {});

/// Whether `ISAAC_LINE_INFO` asks for the source's lines in PTX and cubins.
bool wantsLineInfo();

/// False only where there is certainly no such ptxas, so that trying again can't help.
bool mayHaveAssembler();

/// Text that changes whenever the assembler or this library does, for the keys of caches. It runs
/// nothing, so that a process with a warm cache starts quickly.
const std::string &toolchainIdentity();

} // namespace isaac

#endif // ISAAC_TARGET_ASSEMBLER_H
