// The public kernel object on the devices that need no GPU.
#include "test/lib/JIT/Fixtures.h"
#include "test/lib/JIT/TwoSteps.h"

#include <fstream>
#include <numeric>

using namespace isaac;
using namespace isaac::test;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {
class KernelTest : public FolderTest {
protected:
  static Kernel onSim(CompileOptions options = {}) {
    options.device = Device::Sim;
    return compile(rowSumSource, options);
  }

  static void expectRowSums(const Kernel &kernel, int64_t rows, int64_t columns,
                            std::string_view schedule = {}) {
    std::vector<float> x = pattern(rows * columns), y(rows, -1);
    kernel({hostView(x.data(), {rows, columns})}, {hostView(y.data(), {rows})},
           {.schedule = schedule});
    EXPECT_EQ(y, rowSums(x, rows, columns)) << rows << " by " << columns;
  }

  static TensorView described(List<int64_t> shape, List<int64_t> strides = {}) {
    return {nullptr, ElementType::F32, shape, strides};
  }
};
} // namespace

TEST_F(KernelTest, PicksAKernelByName) {
  std::string source = std::string(rowSumSource) + "\nkernel one() -> (y: f32[]) { y = 1 }";
  EXPECT_THAT(kernelNames(source), ElementsAre("row_sum", "one"));
  EXPECT_EQ(compile(source, {.name = "one"}).info().name, "one");
  EXPECT_THAT([&] { compile(source); }, throwsWith<CompileError>("name one of row_sum, one"));
  EXPECT_THAT([&] { compile(source, {.name = "two"}); },
              throwsWith<CompileError>("no kernel 'two'"));
}

TEST_F(KernelTest, DerivesGradients) {
  Kernel length = compile("kernel f(x: f32[N]) -> (y: f32[]) { y = sqrt(sum(x[i] ** 2 for i)) }",
                          {.device = Device::Cpu, .runtimeExtents = {{"N"}}});
  std::vector<float> x = {3, 4}, gradient(2);
  float incoming = 5;
  length.gradient({"x"})({hostView(x.data(), {2}), hostView(&incoming, {})},
                         {hostView(gradient.data(), {2})});
  EXPECT_THAT(gradient, ElementsAre(3, 4));
  auto [forward, backward] = length.splitGradient({described({4096})});
  EXPECT_EQ(forward.device(), Device::Cpu);
  EXPECT_THAT(backward.source(), testing::Not(HasSubstr("sum(")));
  EXPECT_THAT([&] { length.gradient({"w"}); }, throwsWith<CompileError>("no parameter named 'w'"));
}

TEST_F(KernelTest, WorksOutShapesWithoutCompiling) {
  Kernel kernel = compile(
      "kernel f<T>(x: T[M, K], const by = 2) -> (y: T[M, K // by]) { y[m, k] = x[m, k * by] }");
  EXPECT_THAT(kernel.outputsFor({described({3, 12}), 4})[0].extents(), ElementsAre(3, 3));
  std::vector<TensorView> all =
      kernel.tensorsFor({named("M", 5), named("K", 8), named("T", ElementType::BF16)});
  ASSERT_EQ(all.size(), 2U);
  EXPECT_EQ(all[0].type, ElementType::BF16);
  EXPECT_THAT(all[1].extents(), ElementsAre(5, 4));
  EXPECT_THAT([&] { kernel.tensorsFor({named("M", 5)}); },
              throwsWith<ArgumentError>("'K' has no value"));
  EXPECT_EQ(kernel.statistics().compiled, 0U);
}

TEST_F(KernelTest, ANewScalarCompilesNothing) {
  for (Device device : {Device::Cpu, Device::Sim}) {
    Kernel scale =
        compile("kernel scale(inout x: f32[N], by: f16) { x[i] = x[i] * by }", {.device = device});
    std::vector<float> x = {1, 2};
    scale({hostView(x.data(), {2}), 3});
    scale({hostView(x.data(), {2}), 0.5});
    EXPECT_THAT(x, ElementsAre(1.5, 3));
    EXPECT_EQ(scale.statistics().compiled, 1U);
  }
}

TEST_F(KernelTest, ChecksWhatTheAllocatorGives) {
  Kernel kernel = compile(rowSumSource, {.device = Device::Cpu});
  std::vector<float> x = pattern(6), y(3);
  EXPECT_THAT([&] { kernel({hostView(x.data(), {2, 3})}); },
              throwsWith<ArgumentError>("outputs are missing"));
  CallOptions options = {
      .allocate = [&](size_t, const TensorView &) { return hostView(y.data(), {3}); }};
  EXPECT_THAT([&] { kernel({hostView(x.data(), {2, 3})}, {}, options); },
              throwsWith<ArgumentError>("'y' must be f32[2]"));
  kernel({hostView(x.data(), {3, 2})}, {}, options);
  EXPECT_EQ(y, rowSums(x, 3, 2));
}

