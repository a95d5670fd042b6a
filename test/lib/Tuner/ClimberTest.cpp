#include "Tuner/Climber.h"

#include <gmock/gmock.h>

#include <cmath>

using namespace isaac;

/// Schedules are the numbers 0 to 99, ranked in that order, and each neighbours the next.
static Climber lineClimber() {
  std::vector<Candidate> ranked;
  ranked.reserve(100);
  for (int i = 0; i < 100; ++i)
    ranked.push_back({std::to_string(i), 1.0 + i});
  auto neighbours = [ranked](const std::string &schedule) {
    int i = std::stoi(schedule);
    return std::vector{ranked[std::max(i - 1, 0)], ranked[std::min(i + 1, 99)]};
  };
  return {ranked, neighbours};
}

static std::vector<int> explore(Climber climber, const std::function<double(int)> &time,
                                size_t limit = 1000) {
  std::vector<int> tried;
  for (std::optional<Candidate> next; tried.size() < limit && (next = climber.next());) {
    tried.push_back(std::stoi(next->schedule));
    climber.report(next->schedule, time(tried.back()));
  }
  return tried;
}

static double valleyAt60(int i) { return 1 + std::abs(i - 60); }

TEST(Climber, TriesEachScheduleOnceStartingWithTheModelsChoice) {
  std::vector<int> tried = explore(lineClimber(), valleyAt60);
  EXPECT_EQ(tried.front(), 0);
  EXPECT_EQ(tried.size(), 100U);
  EXPECT_EQ(std::set(tried.begin(), tried.end()).size(), 100U);
}

TEST(Climber, ASeedThatIsALocalMinimumEndsIt) {
  Climber climber = lineClimber();
  climber.seed("60");
  EXPECT_THAT(explore(climber, valleyAt60), testing::UnorderedElementsAre(60, 0, 59, 61));
}

TEST(Climber, ASeedThatIsBeatenIsClimbedFrom) {
  Climber climber = lineClimber();
  climber.seed("50");
  EXPECT_THAT(explore(climber, valleyAt60, 20), testing::Contains(60));
}

TEST(Climber, GoesOnPastASeedThatFails) {
  Climber climber = lineClimber();
  climber.seed("60");
  EXPECT_EQ(explore(climber, [](int i) { return i == 60 ? INFINITY : valleyAt60(i); }).size(),
            100U);
}
