// A program cut into regions, each of which is searched, compiled, cached and tuned alone.
#ifndef ISAAC_COMPILER_PARTITION_H
#define ISAAC_COMPILER_PARTITION_H

#include "Compiler/Program.h"
#include "Execution/Plan.h"

#include <map>
#include <span>

namespace isaac {

/// A program like any other, whose source and canonical text are its IR. It has the symbols of the
/// whole kernel, under the same numbers, and its problem is empty.
struct Region {
  Program program;
  Problem problem;
  /// Of each parameter, in elements.
  std::vector<std::vector<Expr>> strides;
};

struct RegionCall {
  size_t region = 0;
  /// For each of the region's parameters. That of a scalar names the kernel's scalar.
  std::vector<Plan::Pointer> arguments;
  /// The kernel's names for the region's statements, and in quotes for its parameters.
  std::map<std::string, std::string, std::less<>> names;
};

class Partition {
public:
  Partition(const Program &program, const Problem &problem);

  /// A small program isn't. It is then its own only region, with no call, and `join` and `split`
  /// give back what they are given.
  bool isCut() const { return cut; }
  /// No two are equal.
  std::span<const Region> regions() const { return distinct; }
  /// In the order in which they run.
  std::span<const RegionCall> calls() const { return sequence; }

  /// Whether a schedule is one of regions, as opposed to a pipeline that takes the program whole.
  static bool isCutBy(std::string_view schedule);
  /// The kernel's schedule, from one for each region.
  std::string join(std::span<const std::string> schedules) const;
  /// The reverse, or nothing for a pipeline that takes the program whole. Throws CompileError for
  /// one that cuts it otherwise than `join` writes.
  std::optional<std::vector<std::string>> split(std::string_view schedule) const;
  /// The kernel's plan, from one for each region. A step's module is the number of its region. The
  /// regions' own workspace lies behind all that passes between them. Steps that have a
  /// direction go forwards and backwards in turn.
  Plan link(std::span<const Plan> plans) const;

private:
  bool cut = false;
  std::vector<Region> distinct;
  std::vector<RegionCall> sequence;
  /// The checks of the whole kernel, and the workspace that passes between regions.
  Plan frame;
};

} // namespace isaac

#endif // ISAAC_COMPILER_PARTITION_H
