#ifndef ISAAC_TUNER_DATABASE_H
#define ISAAC_TUNER_DATABASE_H

#include "isaac/Error.h"

#include <filesystem>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

struct sqlite3;      // NOLINT(readability-identifier-naming)
struct sqlite3_stmt; // NOLINT(readability-identifier-naming)

namespace isaac {

/// A connection to an SQLite file. Each use opens one anew, which is safe across threads and forks.
/// Failures are thrown as Error.
class Database {
public:
  struct Schema {
    const char *fileName;
    /// Kept in the file. One with a higher version is neither read nor changed.
    int version;
    const char *tables;
    /// Whether the contents can be rebuilt, and so need not survive a power cut or damage.
    bool isDisposable;
  };

  using Action = std::function<void(Database &)>;

  /// Does nothing where the file doesn't exist yet.
  static void read(const std::filesystem::path &directory, const Schema &schema,
                   const Action &action);

  /// Runs `action` in a transaction, creating the file if need be. A damaged file is first replaced
  /// by an empty one, and set aside as `NAME.damaged` unless it is disposable.
  static void write(const std::filesystem::path &directory, const Schema &schema,
                    const Action &action);

  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, double, std::string_view, Blob>;

  class Row {
  public:
    explicit Row(sqlite3_stmt *statement) : statement(statement) {}
    int64_t integer(int column) const;
    double real(int column) const;
    /// Text or a blob.
    std::string bytes(int column) const;

  private:
    sqlite3_stmt *statement;
  };

  /// Runs one statement with `values` bound to its `?`s. Returns how many rows it changed.
  int run(const char *sql, const std::vector<Value> &values = {},
          const std::function<void(const Row &)> &onRow = {});

private:
  Database(const std::filesystem::path &file, int flags);

  void check(int status) const;
  /// 0 for a new file.
  int checkVersion(const Schema &schema);
  void transact(const Schema &schema, const Action &action);

  std::filesystem::path file;
  std::unique_ptr<sqlite3, int (*)(sqlite3 *)> connection;
};

} // namespace isaac

#endif // ISAAC_TUNER_DATABASE_H
