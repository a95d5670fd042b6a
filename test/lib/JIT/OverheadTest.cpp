// What a warm call costs the host. It prints the time beside that of a bare cuLaunchKernelEx.
#include "test/lib/JIT/GpuFixture.h"
#include "test/lib/JIT/TwoSteps.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

using namespace isaac;
using namespace isaac::test;

static thread_local size_t allocations = 0;

void *operator new(size_t bytes) {
  ++allocations;
  if (void *memory = std::malloc(std::max<size_t>(bytes, 1)))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace {
class Overhead : public GpuTest {
protected:
  /// The median over batches that are short enough never to fill the launch queue.
  static double microsecondsEach(const Stream &stream, const std::function<void()> &call) {
    constexpr int batches = 101, calls = 100;
    std::vector<double> times;
    call();
    for (int batch = 0; batch < batches; ++batch) {
      stream.synchronize();
      size_t before = allocations;
      auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i)
        call();
      std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
      if (allocations != before) {
        ADD_FAILURE() << "a warm call allocates";
        return 0;
      }
      times.push_back(elapsed.count() / calls);
    }
    stream.synchronize();
    std::ranges::sort(times);
    return times[batches / 2];
  }

  static double bareLaunch(const Stream &stream, bool isDependent) {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    EXPECT_EQ(cuda().moduleLoadData(
                  &module, ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry "
                           "bare(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }"),
              CUDA_SUCCESS);
    EXPECT_EQ(cuda().moduleGetFunction(&function, module, "bare"), CUDA_SUCCESS);
    uint64_t address = 0;
    std::array<void *, 3> parameters = {&address, &address, &address};

    CUlaunchAttribute dependent = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    dependent.value.programmaticStreamSerializationAllowed = isDependent;
    CUlaunchConfig config = {1, 1, 1, 128, 1, 1, 0, stream, &dependent, isDependent ? 1U : 0U};
    return microsecondsEach(
        stream, [&] { cuda().launchKernelEx(&config, function, parameters.data(), nullptr); });
  }

  static void report(const char *what, const Kernel &kernel, List<Argument> arguments,
                     List<TensorView> outputs) {
    CurrentContext context;
    Stream stream;
    double bare = bareLaunch(stream, false), dependent = bareLaunch(stream, true);
    double warm = microsecondsEach(stream, [&] { kernel(arguments, outputs, {.stream = stream}); });
    std::printf("%s: %.2f us a call; a bare launch takes %.2f us, or %.2f as a dependent one\n",
                what, warm, bare, dependent);
  }
};
} // namespace

TEST_F(Overhead, Elementwise) {
  Kernel axpy = compile(
      "kernel axpy(a: f32, x: f32[N], y: f32[N]) -> (z: f32[N]) { z[i] = a * x[i] + y[i] }");
  Buffer<float> x(1024), y(1024), z(1024);
  report("buffers", axpy, {2.0, x.view({1024}), y.view({1024})}, {z.view({1024})});
  report("raw pointers", axpy, {2.0, TensorView(x.data(), {1024}), TensorView(y.data(), {1024})},
         {TensorView(z.data(), {1024})});
}

TEST_F(Overhead, Gemm) {
  Kernel gemm = compile("kernel gemm(a: bf16[M, K], b: bf16[N, K]) -> (c: bf16[M, N]) { c[m, n] = "
                        "sum(a[m, k] * b[n, k] for k) }");
  Buffer<BFloat16> a(256 * 256), b(256 * 256), c(256 * 256);
  report("gemm", gemm, {a.view({256, 256}), b.view({256, 256})}, {c.view({256, 256})});
}

TEST_F(Overhead, TwoLaunchesWithWorkspace) {
  Buffer<float> x(1024), y(1024);
  report("two launches", load(writeTwoSteps(folder)), {x.view({1024})}, {y.view({1024})});
}

TEST_F(Overhead, TwoHundredLaunches) {
  Buffer<float> x(64), y(64);
  report("200 launches", load(writeTwoSteps(folder, 100)), {x.view({64})}, {y.view({64})});
}
