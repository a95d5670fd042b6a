#ifndef ISAAC_COMMANDS_FILES_H
#define ISAAC_COMMANDS_FILES_H

#include <string>
#include <string_view>

namespace isaac::commands {

/// "-" is standard input.
std::string readFile(const std::string &path);

/// "-" is standard output.
void writeFile(const std::string &path, std::string_view bytes, bool append = false);

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_FILES_H
