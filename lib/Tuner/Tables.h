// The two files of a cache folder.
#ifndef ISAAC_TUNER_TABLES_H
#define ISAAC_TUNER_TABLES_H

#include "Tuner/CacheFile.h"
#include "isaac/Cache.h"

namespace isaac {

/// The index covers the sizes, so that eviction reads no blob.
inline constexpr CacheFile binariesFile = {
    "binaries.sqlite", 1, "binaries",
    "CREATE TABLE binaries(key TEXT PRIMARY KEY, bytes INTEGER, used INTEGER, contents BLOB);"
    "CREATE INDEX by_use ON binaries(used, bytes)",
    true};

inline constexpr CacheFile resultsFile = {
    "tuning.sqlite", 1, "results",
    "CREATE TABLE results(kernel TEXT, program TEXT, gpu TEXT, problem TEXT, schedule TEXT,"
    " microseconds REAL, PRIMARY KEY(program, gpu, problem))",
    false};

/// From a row of `SELECT * FROM results`.
inline TuningRecord readRecord(const Database::Row &row) {
  return {row.bytes(0), row.bytes(1), row.bytes(2), row.bytes(3), row.bytes(4), row.real(5)};
}

/// Replaces a stored result that is slower than `ifSlowerThan`. Returns whether it was written.
inline bool writeRecord(Database &database, const TuningRecord &record, double ifSlowerThan) {
  return database.run("INSERT INTO results VALUES(?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT(program, "
                      "gpu, problem) DO UPDATE"
                      " SET schedule = ?5, microseconds = ?6 WHERE microseconds > ?7",
                      {record.kernel, record.program, record.gpu, record.problem, record.schedule,
                       record.microseconds, ifSlowerThan}) > 0;
}

} // namespace isaac

#endif // ISAAC_TUNER_TABLES_H
