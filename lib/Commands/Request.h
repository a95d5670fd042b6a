// What the subcommands that work on a kernel have in common.
#ifndef ISAAC_COMMANDS_REQUEST_H
#define ISAAC_COMMANDS_REQUEST_H

#include "Commands/Bindings.h"

namespace isaac::commands {

/// One kernel with one value for each binding.
struct Job {
  Kernel kernel;
  /// Null for a kernel from an archive.
  std::shared_ptr<const std::string> source;
  Bindings bindings;
  /// Whether the source is MLIR.
  bool isDialect = false;

  /// The kernel's name and the bindings.
  std::string title() const;
};

struct Request {
  /// A path, or the name of a stock kernel.
  std::string file;
  Bindings bindings;
  /// A file with further bindings on each line.
  std::string problemFile;
  CompileOptions compile;
  TuneOptions tune;
  std::string schedule;
  bool explain = false;
  /// If set, the jobs are the kernel's gradient by these inputs, or by all of them.
  std::optional<std::vector<std::string>> gradient;

  /// One for each line of the problem file and each combination of values.
  std::vector<Job> jobs() const;
  /// For subcommands that take no ranges.
  Job onlyJob() const;
  /// The files that these jobs read.
  std::vector<std::string> inputFiles(const std::vector<Job> &jobs) const;
};

/// "cpu", "sim", or the GPU's name.
std::string describe(Device device);

/// Prints `isaac: error: ...`, unless the message has a place in the source of its own.
void report(const std::exception &error, const std::string &context = "");

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_REQUEST_H
