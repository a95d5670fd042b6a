// What differs between drivers and contexts. mock-driver.test runs these on several.
#include "test/lib/JIT/GpuFixture.h"

#include <sys/wait.h>
#include <unistd.h>

using namespace isaac;
using namespace isaac::test;

using GpuDriver = GpuTest;

/// A sum that is quickest in the largest clusters.
constexpr int64_t longRow = 1 << 16;

TEST_F(GpuDriver, EveryScheduleKeepsToTheContextsClusters) {
  Kernel rowSum = compile(rowSumSource);
  std::vector<float> host = pattern(longRow);
  Buffer<float> x = upload(host), y(1);
  Arguments arguments = {x.view({1, longRow})};
  size_t largeClusters = 0;
  for (const std::string &schedule : rowSum.schedules(arguments))
    if (schedule.find("split=16") != std::string::npos && largeClusters++ == 0)
      rowSum(arguments, {y.view({1})}, {.schedule = schedule});
  if (isMock())
    EXPECT_EQ(largeClusters == 0, std::getenv("ISAAC_MOCK_MULTIPROCESSORS") != nullptr);
  rowSum(arguments, {y.view({1})});
  EXPECT_EQ(download(y), rowSums(host, 1, longRow));
}

TEST_F(GpuDriver, AnArchiveWithTooLargeClustersIsRefused) {
  if (!isMock() || !std::getenv("ISAAC_MOCK_MULTIPROCESSORS"))
    return;
  Kernel whole = compile(rowSumSource, {.device = Device::Sim});
  Arguments described = {TensorView(nullptr, ElementType::F32, {1, longRow})};
  ArchiveWriter writer;
  for (const std::string &schedule : whole.schedules(described))
    if (schedule.find("split=16") != std::string::npos) {
      writer.add(whole, described, {}, {.schedule = schedule});
      break;
    }
  writer.write(folder / "whole.bin");
  Buffer<float> x(longRow), y(1);
  EXPECT_THAT([&] { load(folder / "whole.bin")({x.view({1, longRow})}, {y.view({1})}); },
              throwsWith<ArgumentError>("clusters of 16 blocks are too large"));
}

TEST_F(GpuDriver, AForkedChildIsToldSo) {
  Kernel rowSum = compile(rowSumSource);
  Buffer<float> x(4), y(1);
  pid_t child = fork();
  if (child == 0) {
    EXPECT_THAT([&] { rowSum({x.view({1, 4})}, {y.view({1})}); }, throwsWith("was forked"));
    EXPECT_THAT([&] { rowSum({TensorView(x.data(), {1, 4})}, {TensorView(y.data(), {1})}); },
                throwsWith("was forked"));
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(DISABLED_OldDriver, IsNamedAndNoPointerIsTakenForTheHosts) {
  Kernel rowSum = compile(rowSumSource, {.useCache = false});
  std::vector<float> x = {1, 2}, y(1);
  EXPECT_THAT([] { Buffer<float>(1); }, throwsWith("is for CUDA 12.0, and ISAAC needs driver 535"));
  EXPECT_THAT([&] { rowSum({TensorView(x.data(), {1, 2})}, {TensorView(y.data(), {1})}); },
              throwsWith("needs driver 535"));
  rowSum({hostView(x.data(), {1, 2})}, {hostView(y.data(), {1})});
  EXPECT_EQ(y[0], 3);
}
