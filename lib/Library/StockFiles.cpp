#include "Library/StockFiles.h"

#include <vector>

std::span<const isaac::StockFile> isaac::stockFiles() {
  static const std::vector<StockFile> files = {
#include "StockKernels.inc"
  };
  return files;
}
