#include "Compiler/HostKernel.h"
#include "isaac/Error.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <thread>

using namespace isaac;
using namespace testing;

namespace {

HostKernel build(const std::string &source, const std::string &problem) {
  std::string error;
  return {parsePrograms(source, "test.isaac").at(0), Problem::parse(problem, error).value()};
}

void run(const HostKernel &kernel, const std::vector<void *> &parameters,
         const std::vector<int64_t> &symbols) {
  kernel.run({parameters, symbols});
}

TEST(HostKernel, SumsInF64) {
  std::vector<float> x{1e8F, 1, -1e8F};
  float y = 0;
  run(build("kernel f(x: f32[N]) -> (y: f32[]) { y = sum(x[i] for i) }", "N=3"), {x.data(), &y},
      {3});
  EXPECT_EQ(y, 1);
}

TEST(HostKernel, TakesRuntimeExtentsAndNegativeStrides) {
  HostKernel kernel = build("kernel f(x: i32[N]) -> (y: i32[N]) { y[i] = x[i] + i32(i) }",
                            "N=0..100 x.strides=-8..8 x.align=4");
  std::vector<int32_t> x{10, 20, 30, 40, 50};
  std::vector<int32_t> y(3);
  run(kernel, {&x[4], y.data()}, {3, -2});
  EXPECT_THAT(y, ElementsAre(50, 31, 12));
  run(kernel, {nullptr, nullptr}, {0, 1});
}

TEST(HostKernel, ChecksBoundsThatDependOnRuntimeExtents) {
  HostKernel kernel = build("kernel f(x: f32[N]) -> (y: f32[4]) { y[i] = x[i] }", "N=1..100");
  std::vector<float> x(4, 1);
  std::vector<float> y(4);
  EXPECT_THROW(run(kernel, {x.data(), y.data()}, {3}), ArgumentError);
  run(kernel, {x.data(), y.data()}, {4});
  EXPECT_EQ(y, x);
}

TEST(HostKernel, EarlierStatementsSeeAnInoutsOldValues) {
  HostKernel kernel = build(R"(kernel f(inout c: f32[N]) -> (y: f32[N]) {
    let old[i < N] = c[N - 1 - i]
    c[i] = c[i] + old[i] * 10
    y[i] = old[i] + c[i]
  })",
                            "N=2");
  std::vector<float> c{1, 2};
  std::vector<float> y(2);
  run(kernel, {c.data(), y.data()}, {2});
  EXPECT_THAT(c, ElementsAre(21, 12));
  EXPECT_THAT(y, ElementsAre(23, 13));
}

// Without tables, these two would take 10^12 and 2^60 steps.
TEST(HostKernel, ComputesAnInvariantReductionOnce) {
  constexpr int64_t n = 1 << 20;
  std::vector<float> x(n, 3);
  std::vector<float> y(n);
  run(build("kernel f(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] / sum(x[j] for j) }",
            "N=" + std::to_string(n)),
      {x.data(), y.data()}, {n});
  EXPECT_THAT(y, Each(1.0F / n));
}

TEST(HostKernel, ComputesAChainOfStencilsInLinearTime) {
  std::string source = "kernel f(t0: f64[N]) -> (y: f64[N]) {\n";
  for (int step = 1; step <= 60; ++step) {
    std::string last = "t" + std::to_string(step - 1);
    source +=
        "let t" + std::to_string(step) + "[i < N] = " + last + "[i] + " + last + "[(i + 1) % N]\n";
  }
  std::vector<double> x(5, 1);
  std::vector<double> y(5);
  run(build(source + "y[i] = t60[i] }", "N=5"), {x.data(), y.data()}, {5});
  EXPECT_THAT(y, Each(0x1p60));
}

