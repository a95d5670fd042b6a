#include "Tuner/Reference.h"
#include "JIT/KernelImpl.h"
#include "test/lib/JIT/Fixtures.h"

#include <cstring>

using namespace isaac;
using namespace isaac::test;

namespace {
class ReferenceTest : public testing::Test {
protected:
  /// Judges `y` as the row sums of `x`, on `samples` of its elements.
  CheckResult judge(size_t samples) {
    Program program = parsePrograms(std::string(rowSumSource), "test").front();
    Binder binder(program.signature);
    std::vector<Argument> arguments = {hostView(x.data(), {rows, 4})};
    Request request(binder, Device::Sim, arguments, {}, Request::Needs::Inputs);
    driver::Queue queue = request.placement.enter(nullptr);
    HostTensor result = {1, nullptr, hostView(y.data(), {rows})};
    if (!other.empty())
      return Reference(request.binding, {{1, nullptr, hostView(other.data(), {rows})}}, samples)
          .compare({&result, 1});
    return Reference(program, request.binding, queue.context(), samples, 100, stop.get_token())
        .compare({&result, 1});
  }

  static constexpr int64_t rows = 1000;
  std::vector<float> x = pattern(rows * 4);
  std::vector<float> y = rowSums(x, rows, 4);
  /// If there are any, these results stand in for the cpu device's.
  std::vector<float> other;
  std::stop_source stop;
};
} // namespace

TEST_F(ReferenceTest, AcceptsRoundingAndNamesAWrongElement) {
  y[7] *= 1 + 1e-6F;
  EXPECT_TRUE(judge(rows).passed);
  y[500] += 0.5;
  CheckResult verdict = judge(rows);
  EXPECT_FALSE(verdict.passed);
  EXPECT_THAT(verdict.message, testing::StartsWith("y[500] is"));
}

TEST_F(ReferenceTest, FindsAnUnwrittenElementOutsideItsSample) {
  EXPECT_EQ(judge(8).compared, 8);
  std::memset(&y[333], Bench::poison, sizeof(float));
  EXPECT_THAT(judge(8).message, testing::StartsWith("y[333] is"));
}

TEST_F(ReferenceTest, InfinitiesAndNansMustMatch) {
  x[0] = y[0] = INFINITY;
  x[4] = y[1] = NAN;
  EXPECT_TRUE(judge(rows).passed);
  y[0] = NAN;
  EXPECT_FALSE(judge(rows).passed);
}

TEST_F(ReferenceTest, GivesNoVerdictIfItIsStoppedBeforeItHasASample) {
  stop.request_stop();
  EXPECT_THROW(judge(rows), HostKernel::Stopped);
}

TEST_F(ReferenceTest, TakesAnotherSchedulesResults) {
  other = y;
  EXPECT_TRUE(judge(8).passed);
  std::memset(&y[333], Bench::poison, sizeof(float));
  EXPECT_THAT(judge(8).message, testing::StartsWith("y[333] is"));
  y = other;
  y.back() += 0.5;
  EXPECT_THAT(judge(8).message, testing::StartsWith("y[999] is"));
}
