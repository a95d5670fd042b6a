// The files that a command line names. "-" is standard input or output.
#ifndef ISAAC_COMMANDS_FILES_H
#define ISAAC_COMMANDS_FILES_H

#include <string>
#include <string_view>
#include <vector>

namespace isaac::commands {

std::string readFile(const std::string &path);

/// A failure leaves an earlier file as it was.
void writeFile(const std::string &path, std::string_view bytes);
void appendToFile(const std::string &path, std::string_view bytes);

/// Throws UsageError if `output` is one of the `inputs`, by any name.
void refuseToOverwrite(const std::string &output, const std::vector<std::string> &inputs);

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_FILES_H
