#ifndef ISAAC_LIBRARY_STOCKFILES_H
#define ISAAC_LIBRARY_STOCKFILES_H

#include <span>
#include <string_view>

namespace isaac {

struct StockFile {
  std::string_view name;
  std::string_view text;
};

/// The sources in lib/Library/kernels.
std::span<const StockFile> stockFiles();

} // namespace isaac

#endif // ISAAC_LIBRARY_STOCKFILES_H
