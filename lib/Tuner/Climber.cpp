#include "Tuner/Climber.h"

#include <algorithm>
#include <cmath>

using namespace isaac;

/// Runners-up within this factor of the fastest are climbed from too.
constexpr double closeFactor = 1.1;
/// A seed holds unless it is beaten by more than timing's noise.
constexpr double noiseFactor = 1.02;

Climber::Climber(std::vector<Candidate> ranked, Neighbours neighbours)
    : ranked(ranked.begin(), ranked.end()), findNeighbours(std::move(neighbours)) {}

void Climber::seed(const std::string &schedule) {
  seeded = schedule;
  auto known = std::ranges::find(ranked, schedule, &Candidate::schedule);
  first = {known == ranked.end() ? Candidate{schedule} : *known, ranked.front()};
}

std::optional<Candidate> Climber::takeUntried(std::deque<Candidate> &queue) {
  while (!queue.empty()) {
    Candidate candidate = std::move(queue.front());
    queue.pop_front();
    if (tried.insert(candidate.schedule).second)
      return candidate;
  }
  return std::nullopt;
}

std::optional<Candidate> Climber::takeNeighbourOf(const std::string &schedule) {
  auto [entry, isNew] = neighbours.try_emplace(schedule);
  if (isNew) {
    std::vector<Candidate> found = findNeighbours(schedule);
    std::ranges::sort(found, {}, &Candidate::predictedMicroseconds);
    entry->second.assign(found.begin(), found.end());
  }
  return takeUntried(entry->second);
}

std::optional<Candidate> Climber::climb() {
  for (const auto &[time, schedule] : byTime) {
    if (time > closeFactor * byTime.begin()->first)
      break;
    if (std::optional<Candidate> candidate = takeNeighbourOf(schedule))
      return candidate;
  }
  return std::nullopt;
}

bool Climber::seedHolds() const {
  if (!seeded)
    return false;
  return !seedTime ||
         (std::isfinite(*seedTime) && *seedTime <= noiseFactor * byTime.begin()->first);
}

std::optional<Candidate> Climber::next() {
  if (std::optional<Candidate> candidate = takeUntried(first))
    return candidate;
  if (seedHolds())
    return takeNeighbourOf(*seeded);
  if (++picks % 3 != 0)
    if (std::optional<Candidate> candidate = climb())
      return candidate;
  if (std::optional<Candidate> candidate = takeUntried(ranked))
    return candidate;
  return climb();
}

void Climber::report(const std::string &schedule, double microseconds) {
  if (schedule == seeded)
    seedTime = microseconds;
  if (std::isfinite(microseconds))
    byTime.emplace(microseconds, schedule);
}
