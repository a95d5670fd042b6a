#include "Tuner/Store.h"
#include "Tuner/Tables.h"
#include "test/lib/JIT/Fixtures.h"

#include <csignal>
#include <fstream>

#include <sys/resource.h>
#include <sys/wait.h>

using namespace isaac;
using namespace isaac::test;

namespace {
class StoreTest : public FolderTest {
protected:
  static Problem problem(const std::string &text) {
    std::string error;
    return Problem::parse(text, error).value();
  }
  static Binary binary(int size, size_t bytes = 100) {
    return {.problem = problem("N=" + std::to_string(size)),
            .modules = {{std::string(bytes, 'p')}}};
  }
  bool holds(const Store &store, int size) const {
    return store.findBinary(binary(size).problem, target, "").has_value();
  }

  static pid_t inChild(const std::function<void()> &action) {
    pid_t child = fork();
    if (child == 0) {
      action();
      _exit(0);
    }
    return child;
  }
  static int statusOf(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    return status;
  }

  Program program = {.signature = {.name = "f"}, .canonicalText = "f"};
  Target target = {defaultGpu(), "H100"};
};
} // namespace

TEST_F(StoreTest, TheKeyCoversWhatTheCodeDependsOn) {
  Store store(folder, program);
  store.putBinary(binary(1), target, "");
  EXPECT_EQ(store.findBinary(problem("N=1"), target, ""), binary(1));
  EXPECT_FALSE(store.findBinary(problem("N=1 x.align=4"), target, ""));
  EXPECT_FALSE(store.findBinary(problem("N=1"), target, "pinned"));
  EXPECT_FALSE(store.findBinary(problem("N=1"), {*findGpu("sm_90a:114")}, ""));
  EXPECT_FALSE(store.findBinary(problem("N=1"), {defaultGpu(), "", false}, ""));
  EXPECT_FALSE(holds(Store(folder, {.canonicalText = "g"}), 1));
}

TEST_F(StoreTest, OldBinariesAreEvictedAndTheFileStaysSmall) {
  Store store(folder, program, 350000);
  for (int i = 0; i < 20; ++i)
    store.putBinary(binary(i, 100000), target, "");
  EXPECT_TRUE(holds(store, 17));
  EXPECT_FALSE(holds(store, 16));
  EXPECT_LT(std::filesystem::file_size(folder / "binaries.sqlite"), 500000U);
  Cache(folder).clearBinaries();
  EXPECT_LT(std::filesystem::file_size(folder / "binaries.sqlite"), 50000U);
}

TEST_F(StoreTest, ADamagedBinaryIsAMiss) {
  Store store(folder, program);
  store.putBinary(binary(1, 20000), target, "");
  std::fstream file(folder / "binaries.sqlite");
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  file.seekp(static_cast<std::streamoff>(bytes.rfind("pppp"))).put('q').flush();
  EXPECT_FALSE(holds(store, 1));
}

TEST_F(StoreTest, RacingProcessesLoseNothing) {
  std::vector<pid_t> children;
  children.reserve(4);
  for (int id = 0; id < 4; ++id)
    children.push_back(inChild([&] {
      Store store(folder, program);
      for (int i = 0; i < 5; ++i) {
        store.putBinary(binary((id * 5) + i), target, "");
        store.putResult(target, {"N=" + std::to_string((id * 5) + i), "s", 1});
      }
    }));
  for (pid_t child : children)
    EXPECT_EQ(statusOf(child), 0);
  EXPECT_EQ(Cache(folder).usage().binaries, 20);
  EXPECT_EQ(Cache(folder).list().size(), 20U);
}

TEST_F(StoreTest, AKillInMidWriteLeavesTheOldResults) {
  Store(folder, program).putResult(target, {"N=1", "kept", 1});
  int status = statusOf(inChild([&] {
    resultsFile.write(folder, [](Database &database) {
      // Larger than SQLite's page cache, so that it reaches the file.
      database.run("UPDATE results SET schedule = ?", {std::string(8 << 20, 'x')});
      raise(SIGKILL);
    });
  }));
  EXPECT_TRUE(WIFSIGNALED(status));
  EXPECT_EQ(Store(folder, program).findResult(problem("N=1"), target).value().schedule, "kept");
}

