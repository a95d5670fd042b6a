#ifndef ISAAC_ARCHIVE_H
#define ISAAC_ARCHIVE_H

#include "isaac/Kernel.h"

namespace isaac {

namespace detail {
struct ArchiveContents;
} // namespace detail

/// Collects compiled kernels into one file, for programs that link only the small runtime library.
class ISAAC_API ArchiveWriter {
public:
  ArchiveWriter();

  /// Adds the code that such a call would run, which is the tuned code if there is any. For a
  /// run-time extent it covers the range that holds the call's value.
  void add(const Kernel &kernel, List<Argument> arguments, List<TensorView> outputs = {},
           const EmitOptions &options = {});

  void write(const std::filesystem::path &file) const;

private:
  std::shared_ptr<detail::ArchiveContents> contents;
};

struct LoadOptions {
  /// Picks one of several kernels.
  std::string name = {};
  /// `Cuda` or `Sim`.
  Device device = Device::Cuda;
};

/// A kernel from such a file. It can be called and asked about its shapes; a call that none of its
/// variants fits is an ArgumentError, and whatever needs the compiler is an Error.
ISAAC_API Kernel load(const std::filesystem::path &file, const LoadOptions &options = {});

/// The code for one problem in such a file.
struct ArchivedVariant {
  std::string kernel;
  std::string problem;
  /// 90 for `sm_90a`.
  int computeCapability = 0;
  size_t launches = 0;
};

/// Kernel by kernel, in the order in which they were added.
ISAAC_API std::vector<ArchivedVariant> listArchive(const std::filesystem::path &file);

} // namespace isaac

#endif // ISAAC_ARCHIVE_H