TEST(HostKernel, StopsInTheMiddleOfASample) {
  // One thread fills the row of running sums, which would take days, and the others wait for it.
  constexpr int64_t n = 1 << 24;
  HostKernel kernel = build(R"(kernel f(x: f32[N]) -> (y: f32[N]) {
    y[i] = sum(max(x[j] + f32(k) for k < N) for j if j <= i)
  })",
                            "N=16777216 x.strides=0");
  float x = 1;
  std::vector<void *> parameters{&x, nullptr};
  std::vector<int64_t> symbols{n}, positions{1, n - 2, n - 1};
  std::vector<float> values(positions.size());
  std::stop_source stop;
  std::jthread alarm([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    stop.request_stop();
  });
  EXPECT_THROW(kernel.sample({parameters, symbols}, 1, positions, values.data(), stop.get_token()),
               HostKernel::Stopped);
}

TEST(HostKernel, SortsALongRowOfKeys) {
  constexpr int64_t n = 1 << 20, bins = 37;
  std::vector<int32_t> keys(n), counts(bins), expected(bins);
  for (int64_t i = 0; i < n; ++i)
    ++expected[keys[i] = int32_t(i * i % 1009 % bins)];
  run(build("kernel f(k: i32[N]) -> (c: i32[37]) { c[k[n]] += 1 }", "N=1048576"),
      {keys.data(), counts.data()}, {n});
  EXPECT_EQ(counts, expected);
}

TEST(HostKernel, SamplesAProductThatIsTooLargeToCompute) {
  constexpr int64_t n = 1 << 16;
  HostKernel kernel = build(R"(kernel f(a: f32[N, N]) -> (c: f32[N, N]) {
    let h[m, n] = sum(a[m, k] * a[n, k] for k)
    c[m, n] = h[m, n] + 1
  })",
                            "N=65536 a.strides=1:0");
  std::vector<float> column(n);
  for (int64_t i = 0; i < n; ++i)
    column[i] = float(i % 7);
  std::vector<void *> parameters{column.data(), nullptr};
  std::vector<int64_t> symbols{n};
  std::vector<int64_t> positions = samplePositions(std::array{n, n}, 64);
  std::vector<float> values(positions.size());
  kernel.sample({parameters, symbols}, 1, positions, values.data());
  for (size_t i = 0; i < positions.size(); ++i)
    EXPECT_EQ(values[i], column[positions[i] / n] * column[positions[i] % n] * n + 1);

  EXPECT_THROW(kernel.sample({parameters, symbols}, 0, positions, values.data()), ArgumentError);
  EXPECT_THROW(kernel.sample({parameters, symbols}, 1, std::array{n * n}, values.data()),
               ArgumentError);
}

TEST(HostKernel, DividesAsPythonDoes) {
  constexpr int32_t lowest = std::numeric_limits<int32_t>::min();
  std::vector<int32_t> a{7, -7, 7, -7, 6, 5, lowest, lowest};
  std::vector<int32_t> b{2, 2, -2, -2, -3, 0, -1, 3};
  std::vector<int32_t> quotient(8);
  std::vector<int32_t> remainder(8);
  std::vector<int32_t> third(8);
  run(build(R"(kernel f(a: i32[N], b: i32[N]) -> (q: i32[N], r: i32[N], t: i32[N]) {
        q[i] = a[i] // b[i]; r[i] = a[i] % b[i]; t[i] = a[i] // 3
      })",
            "N=8"),
      {a.data(), b.data(), quotient.data(), remainder.data(), third.data()}, {8});
  EXPECT_THAT(quotient, ElementsAre(3, -4, -4, 3, -2, 0, lowest, -715827883));
  EXPECT_THAT(remainder, ElementsAre(1, 1, -1, -1, 0, 0, 0, 1));
  EXPECT_THAT(third, ElementsAre(2, -3, 2, -3, 2, 1, -715827883, -715827883));
}

double toDouble(ElementType type, const void *element) {
  return std::get<double>(loadElement(type, element));
}

