// Program, problem and schedule in; code and launch plan out.
//
// Everything here may be called from many threads at once. Faults are thrown as CompileError.
#ifndef ISAAC_COMPILER_COMPILER_H
#define ISAAC_COMPILER_COMPILER_H

#include "Compiler/Program.h"
#include "Execution/Plan.h"
#include "Search/Candidate.h"
#include "Target/Assembler.h"
#include "Target/Gpu.h"

#include <memory>

namespace isaac {

/// The kernels of a source file, in its order.
std::vector<Program> parsePrograms(std::string source, const std::string &fileName);

/// The legal schedules of one problem on one GPU.
class Schedules {
public:
  Schedules(const Program &program, const Problem &problem, const Gpu &gpu);
  Schedules(Schedules &&) noexcept;
  Schedules &operator=(Schedules &&) noexcept;
  ~Schedules();

  /// Best guess first; never empty. A shorter list is a quicker way to the start of the longest.
  std::vector<Candidate> ranked(size_t most = SIZE_MAX) const;
  /// The whole space, in thousands, of which the passes may refuse some.
  std::vector<Candidate> all() const;
  /// Those that differ from `schedule` by one step.
  std::vector<Candidate> neighbours(const std::string &schedule) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

struct GpuCode {
  std::string ptx;
  Plan plan;
  /// What the passes chose, and why.
  std::vector<std::string> remarks;
};

GpuCode compileForGpu(const Program &program, const Problem &problem, const Gpu &gpu,
                      const std::string &schedule);

enum class Stage : uint8_t {
  Specialized, ///< Before the schedule.
  Scheduled,   ///< After it.
  PerThread,   ///< After `isaac-lower`.
  Nvvm,        ///< In the llvm and nvvm dialects.
};

std::string emitMlir(const Program &program, const Problem &problem, const Gpu &gpu,
                     const std::string &schedule, Stage stage = Stage::Scheduled);

/// As `runAssembler`, but throws where the assembler refuses the PTX.
std::optional<Assembly> assemble(const std::string &ptx, const Gpu &gpu,
                                 const std::stop_token &stop = {});

} // namespace isaac

#endif // ISAAC_COMPILER_COMPILER_H
