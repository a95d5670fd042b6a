// Calls and compilations leave no memory behind. ISAAC_LEAK_CALLS and ISAAC_LEAK_COMPILES raise the
// counts.
#include "test/lib/JIT/GpuFixture.h"
#include "test/lib/JIT/TwoSteps.h"

#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

using namespace isaac;
using namespace isaac::test;

static int countFrom(const char *variable, int fallback) {
  const char *text = std::getenv(variable);
  return text ? std::stoi(text) : fallback;
}

/// Modules are unloaded 32 at a time, so the same number are waiting before and after.
static int compileCount() { return (countFrom("ISAAC_LEAK_COMPILES", 32) + 31) / 32 * 32; }

static std::string sourceOfScale(int factor) {
  return "kernel scale(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] * " + std::to_string(factor) + " }";
}

namespace {
/// In bytes, but for the open files.
struct Usage {
  int64_t heap = 0, resident = 0, gpu = 0, files = 0;

  static Usage now() {
    Usage usage;
    struct mallinfo2 heap = mallinfo2();
    usage.heap = static_cast<int64_t>(heap.uordblks + heap.hblkhd);
    int64_t allPages = 0, residentPages = 0;
    std::ifstream("/proc/self/statm") >> allPages >> residentPages;
    usage.resident = residentPages * getpagesize();
    usage.files = std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));

    // The mock driver lacks this call, and its memory is on the heap.
    static void *const driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *getInfo = driver ? dlsym(driver, "cuMemGetInfo_v2") : nullptr;
    if (size_t free = 0, total = 0;
        getInfo && reinterpret_cast<decltype(&cuMemGetInfo)>(getInfo)(&free, &total) == 0)
      usage.gpu = static_cast<int64_t>(total - free);
    return usage;
  }
};

Usage measureGrowth(int warmUp, int count, const std::function<void(int)> &action) {
  for (int i = 0; i < warmUp; ++i)
    action(i);
  Usage before = Usage::now();
  for (int i = 0; i < count; ++i)
    action(warmUp + i);
  Usage after = Usage::now();
  return {after.heap - before.heap, after.resident - before.resident, after.gpu - before.gpu,
          after.files - before.files};
}

/// The allowances don't depend on the count, so a longer run finds a smaller leak.
void expectNoLeak(int warmUp, int count, const std::function<void(int)> &action,
                  int64_t driversHeap = 0) {
  Usage growth = measureGrowth(warmUp, count, action);
  std::printf("%d times: heap %+ld bytes (the driver alone %+ld), resident %+ld, GPU %+ld\n", count,
              growth.heap, driversHeap, growth.resident, growth.gpu);
  EXPECT_LE(growth.heap - driversHeap, 128 << 10);
  EXPECT_LE(growth.resident, 8 << 20);
  EXPECT_LE(growth.gpu, 0);
  EXPECT_EQ(growth.files, 0);
}

/// What any program does that ties an object's life to the graph being captured.
void captureOwnedFill(CUstream stream, void *memory) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  CUuserObject object = nullptr;
  ASSERT_EQ(cuda().streamGetCaptureInfo(stream, &status, &id, &graph, nullptr, nullptr),
            CUDA_SUCCESS);
  ASSERT_EQ(cuda().userObjectCreate(
                &object, nullptr, [](void *) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
            CUDA_SUCCESS);
  ASSERT_EQ(cuda().graphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
            CUDA_SUCCESS);
  ASSERT_EQ(cuda().memsetD8Async(reinterpret_cast<CUdeviceptr>(memory), 0, 4, stream),
            CUDA_SUCCESS);
}

class GpuLeak : public GpuTest {};
class CpuLeak : public FolderTest {};
} // namespace

TEST_F(GpuLeak, Calls) {
  CurrentContext context;
  Stream stream;
  Kernel scale = compile(sourceOfScale(2)), withWorkspace = load(writeTwoSteps(folder));
  Buffer<float> x(32), y(32);
  auto call = [&](int i) {
    (i % 2 == 0 ? scale : withWorkspace)({TensorView(x.data(), {32})}, {y.view({32})},
                                         {.stream = stream});
  };
  int calls = countFrom("ISAAC_LEAK_CALLS", 10000);
  {
    SCOPED_TRACE("on a stream");
    expectNoLeak(5000, calls, [&](int i) {
      call(i);
      if (i % 100 != 0)
        return;
      EXPECT_THROW(scale({x.view({32})}, {y.view({31})}), ArgumentError);
      stream.synchronize();
    });
  }
  SCOPED_TRACE("in graphs");
  auto runInGraph = [&](const std::function<void()> &enqueue) {
    CapturedGraph(stream, enqueue).replay(stream);
    stream.synchronize();
  };
  // Driver 580 never frees 208 bytes of each launched graph that owns an object.
  Usage drivers = measureGrowth(50, calls / 100, [&](int) {
    runInGraph([&] { captureOwnedFill(StreamHandle(stream), y.data()); });
  });
  expectNoLeak(50, calls / 100, [&](int i) { runInGraph([&] { call(i); }); }, drivers.heap);
}

TEST_F(GpuLeak, Compilations) {
  CurrentContext context;
  Buffer<float> x(32), y(32);
  expectNoLeak(40, compileCount(), [&](int i) {
    compile(sourceOfScale(i))({x.view({32})}, {y.view({32})});
    EXPECT_THROW(compile(sourceOfScale(i) + "}"), CompileError);
  });
}

TEST_F(GpuLeak, Archives) {
  CurrentContext context;
  std::filesystem::path file = writeTwoSteps(folder);
  Buffer<float> x(32), y(32);
  expectNoLeak(40, 8 * compileCount(), [&](int) { load(file)({x.view({32})}, {y.view({32})}); });
}

TEST_F(CpuLeak, Compilations) {
  std::vector<float> x(32), y(32);
  expectNoLeak(8, compileCount(), [&](int i) {
    compile(sourceOfScale(i))({hostView(x.data(), {32})}, {hostView(y.data(), {32})});
  });
}
