#ifndef ISAAC_TUNER_BUILDER_H
#define ISAAC_TUNER_BUILDER_H

#include "Tuner/Store.h"

#include <atomic>

namespace isaac {

/// Gives one program's code, from the cache folder or else from the compiler. A large program's is
/// put together from that of its regions, each of which is cached under its own structure. Any
/// number of threads may use one at once.
class Builder {
public:
  /// Borrows the program. With an empty `directory`, nothing is read or written.
  Builder(const Program &program, std::filesystem::path directory)
      : program(program), store(std::move(directory), program) {}

  /// Throws CompileError if the schedule is refused.
  Binary pinned(const Problem &problem, const Target &target, const std::string &schedule);
  /// The schedule may be another release's. If it is refused, the nearest legal one is taken.
  Binary tuned(const Problem &problem, const Target &target, const std::string &schedule);
  /// For a problem with no result. Each region takes its own result, or else the model's choice.
  Binary untuned(const Problem &problem, const Target &target);

  /// Best guess first. That of a large program has each region's at the same rank.
  std::vector<std::string> rankSchedules(const Problem &problem, const Target &target) const;

  const Program &program;
  Store store;
  /// How many of those were built, and how many were in the cache.
  std::atomic<size_t> compiled = 0;
  std::atomic<size_t> loaded = 0;

private:
  std::optional<Binary> find(const Problem &problem, const Target &target, std::string_view key);
  Binary keep(Binary binary, const Target &target, std::string_view key);
  std::optional<Binary> buildNear(const Problem &problem, const Target &target,
                                  const std::string &schedule) const;
  bool hasLatestResults(const Binary &binary, const Target &target);
  Binary buildRegions(const Partition &partition, const Problem &problem, const Target &target,
                      std::span<const std::string> schedules) const;
};

} // namespace isaac

#endif // ISAAC_TUNER_BUILDER_H
