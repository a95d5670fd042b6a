#ifndef ISAAC_TUNER_DATABASE_H
#define ISAAC_TUNER_DATABASE_H

#include "isaac/Error.h"

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

struct sqlite3;      // NOLINT(readability-identifier-naming)
struct sqlite3_stmt; // NOLINT(readability-identifier-naming)

namespace isaac {

/// A connection to an SQLite file. Failures are thrown as Error.
class Database {
public:
  class Damaged : public Error {
  public:
    using Error::Error;
  };

  class Locked : public Error {
  public:
    using Error::Error;
  };

  /// `patience` is how long a statement waits for a lock.
  Database(const std::filesystem::path &file, bool mayCreate, std::chrono::milliseconds patience);
  /// An empty one in memory.
  Database();
  /// Reads the bytes of a file, which it borrows.
  explicit Database(std::string_view image);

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
    /// Valid until the next row.
    std::vector<Value> values() const;

  private:
    sqlite3_stmt *statement;
  };

  /// Runs one statement with `values` bound to its `?`s. Returns how many rows it changed.
  int run(const std::string &sql, const std::vector<Value> &values = {},
          const std::function<void(const Row &)> &onRow = {});
  /// Runs any number of statements.
  void runScript(const std::string &sql);

  /// The bytes that its file would have.
  std::string image() const;

private:
  void open(const char *path, int flags);
  void check(int status) const;

  std::string name;
  std::unique_ptr<sqlite3, int (*)(sqlite3 *)> connection = {nullptr, nullptr};
};

} // namespace isaac

#endif // ISAAC_TUNER_DATABASE_H
