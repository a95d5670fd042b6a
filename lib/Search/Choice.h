// The options of one launch, as the search holds them.

#ifndef ISAAC_SEARCH_CHOICE_H
#define ISAAC_SEARCH_CHOICE_H

#include "Transforms/Passes.h"

namespace mlir::isaac {

using Sizes = SmallVector<int64_t, 8>;

/// Each member is the pass option of its name, and has a row in the table in Choice.cpp.
struct Choice {
  /// The passes for the launch of that `number`, each with a comma before it.
  std::string print(unsigned number) const;
  bool isPipelined() const { return stages > 0; }

  // isaac-tile
  Sizes sizes, tileOrder;
  int64_t band = 0, resident = 0, cluster = 1, split = 1, interleave = 0, prefetch = 0,
          lookahead = 0;
  bool earlyReads = false, realign = false;
  // isaac-assign-layouts
  Sizes threads, runs, threadOrder;
  int64_t rowWarps = 0, columnWarps = 0, occupancy = 1;
  bool wgmma = false, swap = false, shuffle = false;
  // isaac-promote-shared
  Staging reads = Staging::None, writes = Staging::None;
  int64_t chunks = 1;
  bool lhsInRegisters = false, raw = false, spans = false, epilogue = false;
  // isaac-pipeline, which 0 stages leaves out
  int64_t stages = 0, teams = 1, copiers = 0;
  bool overlap = false;

  double microseconds = 0;
};

/// How far apart two choices are: the values, among all their options, in which they differ.
size_t countDifferences(const Choice &lhs, const Choice &rhs);

/// A schedule of the form that the search prints.
struct Schedule {
  /// Nothing for any other pipeline. The choices may suit no launch at all.
  static std::optional<Schedule> parse(StringRef text);

  /// The passes up to `isaac-fuse`.
  std::string variant;
  /// One for each launch.
  SmallVector<Choice, 0> choices;
};

/// Prints a pass with those of its options that differ from their defaults.
class PassText {
public:
  explicit PassText(StringRef pass) : pass(pass) {}

  PassText &add(StringRef name, const Twine &value, bool isDefault = false);
  PassText &add(StringRef name, int64_t value, int64_t byDefault) {
    return add(name, Twine(value), value == byDefault);
  }
  PassText &flag(StringRef name, bool value, bool byDefault = false) {
    return add(name, value ? "true" : "false", value == byDefault);
  }
  PassText &list(StringRef name, ArrayRef<int64_t> values);

  std::string str() const { return options.empty() ? pass : pass + "{" + options + "}"; }

private:
  std::string pass, options;
};

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_CHOICE_H
