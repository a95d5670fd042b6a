#include "isaac/Tuning.h"

#include <atomic>
#include <cstdlib>

using namespace isaac;

static std::atomic<int> openScopes = 0;

TuningScope::TuningScope() { ++openScopes; }

TuningScope::~TuningScope() { --openScopes; }

bool TuningScope::isActive() {
  static const bool isAlways = [] {
    const char *value = std::getenv("ISAAC_TUNE");
    return value && *value && std::string_view(value) != "0";
  }();
  return isAlways || openScopes.load(std::memory_order_relaxed) > 0;
}
