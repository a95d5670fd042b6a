#ifndef ISAAC_TUNER_CLIMBER_H
#define ISAAC_TUNER_CLIMBER_H

#include "Search/Candidate.h"

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace isaac {

/// Decides which schedule to try next. It compiles and times nothing itself.
///
/// Two picks in three climb: they are untried neighbours of the fastest schedule so far, or failing
/// that of a close runner-up. The third goes down the model's ranking, which may lead to another
/// hill.
class Climber {
public:
  using Neighbours = std::function<std::vector<Candidate>(const std::string &)>;

  Climber(std::vector<Candidate> ranked, Neighbours neighbours);

  /// Starts from a schedule that won a nearby problem. Nothing is then tried but it, its neighbours
  /// and the model's first choice, unless one of those beats it.
  void seed(const std::string &schedule);

  /// Nothing if there is nothing to try until more results are in. No schedule is given twice.
  std::optional<Candidate> next();

  /// `microseconds` is infinite for a schedule that couldn't run.
  void report(const std::string &schedule, double microseconds);

private:
  std::optional<Candidate> takeUntried(std::deque<Candidate> &queue);
  std::optional<Candidate> takeNeighbourOf(const std::string &schedule);
  std::optional<Candidate> climb();
  bool seedHolds() const;

  std::deque<Candidate> first;
  std::deque<Candidate> ranked;
  Neighbours findNeighbours;
  std::optional<std::string> seeded;
  std::optional<double> seedTime;
  size_t picks = 0;
  std::set<std::string> tried;
  std::multimap<double, std::string> byTime;
  std::map<std::string, std::deque<Candidate>> neighbours;
};

} // namespace isaac

#endif // ISAAC_TUNER_CLIMBER_H
