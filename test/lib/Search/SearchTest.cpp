#include "Compiler/Compiler.h"
#include "Search/Choice.h"

#include <gmock/gmock.h>

#include <set>

using namespace testing;
using mlir::isaac::Choice;
using mlir::isaac::Schedule;

namespace {

isaac::Schedules search(size_t kernel, std::string_view problem, const char *gpu = "sm_90a") {
  static const std::vector<isaac::Program> programs = isaac::parsePrograms(
      "kernel product<T>(a: T[M, K], b: T[K, N]) -> (c: T[M, N]) {\n"
      "  c[m, n] = sum(a[m, k] * b[k, n] for k) }\n"
      "kernel rows(x: f32[M, N]) -> (y: f32[M]) { y[m] = sum(x[m, n] for n) }\n"
      "kernel masked(x: f32[B, N], t: f32[N]) -> (y: f32[B, N]) { y[b, n] = x[b, n] + t[n] }\n"
      "kernel weighed(z: bf16[M, V], w: bf16[V, K], top: f32[M], g: f32[M], label: i64[M])\n"
      "    -> (y: bf16[M, K]) {\n"
      "  let p[m, v] = bf16(where(label[m] == v, -g[m], 0) + g[m] * exp(z[m, v] - top[m]))\n"
      "  y[m, k] = sum(p[m, v] * w[v, k] for v) }\n"
      "kernel batched(a: f32[B, 3, 3], b: f32[B, 3, 3]) -> (c: f32[B, 3, 3]) {\n"
      "  c[i, m, n] = sum(a[i, m, k] * b[i, k, n] for k) }\n",
      "search.isaac");
  std::string error;
  return {programs.at(kernel), isaac::Problem::parse(problem, error).value(),
          isaac::findGpu(gpu).value()};
}

Schedule parse(const std::string &text) { return Schedule::parse(text).value(); }

Choice getFirstChoice(size_t kernel, std::string_view problem) {
  return parse(search(kernel, problem).ranked(1).front().schedule).choices.front();
}

constexpr const char *tiled = "isaac-fuse,isaac-tile{launch=0 sizes=4,128 split=2},"
                              "isaac-assign-layouts{launch=0 wgmma=true warps=4,2},"
                              "isaac-promote-shared{launch=0 reads=tma}";

TEST(Schedule, ReadsEachKindOfOption) {
  Schedule schedule = parse(tiled);
  EXPECT_EQ(schedule.variant, "isaac-fuse");
  ASSERT_THAT(schedule.choices, SizeIs(1));
  const Choice &choice = schedule.choices.front();
  EXPECT_THAT(choice.sizes, ElementsAre(4, 128));
  EXPECT_EQ(choice.split, 2);
  EXPECT_TRUE(choice.wgmma);
  EXPECT_EQ(choice.rowWarps, 4);
  EXPECT_EQ(choice.columnWarps, 2);
  EXPECT_EQ(choice.reads, mlir::isaac::Staging::Tma);
  EXPECT_FALSE(choice.isPipelined());
}

TEST(Schedule, RefusesWhatTheSearchDoesNotPrint) {
  for (const auto &[from, to] : {std::pair<std::string, std::string>("4,128", "4,x"),
                                 {"4,128", ""},
                                 {"4,128", "99999999999999999999"},
                                 {"split=2", "split=2,2"},
                                 {"split=2", "spilt=2"},
                                 {"4,2", "4"},
                                 {"=true", "=7"},
                                 {"tma}", "tma"},
                                 {"tma}", "tma},cse"},
                                 {"launch=0 reads", "launch=1 reads"}}) {
    std::string text = tiled;
    EXPECT_FALSE(Schedule::parse(text.replace(text.find(from), from.size(), to))) << text;
  }
}

TEST(Schedule, CountsEachValueThatDiffers) {
  Choice choice = parse(tiled).choices.front(), other = choice;
  EXPECT_EQ(countDifferences(choice, other), 0U);
  other.sizes = {4, 64, 8};
  other.swap = true;
  EXPECT_EQ(countDifferences(choice, other), 3U);
}

TEST(Search, RanksDistinctSchedulesOfSeveralVariantsAndTiles) {
  for (const char *gpu : {"sm_90a", "sm_80"}) {
    std::vector<isaac::Candidate> ranked = search(0, "T=f32 M=500 N=300 K=4000", gpu).ranked(30);
    std::set<std::string> texts, variants;
    std::set<mlir::isaac::Sizes> tiles;
    for (const isaac::Candidate &candidate : ranked) {
      Schedule schedule = parse(candidate.schedule);
      texts.insert(candidate.schedule);
      variants.insert(schedule.variant);
      for (const Choice &choice : schedule.choices)
        if (choice.isPipelined())
          tiles.insert(choice.sizes);
    }
    EXPECT_THAT(texts, SizeIs(30)) << gpu;
    EXPECT_THAT(variants, SizeIs(Ge(2))) << gpu;
    EXPECT_THAT(tiles, SizeIs(Ge(5))) << gpu;
  }
}

TEST(Search, StartsAShortListAsTheLongOne) {
  const char *problem = "T=f16 M=333 N=777 K=1001";
  EXPECT_EQ(search(0, problem).ranked(1).front().schedule,
            search(0, problem).ranked().front().schedule);
}

TEST(Search, PredictsAboutTheRooflineFarFromTheTimings) {
  // 64 GiB at the H100's 3.35 TB/s.
  EXPECT_THAT(search(1, "M=262144 N=65536").ranked(1).front().predictedMicroseconds / 20513,
              AllOf(Gt(0.7), Lt(1.6)));
}

TEST(Search, PredictsByTheMemoryOfThePart) {
  auto predict = [](const char *gpu) {
    return search(1, "M=262144 N=65536", gpu).ranked(1).front().predictedMicroseconds;
  };
  EXPECT_NEAR(predict("sm_90a") / predict("sm_90a:132:16:4814:60"), 4814.0 / 3352, 0.15);
}

TEST(Search, PredictsThatPartsOfALoopReadAllOfIt) {
  // 400 MB at the H100's 3.35 TB/s, in parts of which the last is short.
  std::vector<isaac::Candidate> ranked = search(1, "M=1 N=100000007").ranked(1);
  EXPECT_THAT(ranked.front().schedule, HasSubstr("parts="));
  EXPECT_GT(ranked.front().predictedMicroseconds, 119);
}

TEST(Search, PredictsWhatAnH100Took) {
  // The quickest schedule that was timed.
  for (auto [problem, microseconds] : {std::pair("T=f16 M=4096 N=4096 K=4096", 182.9),
                                       {"T=f16 M=1500 N=1024 K=2048", 11.5},
                                       {"T=bf16 M=3001 N=1501 K=2503", 49.9},
                                       {"T=f16 M=64 N=4096 K=4096", 13.3},
                                       {"T=f32 M=960 N=3376 K=604", 42.8},
                                       {"T=f16 M=1 N=128 K=1408", 1.9}})
    EXPECT_THAT(search(0, problem).ranked(1).front().predictedMicroseconds / microseconds,
                AllOf(Gt(0.75), Lt(1.25)))
        << problem;
}

TEST(Search, RunsTogetherTheTilesThatShareALargeRead) {
  for (const isaac::Candidate &candidate : search(2, "B=3 N=50000000").ranked()) {
    Choice choice = parse(candidate.schedule).choices.front();
    EXPECT_TRUE(choice.sizes[0] >= 3 || choice.tileOrder.front() == 0) << candidate.schedule;
  }
  EXPECT_THAT(getFirstChoice(2, "B=1000 N=50000").tileOrder, ElementsAre(1, 0));
}

TEST(Search, LooksNoFurtherAheadThanTheCacheHolds) {
  double most = 0;
  for (const isaac::Candidate &candidate : search(1, "M=20000 N=8192").ranked())
    if (Schedule schedule = parse(candidate.schedule); schedule.choices.size() == 1) {
      const Choice &choice = schedule.choices.front();
      most = std::max(most, 4.0 * 8192 * double(choice.sizes[0] * choice.lookahead) /
                                double(choice.split));
    }
  EXPECT_THAT(most, AllOf(Gt(1e6), Lt(25e6)));
}

TEST(Search, WalksInBandsOnlyWhereASideWouldLeaveTheCache) {
  EXPECT_GT(getFirstChoice(0, "T=f16 M=8192 N=8192 K=8192").band, 0);
  EXPECT_EQ(getFirstChoice(0, "T=f16 M=16384 N=4096 K=512").band, 0);
}

TEST(Search, ComputesACostlyOperandOnceForManyColumns) {
  // On an H100 that took 352 us, and the best of those that compute it for each tile 397.
  EXPECT_THAT(search(3, "M=8192 V=12800 K=768").ranked(1).front().schedule, HasSubstr("repack="));
}

TEST(Search, GivesATileWholeSectorsOfSmallMatrices) {
  EXPECT_THAT(getFirstChoice(4, "B=500000").sizes, ElementsAre(Ge(8), 3, 3, 3));
}

TEST(Search, FindsNeighboursThatChangeOneLaunchALittle) {
  isaac::Schedules schedules = search(0, "T=f16 M=333 N=777 K=1001");
  std::string center = schedules.ranked(1).front().schedule;
  std::vector<isaac::Candidate> neighbours = schedules.neighbours(center);
  ASSERT_THAT(neighbours, SizeIs(Ge(8)));
  for (const isaac::Candidate &neighbour : neighbours) {
    std::vector<size_t> changes;
    Schedule from = parse(center), to = parse(neighbour.schedule);
    for (auto [before, after] : llvm::zip_equal(from.choices, to.choices))
      if (size_t count = countDifferences(before, after))
        changes.push_back(count);
    EXPECT_THAT(changes, ElementsAre(Le(5U))) << neighbour.schedule;
  }
}

TEST(Search, FindsNeighboursOfAnotherProblemsSchedule) {
  std::string other = search(1, "M=4096 N=4096").ranked(1).front().schedule;
  isaac::Schedules schedules = search(1, "M=4100 N=4000");
  EXPECT_THAT(schedules.neighbours(other), Not(IsEmpty()));
  EXPECT_THAT(schedules.neighbours(other + ",cse"), IsEmpty());
  EXPECT_THAT(schedules.neighbours(tiled), IsEmpty());
}

} // namespace