bool sameNumber(double lhs, double rhs) {
  return std::isnan(lhs) ? std::isnan(rhs)
                         : std::bit_cast<int64_t>(lhs) == std::bit_cast<int64_t>(rhs);
}

class SmallFloats : public TestWithParam<ElementType> {
protected:
  template <typename From>
  std::vector<char> convert(std::vector<From> &x, ElementType from, ElementType to) {
    auto count = int64_t(x.size() * sizeof(From) / bytesOf(from));
    std::vector<char> y(count * bytesOf(to));
    run(build("kernel f<T, U>(x: T[N]) -> (y: U[N]) { y[i] = x[i] }",
              "T=" + std::string(nameOf(from)) + " U=" + std::string(nameOf(to)) +
                  " N=" + std::to_string(count)),
        {x.data(), y.data()}, {count});
    return y;
  }

  template <typename Wide>
  void checkNarrowing(ElementType wide) {
    // Every value, every tie, and the numbers on either side of each.
    std::vector<Wide> x{1e30F, -1e30F, std::numeric_limits<Wide>::max()};
    for (uint32_t bits = 0; bits < 1U << 8 * bytesOf(GetParam()); ++bits) {
      uint32_t next = bits + 1;
      double value = toDouble(GetParam(), &bits);
      for (Wide point : {Wide(value), Wide((value + toDouble(GetParam(), &next)) / 2)})
        x.insert(x.end(),
                 {point, std::nextafter(point, Wide(0)), std::nextafter(point, 2 * point)});
    }
    std::vector<char> y = convert(x, wide, GetParam());
    for (size_t i = 0; i < x.size(); ++i) {
      uint16_t expected = 0;
      ASSERT_TRUE(storeElement(double(x[i]), GetParam(), &expected));
      ASSERT_PRED2(sameNumber, toDouble(GetParam(), &y[i * bytesOf(GetParam())]),
                   toDouble(GetParam(), &expected))
          << "from " << x[i];
    }
  }
};

TEST_P(SmallFloats, WidenExactly) {
  std::vector<uint16_t> x(1 << 16);
  std::iota(x.begin(), x.end(), 0);
  std::vector<char> y = convert(x, GetParam(), ElementType::F64);
  for (size_t i = 0; i < y.size() / sizeof(double); ++i)
    ASSERT_PRED2(
        sameNumber, toDouble(ElementType::F64, &y[i * sizeof(double)]),
        toDouble(GetParam(), reinterpret_cast<char *>(x.data()) + i * bytesOf(GetParam())));
}

TEST_P(SmallFloats, RoundFromF32) { checkNarrowing<float>(ElementType::F32); }
TEST_P(SmallFloats, RoundOnceFromF64) { checkNarrowing<double>(ElementType::F64); }

INSTANTIATE_TEST_SUITE_P(HostKernel, SmallFloats,
                         Values(ElementType::F8E4M3, ElementType::F8E5M2, ElementType::F16,
                                ElementType::BF16),
                         [](const auto &info) { return std::string(nameOf(info.param)); });

TEST(SamplePositions, AreAllOfASmallTensor) {
  EXPECT_THAT(samplePositions(std::array<int64_t, 2>{2, 2}, 4), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(samplePositions(std::array<int64_t, 2>{5, 0}, 4), IsEmpty());
  EXPECT_THAT(samplePositions({}, 4), ElementsAre(0));
}

TEST(SamplePositions, IncludeCornersAndEdges) {
  std::vector<int64_t> positions = samplePositions(std::array<int64_t, 2>{1000, 1000}, 200);
  EXPECT_THAT(positions, SizeIs(200));
  EXPECT_THAT(positions, IsSupersetOf({0, 999, 999000, 999999}));
  EXPECT_GT(std::ranges::count_if(positions, [](int64_t p) { return p % 1000 == 999; }), 10);
  EXPECT_GT(std::ranges::count_if(positions, [](int64_t p) { return p / 1000 == 999; }), 10);
}

} // namespace
