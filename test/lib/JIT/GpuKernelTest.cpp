// Compiled kernels and the tuner, through the CUDA driver.
#include "test/lib/JIT/GpuFixture.h"

#include <algorithm>
#include <thread>

using namespace isaac;
using namespace isaac::test;

using GpuKernel = GpuTest;

TEST_F(GpuKernel, RunsWhereItsTensorsAre) {
  Kernel rowSum = compile(rowSumSource);
  std::vector<float> host = pattern(30 * 50), sums(30);
  Buffer<float> x = upload(host), y(30);
  rowSum({x.view({30, 50})}, {y.view({30})});
  rowSum({TensorView(host.data(), {30, 50})}, {TensorView(sums.data(), {30})});
  EXPECT_EQ(download(y), rowSums(host, 30, 50));
  EXPECT_EQ(sums, rowSums(host, 30, 50));
  EXPECT_THAT([&] { rowSum({x.view({30, 50})}, {hostView(sums.data(), {30})}); },
              throwsWith<ArgumentError>("'x' is on a GPU, but 'y' is on the host"));
  EXPECT_THAT(
      [&] {
        compile(rowSumSource, {.device = Device::Cpu})({TensorView(x.data(), {30, 50})},
                                                       {y.view({30})});
      },
      throwsWith<ArgumentError>("'cpu' can't reach"));
}

TEST_F(GpuKernel, ThreadsThatRaceToAFirstCallCompileOnce) {
  Kernel rowSum = compile(rowSumSource);
  Buffer<float> x = upload(pattern(8 * 100));
  {
    std::vector<std::jthread> threads;
    threads.reserve(6);
    for (int i = 0; i < 6; ++i)
      threads.emplace_back([&] {
        Stream stream;
        Buffer<float> y(8);
        rowSum({x.view({8, 100})}, {y.view({8})}, {.stream = stream});
        EXPECT_EQ(download(y, stream), rowSums(pattern(8 * 100), 8, 100));
      });
  }
  EXPECT_EQ(rowSum.statistics().compiled, 1U);
}

TEST_F(GpuKernel, AGraphSurvivesTuningWhichIsRefusedInCapture) {
  Kernel rowSum = compile(rowSumSource);
  Buffer<float> x = upload(pattern(4 * 3000)), y(4);
  Stream stream;
  CapturedGraph graph(stream, [&] {
    EXPECT_THAT([&] { rowSum.tune({x.view({4, 3000})}, {}, {.stream = stream}); },
                throwsWith("can't tune while"));
    rowSum({x.view({4, 3000})}, {y.view({4})}, {.stream = stream});
  });
  rowSum.tune({x.view({4, 3000})}, {}, {.stream = stream, .budgetSeconds = 0.7});
  graph.replay(stream);
  EXPECT_EQ(download(y, stream), rowSums(pattern(4 * 3000), 4, 3000));
}

TEST_F(GpuKernel, TuningLeavesTheArgumentsAloneAndPicksATimedSchedule) {
  Kernel update =
      compile("kernel update(x: f32[M, N], inout c: f32[M]) { c[m] = c[m] + sum(x[m, n] for n) }");
  Buffer<float> x = upload(pattern(16 * 64)), c = upload(pattern(16));
  std::vector<Argument> arguments = {x.view({16, 64}), c.view({16})};
  TuneResult result = update.tune(arguments, {}, {.budgetSeconds = 1});
  EXPECT_EQ(download(x), pattern(16 * 64));
  EXPECT_EQ(download(c), pattern(16));
  auto winner = std::ranges::find(result.trials, result.schedule, &Trial::schedule);
  ASSERT_NE(winner, result.trials.end());
  EXPECT_EQ(winner->status, Trial::Status::Timed);
  EXPECT_GT(result.microseconds, 0.1);
  EXPECT_EQ(update.schedule(arguments), result.schedule);

  CheckResult verdict = update.check(arguments);
  EXPECT_TRUE(verdict.passed) << verdict.message;
  EXPECT_EQ(verdict.compared, 16);
  EXPECT_GT(update.time(arguments), 0.1);
  EXPECT_EQ(download(c), pattern(16));
}

TEST_F(GpuKernel, ACallWaitsForTheDependentLaunchBeforeIt) {
  Kernel increment =
      compile("kernel increment(x: f32[N]) -> (y: f32[N]) { y[i] = x[N - 1 - i] + 1 }");
  int64_t n = isMock() ? 300 : 1 << 20;
  Buffer<float> a(n), b(n);
  Stream stream;
  auto enqueue = [&] {
    for (int i = 0; i < 10; ++i) {
      increment({a.view({n})}, {b.view({n})}, {.stream = stream});
      increment({b.view({n})}, {a.view({n})}, {.stream = stream});
    }
  };
  a.zero(stream);
  enqueue();
  CapturedGraph graph(stream, enqueue);
  graph.replay(stream);
  EXPECT_THAT(download(a, stream), testing::Each(40));
}

TEST_F(GpuKernel, AProblemThatIsFirstMetInACaptureRunsAndIsTunedLater) {
  Kernel rowSum = compile(rowSumSource, {.cacheDirectory = folder});
  Buffer<float> x = upload(std::vector<float>(4 * 8, 1)), y(4);
  Stream stream;
  auto call = [&] { rowSum({x.view({4, 8})}, {y.view({4})}, {.stream = stream}); };
  TuningScope tuning;
  CapturedGraph graph(stream, call);
  EXPECT_THAT(Cache(folder).list(), testing::IsEmpty());
  call();
  EXPECT_EQ(Cache(folder).list().size(), 1U);
  y.zero(stream);
  graph.replay(stream);
  EXPECT_THAT(download(y, stream), testing::Each(8));
}
