#include "Tuner/Builder.h"

#include "Compiler/Partition.h"
#include "Support/Parallel.h"
#include "Tuner/Migration.h"
#include "isaac/Error.h"

#include <algorithm>

using namespace isaac;

std::optional<Binary> Builder::find(const Problem &problem, const Target &target,
                                    std::string_view key) {
  std::optional<Binary> binary = store.findBinary(problem, target, key);
  loaded += binary.has_value();
  return binary;
}

Binary Builder::keep(Binary binary, const Target &target, std::string_view key) {
  ++compiled;
  store.putBinary(binary, target, key);
  return binary;
}

/// With no `schedules`, each region takes the best that is known.
Binary Builder::buildRegions(const Partition &partition, const Problem &problem,
                             const Target &target, std::span<const std::string> schedules) const {
  std::vector<Binary> parts(partition.regions().size());
  forEachInParallel(parts.size(), [&](size_t number) {
    const Region &region = partition.regions()[number];
    Builder own(region.program, store.directory);
    Binary &part = parts[number];
    std::optional<TuningRecord> result;
    if (!schedules.empty())
      part = own.pinned(region.problem, target, schedules[number]);
    else if (result = own.store.findResult(region.problem, target); result)
      part = own.tuned(region.problem, target, result->schedule);
    else
      part = own.untuned(region.problem, target);
    part.modules.front().region = own.store.fingerprint;
    part.modules.front().tunedSchedule = result ? result->schedule : "";
  });
  return linkRegions(partition, problem, parts);
}

Binary Builder::pinned(const Problem &problem, const Target &target, const std::string &schedule) {
  if (std::optional<Binary> binary = find(problem, target, schedule))
    return std::move(*binary);
  if (!Partition::isCutBy(schedule))
    return keep(buildBinary(program, problem, target, schedule), target, schedule);
  Partition partition(program, problem);
  std::vector<std::string> own = partition.split(schedule).value_or(std::vector<std::string>());
  return keep(buildRegions(partition, problem, target, own), target, schedule);
}

std::optional<Binary> Builder::buildNear(const Problem &problem, const Target &target,
                                         const std::string &schedule) const {
  auto attempt = [&](const std::string &near) -> std::optional<Binary> {
    try {
      return buildBinary(program, problem, target, near);
    } catch (const CompileError &) {
      return std::nullopt;
    }
  };
  // Regions have results of their own.
  if (Partition::isCutBy(schedule))
    return std::nullopt;
  std::string respelled = respell(schedule);
  std::optional<Binary> binary = respelled == schedule ? std::nullopt : attempt(respelled);
  if (binary || Partition(program, problem).isCut())
    return binary;
  for (const std::string &near : proposeSuccessors(program, problem, target.gpu, respelled))
    if (binary = attempt(near); binary)
      break;
  return binary;
}

Binary Builder::tuned(const Problem &problem, const Target &target, const std::string &schedule) {
  std::string nearKey = "near " + schedule;
  if (std::optional<Binary> binary = find(problem, target, nearKey))
    return std::move(*binary);
  try {
    return pinned(problem, target, schedule);
  } catch (const CompileError &) {
    std::optional<Binary> near = buildNear(problem, target, schedule);
    return near ? keep(std::move(*near), target, nearKey) : untuned(problem, target);
  }
}

bool Builder::hasLatestResults(const Binary &binary, const Target &target) {
  return std::ranges::all_of(binary.modules, [&](const Binary::Module &module) {
    return module.region.empty() ||
           store.findRegionSchedule(module.region, target) == module.tunedSchedule;
  });
}

Binary Builder::untuned(const Problem &problem, const Target &target) {
  std::optional<Binary> binary = store.findBinary(problem, target, "");
  if (binary && hasLatestResults(*binary, target)) {
    ++loaded;
    return std::move(*binary);
  }
  Partition partition(program, problem);
  return keep(partition.isCut() ? buildRegions(partition, problem, target, {})
                                : buildBestGuess(program, problem, target),
              target, "");
}

std::vector<std::string> Builder::rankSchedules(const Problem &problem,
                                                const Target &target) const {
  Partition partition(program, problem);
  std::vector<std::vector<Candidate>> rankings(partition.regions().size());
  forEachInParallel(rankings.size(), [&](size_t number) {
    const Region &region = partition.regions()[number];
    rankings[number] = Schedules(region.program, region.problem, target.gpu).ranked();
  });
  std::vector<std::string> schedules(
      std::ranges::max_element(rankings, {}, &std::vector<Candidate>::size)->size());
  for (size_t rank = 0; rank < schedules.size(); ++rank) {
    std::vector<std::string> own;
    own.reserve(rankings.size());
    for (const std::vector<Candidate> &ranking : rankings)
      own.push_back(ranking[rank < ranking.size() ? rank : 0].schedule);
    schedules[rank] = partition.join(own);
  }
  return schedules;
}
