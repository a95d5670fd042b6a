// Whole files in and out. Failures are thrown as Error.
#ifndef ISAAC_EXECUTION_FILES_H
#define ISAAC_EXECUTION_FILES_H

#include <filesystem>
#include <string>
#include <string_view>

namespace isaac {

std::string readFile(const std::filesystem::path &file);

/// A failure leaves an earlier file as it was. Links are followed, and permissions are kept.
void replaceFile(const std::filesystem::path &file, std::string_view bytes);

} // namespace isaac

#endif // ISAAC_EXECUTION_FILES_H
