#include "Tuner/Store.h"

#include "Launch/Serialize.h"
#include "Tuner/Tables.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

#include <cmath>
#include <cstdio>
#include <ctime>

using namespace isaac;

/// A hit refreshes a binary's time only this often, so that readers seldom write.
constexpr int64_t useResolutionSeconds = 3600;
/// Problems are nearby if their extents differ by no more doublings than this, in all.
constexpr double maxDoublings = 1.01;

static std::string hashOf(std::initializer_list<std::string_view> parts) {
  llvm::SHA256 hash;
  for (std::string_view part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

/// Whether `action` got through. The cache only saves time, so its failures aren't the caller's.
static bool succeeds(const std::function<void()> &action) {
  try {
    action();
    return true;
  } catch (const Error &) {
    return false;
  }
}

std::string isaac::fingerprintOf(const Program &program) { return hashOf({program.canonicalText}); }

Store::Store(std::filesystem::path directory, const Program &program, int64_t capacity)
    : fingerprint(fingerprintOf(program)), directory(std::move(directory)),
      kernel(program.signature.name), capacity(capacity) {}

std::string Store::binaryKey(const Problem &problem, const Target &target,
                             std::string_view schedule) const {
  return hashOf({toolchainIdentity(), fingerprint, problem.str(), target.gpu.name(),
                 target.needsCubin ? "cubin" : "ptx", schedule});
}

std::optional<Binary> Store::findBinary(const Problem &problem, const Target &target,
                                        std::string_view schedule) const {
  std::string key = binaryKey(problem, target, schedule);
  std::optional<Binary> binary;
  succeeds([&] {
    Database::read(directory, binariesSchema, [&](Database &database) {
      int64_t now = std::time(nullptr);
      int64_t used = now;
      database.run("SELECT contents, used FROM binaries WHERE key = ?", {key},
                   [&](const Database::Row &row) {
                     binary = readBinary(row.bytes(0));
                     used = row.integer(1);
                   });
      if (now - used > useResolutionSeconds)
        database.run("UPDATE binaries SET used = ? WHERE key = ?", {now, key});
    });
  });
  return binary;
}

void Store::putBinary(const Binary &binary, const Target &target, std::string_view schedule) const {
  if (directory.empty())
    return;
  std::string key = binaryKey(binary.problem, target, schedule);
  std::string bytes = serialize(binary);
  succeeds([&] {
    Database::write(directory, binariesSchema, [&](Database &database) {
      database.run("REPLACE INTO binaries VALUES(?, ?, ?, ?)",
                   {key, static_cast<int64_t>(bytes.size()), int64_t{std::time(nullptr)},
                    Database::Blob{bytes}});
      database.run("DELETE FROM binaries WHERE rowid IN (SELECT id FROM (SELECT rowid AS id,"
                   " sum(bytes) OVER (ORDER BY used DESC, rowid DESC) AS total FROM binaries)"
                   " WHERE total > ?)",
                   {capacity});
    });
  });
}

std::vector<TuningRecord> Store::results(const Target &target,
                                         const std::optional<std::string> &problem) {
  std::vector<TuningRecord> records;
  succeeds([&] {
    Database::read(directory, resultsSchema, [&](Database &database) {
      auto add = [&](const Database::Row &row) { records.push_back(readRecord(row)); };
      if (problem)
        database.run("SELECT * FROM results WHERE program = ? AND gpu = ? AND problem = ?",
                     {fingerprint, target.model, *problem}, add);
      else
        database.run("SELECT * FROM results WHERE program = ? AND gpu = ?",
                     {fingerprint, target.model}, add);
    });
  });
  std::lock_guard lock(mutex);
  for (const TuningRecord &record : unsaved)
    if (record.gpu == target.model && (!problem || record.problem == *problem))
      records.push_back(record);
  return records;
}

std::optional<TuningRecord> Store::findResult(const Problem &problem, const Target &target) {
  std::vector<TuningRecord> records = results(target, problem.str());
  return records.empty() ? std::nullopt : std::optional(records.back());
}

/// In doublings. Infinite for problems of other types or layouts.
static double distanceBetween(const Problem &a, const Problem &b) {
  auto layouts = [](Problem problem) {
    // Only which dimension is contiguous is kept of the strides.
    for (auto &[name, tensor] : problem.tensors)
      for (Problem::Value &stride : tensor.strides)
        stride = Problem::Value::fixed(stride.max == 1 ? 1 : 0);
    return problem.tensors;
  };
  if (a.types != b.types || layouts(a) != layouts(b))
    return INFINITY;
  double distance = 0;
  for (const auto &[name, value] : a.symbols) {
    auto other = b.symbols.find(name);
    if (other == b.symbols.end() ||
        (other->second.max != value.max && std::min(other->second.max, value.max) < 1))
      return INFINITY;
    if (other->second.max != value.max)
      distance += std::abs(
          std::log2(static_cast<double>(value.max) / static_cast<double>(other->second.max)));
  }
  return distance;
}

std::optional<std::string> Store::findNearbySchedule(const Problem &problem, const Target &target) {
  std::optional<std::string> nearest;
  double least = maxDoublings;
  for (const TuningRecord &record : results(target, std::nullopt)) {
    std::string error;
    std::optional<Problem> other = Problem::parse(record.problem, error);
    if (double distance = other ? distanceBetween(problem, *other) : INFINITY; distance <= least) {
      least = distance;
      nearest = record.schedule;
    }
  }
  return nearest;
}

void Store::putResult(const Target &target, const TuneResult &result) {
  TuningRecord record = {kernel,         fingerprint,     target.model,
                         result.problem, result.schedule, result.microseconds};
  bool saved = false;
  try {
    if (!directory.empty())
      Database::write(directory, resultsSchema,
                      [&](Database &database) { writeRecord(database, record, -INFINITY); });
    saved = !directory.empty();
  } catch (const Error &error) {
    std::fprintf(stderr, "isaac: this tuning result won't outlive the process: %s\n", error.what());
  }
  std::lock_guard lock(mutex);
  std::erase_if(unsaved, [&](const TuningRecord &old) {
    return old.gpu == record.gpu && old.problem == record.problem;
  });
  if (!saved)
    unsaved.push_back(std::move(record));
}
