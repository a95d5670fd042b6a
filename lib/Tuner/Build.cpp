#include "Tuner/Build.h"

#include "Compiler/BestGuess.h"

#include <algorithm>

using namespace isaac;

Binary isaac::buildBinary(const Program &program, const Problem &problem, const Target &target,
                          const std::string &schedule, const std::stop_token &stop) {
  GpuCode code = compileForGpu(program, problem, target.gpu, schedule);
  Binary binary = {.problem = problem,
                   .schedule = schedule,
                   .capability = target.gpu.capability,
                   .plan = std::move(code.plan),
                   .modules = {{std::move(code.ptx)}}};
  if (!target.needsCubin || binary.plan.steps.empty())
    return binary;
  if (std::optional<Assembly> assembly = assemble(binary.modules.front().ptx, target.gpu, stop)) {
    binary.modules.front().cubin = std::move(assembly->cubin);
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

Binary isaac::linkRegions(const Partition &partition, const Problem &problem,
                          std::span<Binary> parts) {
  Binary binary = {.problem = problem};
  std::vector<std::string> schedules;
  std::vector<Plan> plans;
  for (Binary &part : parts) {
    schedules.push_back(std::move(part.schedule));
    plans.push_back(std::move(part.plan));
    binary.capability = part.capability;
    binary.modules.push_back(std::move(part.modules.front()));
    binary.registers = std::max(binary.registers, part.registers);
    binary.spilledBytes = std::max(binary.spilledBytes, part.spilledBytes);
  }
  binary.schedule = partition.join(schedules);
  binary.plan = partition.link(plans);
  return binary;
}
