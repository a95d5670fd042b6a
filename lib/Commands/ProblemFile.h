#ifndef ISAAC_COMMANDS_PROBLEMFILE_H
#define ISAAC_COMMANDS_PROBLEMFILE_H

#include "Commands/Bindings.h"

namespace isaac::commands {

/// The bindings of each problem in a file of NAME=VALUE lines, or in a table whose first row has
/// the names. Each is followed by those of `common` that it doesn't replace.
std::vector<Bindings> readProblemFile(const std::string &path, const Bindings &common);

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_PROBLEMFILE_H
