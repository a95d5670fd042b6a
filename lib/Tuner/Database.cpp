#include "Tuner/Database.h"

#include <sqlite3.h>

using namespace isaac;
namespace fs = std::filesystem;

constexpr int busyTimeoutMilliseconds = 10000;

namespace {
class DamagedError : public Error {
public:
  using Error::Error;
};
} // namespace

Database::Database(const fs::path &file, int flags)
    : file(file), connection(nullptr, sqlite3_close) {
  sqlite3 *opened = nullptr;
  // An absolute path, because SQLite may take a name that starts with "file:" for a URI.
  std::error_code ignored;
  int status = sqlite3_open_v2(fs::absolute(file, ignored).c_str(), &opened, flags, nullptr);
  connection.reset(opened);
  check(status);
  sqlite3_busy_timeout(opened, busyTimeoutMilliseconds);
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE)
    return;
  std::string message = "can't use " + file.string() + ": " + sqlite3_errmsg(connection.get());
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
    throw DamagedError(message);
  throw Error(message);
}

int Database::checkVersion(const Schema &schema) {
  int64_t version = 0;
  run("PRAGMA user_version", {}, [&](const Row &row) { version = row.integer(0); });
  if (version > schema.version)
    throw Error(file.string() + " has format " + std::to_string(version) +
                ", which needs a newer ISAAC");
  return static_cast<int>(version);
}

void Database::read(const fs::path &directory, const Schema &schema, const Action &action) {
  fs::path file = directory / schema.fileName;
  if (std::error_code ignored; directory.empty() || !fs::exists(file, ignored))
    return;
  // Writable if possible, so that the journal of a killed writer can be rolled back.
  Database database(file, SQLITE_OPEN_READWRITE);
  if (database.checkVersion(schema) != 0)
    action(database);
}

void Database::transact(const Schema &schema, const Action &action) {
  if (schema.isDisposable) {
    run("PRAGMA synchronous = OFF");
    run("PRAGMA auto_vacuum = FULL");
  }
  // Closing the connection rolls back whatever an exception leaves unfinished.
  run("BEGIN IMMEDIATE");
  if (checkVersion(schema) == 0) {
    std::string sql = schema.tables + ("; PRAGMA user_version = " + std::to_string(schema.version));
    check(sqlite3_exec(connection.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }
  action(*this);
  run("COMMIT");
}

void Database::write(const fs::path &directory, const Schema &schema, const Action &action) {
  std::error_code failure;
  fs::create_directories(directory, failure);
  if (failure)
    throw Error("can't create the folder '" + directory.string() + "': " + failure.message());
  fs::path file = directory / schema.fileName;
  auto attempt = [&] {
    Database(file, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE).transact(schema, action);
  };
  try {
    attempt();
  } catch (const DamagedError &) {
    if (schema.isDisposable)
      fs::remove(file, failure);
    else
      fs::rename(file, file.string() + ".damaged", failure);
    attempt();
  }
}

static int bind(sqlite3_stmt *statement, int index, const Database::Value &value) {
  if (const auto *integer = std::get_if<int64_t>(&value))
    return sqlite3_bind_int64(statement, index, *integer);
  if (const auto *real = std::get_if<double>(&value))
    return sqlite3_bind_double(statement, index, *real);
  if (const auto *blob = std::get_if<Database::Blob>(&value))
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(),
                               SQLITE_STATIC);
  std::string_view text = std::get<std::string_view>(value);
  return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(),
                             SQLITE_STATIC, SQLITE_UTF8);
}

int Database::run(const char *sql, const std::vector<Value> &values,
                  const std::function<void(const Row &)> &onRow) {
  sqlite3_stmt *statement = nullptr;
  check(sqlite3_prepare_v2(connection.get(), sql, -1, &statement, nullptr));
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt *)> owner(statement, sqlite3_finalize);
  for (size_t i = 0; i < values.size(); ++i)
    check(::bind(statement, static_cast<int>(i) + 1, values[i]));
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW)
    if (onRow)
      onRow(Row(statement));
  check(status);
  return sqlite3_changes(connection.get());
}

int64_t Database::Row::integer(int column) const { return sqlite3_column_int64(statement, column); }

double Database::Row::real(int column) const { return sqlite3_column_double(statement, column); }

std::string Database::Row::bytes(int column) const {
  const auto *data = static_cast<const char *>(sqlite3_column_blob(statement, column));
  return data ? std::string(data, sqlite3_column_bytes(statement, column)) : std::string();
}
