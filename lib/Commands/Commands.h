// The subcommands of `isaac`. Each returns whether it succeeded, or throws.
#ifndef ISAAC_COMMANDS_COMMANDS_H
#define ISAAC_COMMANDS_COMMANDS_H

#include "Commands/Request.h"

namespace isaac::commands {

struct RunOptions {
  bool tune = false;
  bool check = false;
  std::string outputFolder;
};
bool run(const Request &request, const RunOptions &options);

enum class Emit : uint8_t { Mlir, Ptx, Cubin, Schedule, Archive, Source };
struct CompileCommandOptions {
  Emit emit = Emit::Ptx;
  std::string arch;
  std::string outputFile;
};
bool compile(const Request &request, const CompileCommandOptions &options);

bool tune(const Request &request, const std::string &csvFile);

enum class Format : uint8_t { Table, Csv, Json };
struct BenchOptions {
  bool tune = false;
  bool launches = false;
  Format format = Format::Table;
};
bool bench(const Request &request, const BenchOptions &options);

bool list(const std::vector<std::string> &words);
bool cache(const std::vector<std::string> &words, bool all);

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_COMMANDS_H