TEST_F(StoreTest, AFullDiskLosesOnlyTheNewBinary) {
  Store store(folder, program);
  store.putBinary(binary(1), target, "");
  EXPECT_EQ(statusOf(inChild([&] {
              signal(SIGXFSZ, SIG_IGN);
              rlimit limit = {100000, 100000};
              setrlimit(RLIMIT_FSIZE, &limit);
              store.putBinary(binary(2, 500000), target, "");
            })),
            0);
  EXPECT_TRUE(holds(store, 1));
  EXPECT_FALSE(holds(store, 2));
}

TEST_F(StoreTest, DamagedResultsAreSetAsideAndNewerOnesAreLeftAlone) {
  std::ofstream(folder / "tuning.sqlite") << std::string(5000, 'x');
  Store store(folder, program);
  store.putResult(target, {"N=1", "s", 1});
  EXPECT_EQ(std::filesystem::file_size(folder / "tuning.sqlite.damaged"), 5000U);
  resultsFile.write(folder, [](Database &database) { database.run("PRAGMA user_version = 2"); });
  EXPECT_THAT([&] { Cache(folder).clearResults(); }, throwsWith("newer ISAAC"));
  testing::internal::CaptureStderr();
  store.putResult(target, {"N=2", "remembered", 1});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("won't outlive"));
  EXPECT_EQ(store.findResult(problem("N=2"), target).value().schedule, "remembered");
}

TEST_F(StoreTest, FindsTheNearestSimilarProblem) {
  Store store(folder, program);
  store.putResult(target, {"T=f16 M=1000 N=64", "far", 1});
  store.putResult(target, {"T=f16 M=1500 N=64", "near", 1});
  EXPECT_EQ(store.findNearbySchedule(problem("T=f16 M=1400 N=64"), target), "near");
  EXPECT_FALSE(store.findNearbySchedule(problem("T=f16 M=1400 N=640"), target));
  EXPECT_FALSE(store.findNearbySchedule(problem("T=f32 M=1400 N=64"), target));
  EXPECT_FALSE(store.findNearbySchedule(problem("T=f16 M=1400 N=64 a.strides=1:1400"), target));
  EXPECT_FALSE(store.findNearbySchedule(problem("T=f16 M=1400 N=64"), {defaultGpu(), "H200"}));
}

TEST_F(StoreTest, MergingKeepsTheFasterResult) {
  Store mine(folder / "mine", program), theirs(folder / "theirs", program);
  mine.putResult(target, {"N=1", "mine", 1});
  mine.putResult(target, {"N=2", "mine", 5});
  for (const char *text : {"N=1", "N=2", "N=3"})
    theirs.putResult(target, {text, "it's \"theirs\"; --", 2});
  EXPECT_EQ(Cache(folder / "mine").merge("\xEF\xBB\xBF" + Cache(folder / "theirs").exportResults()),
            2U);
  EXPECT_EQ(mine.findResult(problem("N=1"), target).value().schedule, "mine");
  EXPECT_EQ(mine.findResult(problem("N=2"), target).value().schedule, "it's \"theirs\"; --");
}

TEST_F(StoreTest, ReadsFormatOneAndNamesWhatIsWrongWithOthers) {
  Cache cache(folder);
  std::string head = R"({"format": "isaac-tuning-results", "version": )";
  EXPECT_EQ(
      cache.merge(
          head +
          R"(1, "results": [{"kernel": "f", "program": "00", "gpu": "H100", "problem": "N=1", "schedule": "s", "microseconds": 2}]})"),
      1U);
  EXPECT_THAT(cache.list(), testing::ElementsAre(TuningRecord{"f", "00", "H100", "N=1", "s", 2}));
  EXPECT_THAT([&] { cache.merge(head + R"(2, "results": []})"); }, throwsWith("newer ISAAC"));
  EXPECT_THAT([&] { cache.merge(head + R"(1, "results": [{"kernel": "f"}]})"); },
              throwsWith("results[0].program"));
  EXPECT_THAT([&] { cache.merge("kernel,problem"); }, throwsWith("expected JSON"));
  EXPECT_THAT([&] { cache.merge(std::string(1 << 20, '[')); }, throwsWith("too deeply"));
}
