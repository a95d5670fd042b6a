#ifndef ISAAC_TUNER_CACHEFILE_H
#define ISAAC_TUNER_CACHEFILE_H

#include "Tuner/Database.h"

namespace isaac {

/// A file of the cache folder, which processes share, and which may be locked or damaged. Each use
/// opens it anew, and is safe across threads and forks. A lock that doesn't go away is waited for
/// once, and then reported on stderr. Failures are thrown as Error.
struct CacheFile {
  const char *name;
  /// Kept in the file. One with a higher version is neither read nor changed.
  int version;
  /// Its only table.
  const char *table;
  const char *definition;
  /// Whether the contents can be rebuilt, and so need not survive a power cut or damage.
  bool isDisposable;

  /// It starts again if it meets damage.
  using Action = std::function<void(Database &)>;

  /// Does nothing where the file doesn't exist yet. Of a damaged file that isn't disposable,
  /// `action` sees the rows that can be read.
  void read(const std::filesystem::path &directory, const Action &action) const;

  /// Runs `action` in a transaction, creating the file if need be. A damaged file is first
  /// replaced. Unless it is disposable, its readable rows are kept, and it is set aside as
  /// `NAME.damaged`, or with a number after that.
  void write(const std::filesystem::path &directory, const Action &action) const;
};

} // namespace isaac

#endif // ISAAC_TUNER_CACHEFILE_H
