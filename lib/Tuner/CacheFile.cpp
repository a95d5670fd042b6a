#include "Tuner/CacheFile.h"

#include "Execution/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MathExtras.h"

#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include <pthread.h>

using namespace isaac;
using namespace std::chrono_literals;
using std::chrono::milliseconds;
namespace fs = std::filesystem;

constexpr milliseconds usualPatience = 1s;
/// For writing what took time to find.
constexpr milliseconds longPatience = 5s;

/// Threads take turns, and so does `fork`: a child would never release the locks that it inherited.
static std::mutex turn;
static int makeForkWait() noexcept {
  return pthread_atfork([] { turn.lock(); }, [] { turn.unlock(); }, [] { turn.unlock(); });
}
[[maybe_unused]] static const int forkWaits = makeForkWait();

enum class Access : uint8_t { Read, Write };

/// Gives `use` next to no time to wait for a file that was locked the last time.
static void takeTurn(const fs::path &file, Access access, milliseconds patience,
                     const std::function<void(milliseconds)> &use) {
  std::lock_guard lock(turn);
  // A stopped writer may let readers through.
  static std::map<fs::path, Access> refused;
  auto known = refused.find(file);
  try {
    use(known == refused.end() ? patience : 10ms);
    if (known != refused.end() && access >= known->second)
      refused.erase(known);
  } catch (const Database::Locked &) {
    if (refused.emplace(file, access).second)
      std::fprintf(stderr,
                   "isaac: %s is locked, by another process or because its file system has no "
                   "locks. It is left out until it is free; ISAAC_CACHE_DIR names another folder\n",
                   file.c_str());
    throw;
  }
}

/// Whether it has its table yet.
static bool checkVersion(const CacheFile &format, const fs::path &file, Database &database) {
  int64_t version = 0;
  database.run("PRAGMA user_version", {},
               [&](const Database::Row &row) { version = row.integer(0); });
  if (version > format.version)
    throw Error(file.string() + " has format " + std::to_string(version) +
                ", which needs a newer ISAAC");
  return version != 0;
}

static void createTable(const CacheFile &format, Database &database) {
  database.runScript(format.definition +
                     ("; PRAGMA user_version = " + std::to_string(format.version)));
}

/// The rows of a damaged file that can be read, in memory.
///
/// The header and the inner pages of the table's tree may be what is damaged. So the file gets a
/// new first page, and each leaf in turn takes the place of the root, which is the second.
static Database salvage(const CacheFile &format, const fs::path &file) {
  constexpr size_t pageBytes = 4096, pageCountAt = 28, pageCountBytes = 4;
  constexpr char tableLeaf = 0x0d;
  Database rescued;
  createTable(format, rescued);
  std::string empty = rescued.image();
  std::string image = readFile(file);
  image.resize(std::max(llvm::alignTo(image.size(), pageBytes), empty.size()));
  image.replace(0, pageBytes, empty, 0, pageBytes);
  // SQLite then takes the count from the size.
  image.replace(pageCountAt, pageCountBytes, pageCountBytes, '\0');

  auto keep = [&, insert = std::string("INSERT OR IGNORE INTO ") + format.table +
                           " VALUES(?"](const Database::Row &row) {
    std::vector<Database::Value> values = row.values();
    std::string sql = insert;
    for (size_t i = 1; i < values.size(); ++i)
      sql += ", ?";
    rescued.run(sql + ")", values);
  };
  for (size_t page = pageBytes; page < image.size(); page += pageBytes) {
    if (image[page] != tableLeaf)
      continue;
    image.replace(pageBytes, pageBytes, image.substr(page, pageBytes));
    for (const char *order : {" ORDER BY rowid", " ORDER BY rowid DESC"}) {
      try {
        Database(std::string_view(image))
            .run(std::string("SELECT * FROM ") + format.table + order, {}, keep);
        break;
      } catch (const Error &) { // NOLINT(bugprone-empty-catch)
        // The rows behind a bad one are reached from the other end.
      }
    }
  }
  return rescued;
}

static void replaceDamaged(const CacheFile &format, const fs::path &file) {
  std::error_code failure;
  if (format.isDisposable) {
    fs::remove(file, failure);
    return;
  }
  std::string repaired = salvage(format, file).image();
  std::string aside = file.string() + ".damaged";
  for (int number = 2; fs::exists(aside, failure); ++number)
    aside = file.string() + ".damaged." + std::to_string(number);
  replaceFile(aside, readFile(file));
  replaceFile(file, repaired);
  std::fprintf(stderr, "isaac: %s was damaged. What could be read is kept, and the file is in %s\n",
               file.c_str(), aside.c_str());
}

void CacheFile::read(const fs::path &directory, const Action &action) const {
  fs::path file = directory / name;
  if (std::error_code ignored; directory.empty() || !fs::exists(file, ignored))
    return;
  takeTurn(file, Access::Read, usualPatience, [&](milliseconds patience) {
    try {
      Database database(file, /*mayCreate=*/false, patience);
      if (checkVersion(*this, file, database))
        action(database);
    } catch (const Database::Damaged &) {
      if (isDisposable) {
        replaceDamaged(*this, file);
        return;
      }
      static std::set<fs::path> reported;
      if (reported.insert(file).second)
        std::fprintf(stderr, "isaac: %s is damaged, so some results may be missing\n",
                     file.c_str());
      Database rescued = salvage(*this, file);
      action(rescued);
    }
  });
}

static void transact(const CacheFile &format, const fs::path &file, milliseconds patience,
                     const CacheFile::Action &action) {
  Database database(file, /*mayCreate=*/true, patience);
  // Rows that were deleted mustn't stay behind for a salvage to find.
  database.runScript(format.isDisposable ? "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL"
                                         : "PRAGMA secure_delete = ON");
  // Closing the connection rolls back whatever an exception leaves unfinished.
  database.run("BEGIN IMMEDIATE");
  if (!checkVersion(format, file, database))
    createTable(format, database);
  if (!format.isDisposable)
    database.run("PRAGMA quick_check(1)", {}, [&](const Database::Row &row) {
      if (row.bytes(0) != "ok")
        throw Database::Damaged("can't use " + file.string() + ": " + row.bytes(0));
    });
  action(database);
  database.run("COMMIT");
}

void CacheFile::write(const fs::path &directory, const Action &action) const {
  namespace sys = llvm::sys::fs;
  std::error_code failure;
  fs::create_directories(directory, failure);
  if (failure)
    throw Error("can't create the folder '" + directory.string() + "': " + failure.message());
  fs::path file = directory / name;
  takeTurn(
      file, Access::Write, isDisposable ? usualPatience : longPatience, [&](milliseconds patience) {
        // SQLite's own locks end with the file that they are on. This one keeps a writer from
        // committing to a file that another is replacing.
        int guard = -1;
        llvm::scope_exit release([&] { (void)(guard >= 0 && sys::closeFile(guard)); });
        if (!isDisposable) {
          if ((failure = sys::openFileForWrite(file.string() + ".lock", guard, sys::CD_OpenAlways)))
            throw Error("can't use " + file.string() + ": " + failure.message());
          if (sys::tryLockFile(guard, patience))
            throw Database::Locked("can't use " + file.string() + ": it is locked");
        }
        try {
          transact(*this, file, patience, action);
        } catch (const Database::Damaged &) {
          replaceDamaged(*this, file);
          transact(*this, file, patience, action);
        }
      });
}
