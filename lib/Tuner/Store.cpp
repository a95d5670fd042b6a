#include "Tuner/Store.h"

#include "Execution/Serialize.h"
#include "Tuner/Migration.h"
#include "Tuner/Tables.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

#include <algorithm>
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
      signature(program.signature), formerly(formerFingerprint(program)),
      lines(wantsLineInfo() ? hashOf({program.fileName, *program.source}) : ""),
      capacity(capacity) {}

std::string Store::binaryKey(const Problem &problem, const Target &target,
                             std::string_view schedule) const {
  return hashOf({toolchainIdentity(), fingerprint, lines, problem.str(), target.gpu.name(),
                 target.needsCubin ? "cubin" : "ptx", schedule});
}

std::optional<Binary> Store::findBinary(const Problem &problem, const Target &target,
                                        std::string_view schedule) const {
  std::string key = binaryKey(problem, target, schedule);
  std::optional<Binary> binary;
  succeeds([&] {
    int64_t now = std::time(nullptr);
    int64_t used = now;
    binariesFile.read(directory, [&](Database &database) {
      database.run("SELECT contents, used FROM binaries WHERE key = ?", {key},
                   [&](const Database::Row &row) {
                     binary = readBinary(row.bytes(0));
                     used = row.integer(1);
                   });
    });
    if (now - used > useResolutionSeconds)
      binariesFile.write(directory, [&](Database &database) {
        database.run("UPDATE binaries SET used = ? WHERE key = ?", {now, key});
      });
  });
  return binary;
}

void Store::putBinary(const Binary &binary, const Target &target, std::string_view schedule) const {
  // Where the assembler is there but couldn't run, the next process should try again.
  bool lacksCubin =
      target.needsCubin && std::ranges::any_of(binary.plan.steps, [&](const Plan::Step &step) {
        return binary.modules[step.module].cubin.empty();
      });
  if (directory.empty() || (lacksCubin && mayHaveAssembler()))
    return;
  std::string key = binaryKey(binary.problem, target, schedule);
  std::string bytes = serialize(binary);
  succeeds([&] {
    binariesFile.write(directory, [&](Database &database) {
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

std::vector<TuningRecord> Store::results(const std::string &program, const Target &target,
                                         const std::optional<std::string> &problem) {
  std::vector<TuningRecord> records;
  succeeds([&] {
    resultsFile.read(directory, [&](Database &database) {
      records.clear();
      auto add = [&](const Database::Row &row) { records.push_back(readRecord(row)); };
      if (problem)
        database.run("SELECT * FROM results WHERE program = ? AND gpu = ? AND problem = ?",
                     {program, target.model, *problem}, add);
      else
        database.run("SELECT * FROM results WHERE program = ? AND gpu = ?", {program, target.model},
                     add);
    });
  });
  std::lock_guard lock(mutex);
  for (const TuningRecord &record : unsaved)
    if (record.program == program && record.gpu == target.model &&
        (!problem || record.problem == *problem))
      records.push_back(record);
  return records;
}

std::optional<TuningRecord> Store::findResult(const Problem &problem, const Target &target) {
  std::vector<TuningRecord> records = results(fingerprint, target, problem.str());
  if (records.empty() && formerly)
    if (std::optional<Problem> former = formerProblem(signature, problem))
      records = results(*formerly, target, former->str());
  return records.empty() ? std::nullopt : std::optional(records.back());
}

std::string Store::findRegionSchedule(const std::string &region, const Target &target) {
  std::vector<TuningRecord> records = results(region, target, Problem().str());
  return records.empty() ? "" : records.back().schedule;
}

bool Store::hasResults(const Target &target) {
  bool found = false;
  succeeds([&] {
    resultsFile.read(directory, [&](Database &database) {
      database.run("SELECT 1 FROM results WHERE gpu = ? LIMIT 1", {target.model},
                   [&](const Database::Row &) { found = true; });
    });
  });
  std::lock_guard lock(mutex);
  return found || !unsaved.empty();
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
  for (const TuningRecord &record : results(fingerprint, target, std::nullopt)) {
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
  std::lock_guard lock(mutex);
  std::erase_if(unsaved, [&](const TuningRecord &old) {
    return old.gpu == target.model && old.problem == result.problem;
  });
  unsaved.push_back({signature.name, fingerprint, target.model, result.problem, result.schedule,
                     result.microseconds});
  if (directory.empty())
    return;
  try {
    resultsFile.write(directory, [&](Database &database) {
      for (const TuningRecord &record : unsaved)
        writeRecord(database, record, -INFINITY);
    });
    unsaved.clear();
  } catch (const Error &error) {
    std::fprintf(stderr, "isaac: this tuning result won't outlive the process: %s\n", error.what());
  }
}
