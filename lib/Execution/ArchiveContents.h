#ifndef ISAAC_EXECUTION_ARCHIVECONTENTS_H
#define ISAAC_EXECUTION_ARCHIVECONTENTS_H

#include "Execution/Binary.h"
#include "Execution/Signature.h"

namespace isaac::detail {

/// What an ahead-of-time file holds.
struct ArchiveContents {
  struct Entry {
    Signature signature;
    /// Tells two kernels of one name apart.
    std::string program;
    std::vector<Binary> binaries;

    bool operator==(const Entry &) const = default;
  };
  std::vector<Entry> kernels;
};

} // namespace isaac::detail

#endif // ISAAC_EXECUTION_ARCHIVECONTENTS_H
