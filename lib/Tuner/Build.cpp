#include "Tuner/Build.h"

#include "Compiler/BestGuess.h"

using namespace isaac;

Binary isaac::buildBinary(const Program &program, const Problem &problem, const Target &target,
                          const std::string &schedule, const std::stop_token &stop) {
  GpuCode code = compileForGpu(program, problem, target.gpu, schedule);
  Binary binary = {.problem = problem,
                   .schedule = schedule,
                   .capability = target.gpu.capability,
                   .plan = std::move(code.plan),
                   .ptx = std::move(code.ptx)};
  if (!target.needsCubin || binary.plan.steps.empty())
    return binary;
  if (std::optional<Assembly> assembly = assemble(binary.ptx, target.gpu, stop)) {
    binary.cubin = std::move(assembly->cubin);
    binary.registers = assembly->report.registers;
    binary.spilledBytes = assembly->report.spilledBytes;
    for (const std::string &note : assembly->report.performanceNotes)
      binary.notes += (binary.notes.empty() ? "" : " ") + note;
  }
  return binary;
}

Binary isaac::buildBestGuess(const Program &program, const Problem &problem, const Target &target) {
  return withBestGuess(program, problem, target.gpu, [&](const std::string &schedule) {
    return buildBinary(program, problem, target, schedule);
  });
}
