#include "isaac/Cache.h"

#include "Execution/Problem.h"
#include "Tuner/Tables.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <algorithm>

using namespace isaac;
namespace json = llvm::json;

constexpr llvm::StringLiteral formatName = "isaac-tuning-results";
constexpr int64_t formatVersion = 1;
constexpr int maxJsonDepth = 64;

std::filesystem::path isaac::defaultCacheDirectory() {
  if (const char *chosen = std::getenv("ISAAC_CACHE_DIR"); chosen && *chosen)
    return chosen;
  llvm::SmallString<128> parent;
  if (!llvm::sys::path::cache_directory(parent))
    return {};
  return std::filesystem::path(parent.str().str()) / "isaac";
}

static bool isProblem(const std::string &text) {
  std::string error;
  return Problem::parse(text, error).has_value();
}

static bool isTime(double microseconds) { return microseconds >= 0 && std::isfinite(microseconds); }

std::vector<TuningRecord> Cache::list() const {
  std::vector<TuningRecord> records;
  resultsFile.read(directory, [&](Database &database) {
    records.clear();
    database.run("SELECT * FROM results ORDER BY kernel, program, gpu, problem", {},
                 [&](const Database::Row &row) { records.push_back(readRecord(row)); });
  });
  // SQLite doesn't notice damage within a row, and one such row would keep an export from merging.
  std::erase_if(records, [](const TuningRecord &record) {
    return record.program.empty() || !isProblem(record.problem) || !isTime(record.microseconds);
  });
  return records;
}

Cache::Usage Cache::usage() const {
  Usage usage;
  binariesFile.read(directory, [&](Database &database) {
    database.run("SELECT count(*), sum(bytes) FROM binaries", {},
                 [&](const Database::Row &row) { usage = {row.integer(0), row.integer(1)}; });
  });
  return usage;
}

std::string Cache::exportResults() const {
  json::Array results;
  for (const TuningRecord &record : list())
    results.push_back(json::Object{{"kernel", record.kernel},
                                   {"program", record.program},
                                   {"gpu", record.gpu},
                                   {"problem", record.problem},
                                   {"schedule", record.schedule},
                                   {"microseconds", record.microseconds}});
  json::Value document = json::Object{
      {"format", formatName}, {"version", formatVersion}, {"results", std::move(results)}};
  return llvm::formatv("{0:2}\n", document);
}

namespace isaac {
bool fromJSON(const json::Value &value, TuningRecord &record, json::Path path) {
  json::ObjectMapper object(value, path);
  if (!object || !object.map("kernel", record.kernel) || !object.map("program", record.program) ||
      !object.map("gpu", record.gpu) || !object.map("problem", record.problem) ||
      !object.map("schedule", record.schedule) || !object.map("microseconds", record.microseconds))
    return false;
  if (!isProblem(record.problem)) {
    path.field("problem").report("expected a problem");
    return false;
  }
  if (!isTime(record.microseconds)) {
    path.field("microseconds").report("expected a time");
    return false;
  }
  return true;
}
} // namespace isaac

/// LLVM's parser recurses without a limit.
static bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= maxJsonDepth; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      inString = !inString;
    else if (!inString)
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
  }
  return depth > maxJsonDepth;
}

static std::vector<TuningRecord> parseResults(llvm::StringRef text) {
  auto refuse = [](const std::string &why) {
    return Error("these aren't exported tuning results: " + why);
  };
  text.consume_front("\xEF\xBB\xBF");
  if (nestsTooDeeply(text))
    throw refuse("the JSON nests too deeply");
  llvm::Expected<json::Value> document = json::parse(text);
  if (!document)
    throw refuse("expected JSON in UTF-8, but at " + toString(document.takeError()));
  const json::Object *object = document->getAsObject();
  if (!object || object->getString("format") != formatName || !object->get("results") ||
      !object->getInteger("version"))
    throw refuse("expected an object with \"format\": \"" + formatName.str() +
                 "\", a version and results");
  if (int64_t version = *object->getInteger("version"); version > formatVersion)
    throw Error("these tuning results have format " + std::to_string(version) +
                ", which needs a newer ISAAC");
  std::vector<TuningRecord> records;
  json::Path::Root root("results");
  if (!json::fromJSON(*object->get("results"), records, root))
    throw refuse(toString(root.getError()));
  return records;
}

size_t Cache::merge(std::string_view json) const {
  std::vector<TuningRecord> records = parseResults(json);
  size_t taken = 0;
  resultsFile.write(directory, [&](Database &database) {
    taken = std::ranges::count_if(records, [&](const TuningRecord &record) {
      return writeRecord(database, record, record.microseconds);
    });
  });
  return taken;
}

void Cache::clearBinaries() const {
  binariesFile.write(directory, [](Database &database) { database.run("DELETE FROM binaries"); });
}

void Cache::clearResults() const {
  resultsFile.write(directory, [](Database &database) { database.run("DELETE FROM results"); });
}