TEST_F(KernelTest, ASecondKernelObjectTakesItsCodeFromTheCache) {
  expectRowSums(onSim(), 5, 40);
  std::string respelt = "fn unused(v) = v\n# Sums.\nkernel row_sum(x: f32[M,N])->(y: f32[M])\n{\n  "
                        "y[m] = sum(x[m,n] for n);\n}\n";
  Kernel again = compile(respelt, {.device = Device::Sim});
  expectRowSums(again, 5, 40);
  EXPECT_EQ(again.statistics().compiled, 0U);
  EXPECT_EQ(again.statistics().loaded, 1U);
}

TEST_F(KernelTest, TheCacheTellsApartKernelsWhoseFunctionsDiffer) {
  for (int factor : {2, 3}) {
    std::string source = "fn kernel(v) = v * " + std::to_string(factor) +
                         "\nfn g(fn) = kernel(fn)\nkernel f(inout x: f32[]) { x = g(x) }";
    float x = 1;
    compile(source, {.device = Device::Sim})({hostView(&x, {})});
    EXPECT_EQ(x, factor);
  }
}

TEST_F(KernelTest, ACacheThatIsDamagedOrUnusableOnlyCostsACompilation) {
  expectRowSums(onSim(), 5, 40);
  for (const char *file : {"binaries.sqlite", "tuning.sqlite"})
    std::ofstream(folder / file) << std::string(5000, 'x');
  expectRowSums(onSim(), 5, 40);
  EXPECT_EQ(Cache(folder).usage().binaries, 1);
  expectRowSums(onSim({.cacheDirectory = folder / "binaries.sqlite" / "under a file"}), 5, 40);
}

TEST_F(KernelTest, ATunedScheduleIsUsedAndNotTunedTwice) {
  std::vector<float> x = pattern(4 * 200);
  std::vector<Argument> arguments = {hostView(x.data(), {4, 200})};
  setenv("ISAAC_TUNE_LOG", (folder / "log.csv").c_str(), 1);
  size_t reported = 0;
  TuneResult first = onSim().tune(
      arguments, {}, {.budgetSeconds = 0.5, .onTrial = [&](const Trial &) { ++reported; }});
  unsetenv("ISAAC_TUNE_LOG");
  EXPECT_EQ(reported, first.trials.size());
  std::ifstream log(folder / "log.csv");
  EXPECT_EQ(std::string(std::istreambuf_iterator(log), {}), toCsv("row_sum", first));

  Kernel later = onSim();
  EXPECT_TRUE(later.tune(arguments).trials.empty());
  EXPECT_EQ(later.schedule(arguments), first.schedule);
  expectRowSums(later, 4, 200);
  EXPECT_EQ(later.statistics().compiled, 0U);
  EXPECT_FALSE(later.tune(arguments, {}, {.budgetSeconds = 0, .force = true}).trials.empty());
}

TEST_F(KernelTest, TuningThatIsInterruptedStoresNothing) {
  std::vector<float> x = pattern(64);
  TuneOptions options = {.onTrial = [](const Trial &) { throw std::logic_error("stop"); }};
  EXPECT_THROW(onSim().tune({hostView(x.data(), {8, 8})}, {}, options), std::logic_error);
  EXPECT_TRUE(Cache(folder).list().empty());
}

TEST_F(KernelTest, AStoredScheduleThatIsRefusedIsSkipped) {
  std::vector<float> x = pattern(64);
  TuneResult tuned = onSim().tune({hostView(x.data(), {8, 8})}, {}, {.budgetSeconds = 0});
  Cache cache(folder);
  std::string results = cache.exportResults();
  cache.clearResults();
  cache.merge(
      results.replace(results.find(tuned.schedule), tuned.schedule.size(), "isaac-retired-pass"));
  Kernel later = onSim();
  expectRowSums(later, 8, 8);
  EXPECT_THROW(expectRowSums(later, 8, 8, "isaac-retired-pass"), CompileError);
  EXPECT_FALSE(later.tune({hostView(x.data(), {8, 8})}, {}, {.budgetSeconds = 0}).trials.empty());
}

TEST_F(KernelTest, AThousandRowCountsCompileAtMostTwelveKernels) {
  Kernel kernel = onSim();
  for (int64_t rows = 1; rows <= 1000; rows += rows < 40 ? 1 : 37)
    expectRowSums(kernel, rows, 8);
  EXPECT_LE(kernel.statistics().compiled, 12U);
}

TEST_F(KernelTest, AStrideThatKeepsChangingIsPassedAtLaunch) {
  Kernel kernel = onSim();
  std::vector<float> x = pattern(1000), y(3);
  for (int64_t stride = 9; stride < 300; stride += 7) {
    for (int64_t sign : {1, -1}) {
      float *first = &x[sign > 0 ? 0 : 800];
      kernel({hostView(first, {3, 8}, {sign * stride, 1})}, {hostView(y.data(), {3})});
      for (int64_t row = 0; row < 3; ++row) {
        float *start = first + (row * sign * stride);
        ASSERT_EQ(y[row], std::accumulate(start, start + 8, 0.0F)) << sign * stride;
      }
    }
  }
  // Three exact ones, and then one for each sign, with aligned rows or without.
  EXPECT_EQ(kernel.statistics().compiled, 7U);
}

