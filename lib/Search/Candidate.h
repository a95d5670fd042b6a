#ifndef ISAAC_SEARCH_CANDIDATE_H
#define ISAAC_SEARCH_CANDIDATE_H

#include <string>

namespace isaac {

/// A schedule, and the time that the cost model expects of it.
struct Candidate {
  /// A textual pass pipeline, to be run after `isaac-specialize`.
  std::string schedule;
  double predictedMicroseconds = 0;
};

} // namespace isaac

#endif // ISAAC_SEARCH_CANDIDATE_H
