#include "Tuner/Database.h"

#include <sqlite3.h>

using namespace isaac;
namespace fs = std::filesystem;

void Database::open(const char *path, int flags) {
  sqlite3 *opened = nullptr;
  int status = sqlite3_open_v2(path, &opened, flags, nullptr);
  connection = {opened, sqlite3_close};
  check(status);
}

Database::Database(const fs::path &file, bool mayCreate, std::chrono::milliseconds patience)
    : name(file) {
  // An absolute path, because SQLite may take a name that starts with "file:" for a URI. Writable
  // if possible, so that the journal of a killed writer can be rolled back.
  std::error_code ignored;
  open(fs::absolute(file, ignored).c_str(),
       SQLITE_OPEN_READWRITE | (mayCreate ? SQLITE_OPEN_CREATE : 0));
  sqlite3_busy_timeout(connection.get(), static_cast<int>(patience.count()));
}

Database::Database() : name("a database in memory") { open(":memory:", SQLITE_OPEN_READWRITE); }

Database::Database(std::string_view image) : Database() {
  auto size = static_cast<sqlite3_int64>(image.size());
  check(sqlite3_deserialize(connection.get(), "main",
                            reinterpret_cast<unsigned char *>(const_cast<char *>(image.data())),
                            size, size, SQLITE_DESERIALIZE_READONLY));
}

std::string Database::image() const {
  sqlite3_int64 size = 0;
  std::unique_ptr<unsigned char, void (*)(void *)> bytes(
      sqlite3_serialize(connection.get(), "main", &size, 0), sqlite3_free);
  if (!bytes)
    throw std::bad_alloc();
  return {bytes.get(), bytes.get() + size};
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE)
    return;
  std::string message = "can't use " + name + ": " + sqlite3_errmsg(connection.get());
  // The statements are right, so a plain error means that the tables aren't.
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR)
    throw Damaged(message);
  if (status == SQLITE_BUSY)
    throw Locked(message);
  throw Error(message);
}

void Database::runScript(const std::string &sql) {
  check(sqlite3_exec(connection.get(), sql.c_str(), nullptr, nullptr, nullptr));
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

int Database::run(const std::string &sql, const std::vector<Value> &values,
                  const std::function<void(const Row &)> &onRow) {
  sqlite3_stmt *statement = nullptr;
  check(sqlite3_prepare_v2(connection.get(), sql.c_str(), -1, &statement, nullptr));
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

std::vector<Database::Value> Database::Row::values() const {
  std::vector<Value> values;
  for (int column = 0; column < sqlite3_column_count(statement); ++column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER) {
      values.emplace_back(integer(column));
    } else if (type == SQLITE_FLOAT) {
      values.emplace_back(real(column));
    } else {
      const auto *data = static_cast<const char *>(sqlite3_column_blob(statement, column));
      std::string_view text(data, sqlite3_column_bytes(statement, column));
      values.push_back(type == SQLITE_BLOB ? Value(Blob{text}) : Value(text));
    }
  }
  return values;
}

std::string Database::Row::bytes(int column) const {
  const auto *data = static_cast<const char *>(sqlite3_column_blob(statement, column));
  return data ? std::string(data, sqlite3_column_bytes(statement, column)) : std::string();
}
