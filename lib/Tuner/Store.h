#ifndef ISAAC_TUNER_STORE_H
#define ISAAC_TUNER_STORE_H

#include "Tuner/Build.h"
#include "isaac/Cache.h"
#include "isaac/Tuning.h"

#include <mutex>

namespace isaac {

/// What tuning results are stored under. Comments, spacing and other kernels don't change it.
std::string fingerprintOf(const Program &program);

/// One kernel's view of the cache folder. Where the folder can't be used, lookups find nothing and
/// the kernel carries on; tuning results are remembered here all the same.
class Store {
public:
  static constexpr int64_t defaultCapacity = int64_t{512} << 20;

  /// With an empty `directory`, nothing is read or written.
  Store(std::filesystem::path directory, const Program &program,
        int64_t capacity = defaultCapacity);

  const std::string fingerprint;
  const std::filesystem::path directory;

  /// An empty `schedule` stands for the model's choice.
  std::optional<Binary> findBinary(const Problem &problem, const Target &target,
                                   std::string_view schedule) const;
  /// Evicts the least recently used binaries to stay within the capacity in bytes.
  void putBinary(const Binary &binary, const Target &target, std::string_view schedule) const;

  std::optional<TuningRecord> findResult(const Problem &problem, const Target &target);
  /// That of the result of the region with this fingerprint, or empty.
  std::string findRegionSchedule(const std::string &region, const Target &target);
  /// Whether any kernel has been tuned for the target.
  bool hasResults(const Target &target);
  /// The winner of the most similar problem that differs only in its sizes, and by little.
  std::optional<std::string> findNearbySchedule(const Problem &problem, const Target &target);
  /// Warns on stderr if the result can't be saved, since it took time to find.
  void putResult(const Target &target, const TuneResult &result);

private:
  std::string binaryKey(const Problem &problem, const Target &target,
                        std::string_view schedule) const;
  /// Those of one problem, or of all.
  std::vector<TuningRecord> results(const std::string &program, const Target &target,
                                    const std::optional<std::string> &problem);

  Signature signature;
  std::optional<std::string> formerly;
  /// What the line numbers in the code depend on, if it has any.
  std::string lines;
  int64_t capacity;
  std::mutex mutex;
  std::vector<TuningRecord> unsaved;
};

} // namespace isaac

#endif // ISAAC_TUNER_STORE_H