TEST_F(KernelTest, DeclaredExtentsGetRanges) {
  Kernel open = onSim({.runtimeExtents = {{"M"}}});
  EXPECT_EQ(open.problem({described({100, 8})}), "M=65..128 N=8");
  EXPECT_EQ(open.problem({described({600, 8})}), "M=513..640 N=8");
  EXPECT_EQ(open.problem({described({17, 8})}), "M=17..64 N=8");
  EXPECT_EQ(open.problem({described({5000, 8})}), "M=4097..8192 N=8");
  EXPECT_EQ(open.problem({described({100, 8}, {16, 1})}), "M=65..128 N=8 x.strides=16:1");
  EXPECT_EQ(open.problem({described({100, 8}, {1, 100})}), "M=68..256/4 N=8 x.strides=1:4..256/4");
  EXPECT_EQ(open.problem({described({0, 8})}), "M=0 N=8");

  Kernel bounded = onSim({.runtimeExtents = {{"N", 4, 400, 4}}});
  for (int64_t columns : {4, 132, 400})
    expectRowSums(bounded, 3, columns);
  EXPECT_EQ(bounded.statistics().compiled, 1U);
  EXPECT_THAT([&] { expectRowSums(bounded, 3, 6); }, throwsWith<ArgumentError>("N is 6"));
  EXPECT_THAT([] { onSim({.runtimeExtents = {{"Q"}}}); },
              throwsWith<ArgumentError>("no extent 'Q'"));
  EXPECT_THAT([] { onSim({.runtimeExtents = {{"M", 9, 3}}}); },
              throwsWith<ArgumentError>("must hold a value"));
}

TEST_F(KernelTest, AnArchiveRunsWhatWasAddedAndNamesWhatWasNot) {
  ArchiveWriter writer;
  writer.add(onSim(), {described({3, 50})});
  writer.add(onSim({.runtimeExtents = {{"M", 1, 64}}}), {described({3, 16})});
  Kernel impostor = compile("kernel row_sum(inout x: f32[]) { x = 1 }");
  EXPECT_THAT([&] { writer.add(impostor, {described({})}); },
              throwsWith<ArgumentError>("another kernel named"));
  writer.write(folder / "kernels.bin");

  Kernel kernel = load(folder / "kernels.bin", {.device = Device::Sim});
  expectRowSums(kernel, 3, 50);
  expectRowSums(kernel, 41, 16);
  EXPECT_THAT([&] { expectRowSums(kernel, 4, 50); },
              throwsWith<ArgumentError>("ahead of time for M=4 N=50"));
  EXPECT_THAT([&] { kernel.emit(Artifact::Mlir, {described({3, 50})}); },
              throwsWith("compiled ahead of time"));
  EXPECT_THAT([&] { writer.write(folder / "no" / "file"); }, throwsWith("can't write"));
}

TEST_F(KernelTest, AnArchiveThatIsMissingOrForeignIsNamed) {
  EXPECT_THAT([&] { load(folder / "none"); }, throwsWith("No such file"));
  EXPECT_THAT([&] { load(folder); }, throwsWith("isn't a file"));
  std::ofstream(folder / "text") << rowSumSource;
  EXPECT_THAT([&] { load(folder / "text"); }, throwsWith("isn't one of ISAAC's"));
}

TEST_F(KernelTest, APlansChecksAndEmptyGridsAreHonoured) {
  Kernel kernel = load(writeTwoSteps(folder), {.device = Device::Sim});
  std::vector<float> x = pattern(70), y(70);
  kernel({hostView(x.data(), {0})}, {hostView(y.data(), {0})});
  EXPECT_THAT([&] { kernel({hostView(x.data(), {13})}, {hostView(y.data(), {13})}); },
              throwsWith<ArgumentError>("N is unlucky"));
  kernel({hostView(x.data(), {70}), 2}, {hostView(y.data(), {70})});
  EXPECT_EQ(y, expectedOfTwoSteps(x, 2));
}

TEST_F(KernelTest, StepsMayShareAnEntry) {
  Kernel kernel = load(writeTwoSteps(folder, 200), {.device = Device::Sim});
  float x = 5, y = 0;
  kernel({hostView(&x, {1})}, {hostView(&y, {1})});
  EXPECT_EQ(y, 205);
}

TEST_F(KernelTest, EmitsWithoutDataOrAGpu) {
  Kernel kernel = compile(rowSumSource);
  EXPECT_THAT(kernel.emit(Artifact::Ptx, {described({8, 64})}, {}, {.arch = "sm_80"}),
              HasSubstr(".target sm_80"));
  EXPECT_THAT(kernel.emit(Artifact::Mlir, {described({8, 64})}), HasSubstr("isaac."));
  EXPECT_THAT([&] { kernel.emit(Artifact::Ptx, {described({8, 64})}, {}, {.arch = "sm_1"}); },
              throwsWith<ArgumentError>("unknown GPU 'sm_1'"));
}
