// Buffers, streams, contexts, workspace and graphs, on a kernel that is written by hand.
#include "test/lib/JIT/GpuFixture.h"
#include "test/lib/JIT/TwoSteps.h"

#include <thread>

using namespace isaac;
using namespace isaac::test;

namespace {
class GpuRuntime : public GpuTest {
protected:
  Kernel kernel() const { return load(writeTwoSteps(folder)); }
  /// Large enough on a GPU for launches to overlap.
  static int64_t longLength() { return isMock() ? 500 : 1 << 22; }
};
} // namespace

TEST_F(GpuRuntime, BuffersOfEveryKindAreLocatedFilledAndCopied) {
  using Complex = std::complex<double>;
  Stream stream;
  for (MemoryKind kind :
       {MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed, MemoryKind::Host}) {
    Buffer<Complex> wide(1000, kind);
    EXPECT_EQ(locate(wide.data() + 5).kind, kind);
    EXPECT_EQ(Buffer<Complex>::borrow(wide.data(), 10).location().kind, kind);
    wide.fill({1.25, -3}, stream);
    EXPECT_THAT(download(wide, stream), testing::Each(Complex(1.25, -3)));
    wide.zero(stream);
    EXPECT_THAT(download(wide, stream), testing::Each(Complex()));

    Buffer<float> narrow(1001, kind), copy(1001);
    narrow.fill(2.5F, stream);
    copy.copyFrom(narrow, stream);
    EXPECT_THAT(download(copy, stream), testing::Each(2.5F));
    Buffer<Half> halves(7, kind);
    halves.fill({0x3c01}, stream);
    EXPECT_EQ(download(halves, stream)[6].bits, 0x3c01);
  }
}

TEST_F(GpuRuntime, BuffersRefuseWhatDoesNotFit) {
  Buffer<float> buffer(12);
  EXPECT_THAT([&] { buffer.view({4, 4}); }, throwsWith<ArgumentError>("outside its buffer"));
  EXPECT_THAT([&] { buffer.view({2}, {-1}); }, throwsWith<ArgumentError>("outside its buffer"));
  EXPECT_THAT([&] { buffer.view({1}, {}, 99); }, throwsWith<ArgumentError>("outside its buffer"));
  EXPECT_THAT([&] { buffer.copyFrom(pattern(11)); }, throwsWith<ArgumentError>("11 elements"));
  EXPECT_THAT([] { Buffer<float>(size_t{1} << 50); }, throwsWith<DriverError>("can't allocate"));
  EXPECT_THAT([] { Buffer<float>(1, MemoryKind::Device, 99); },
              throwsWith<ArgumentError>("no GPU 99"));
}

TEST_F(GpuRuntime, EventsOrderAndTimeTwoStreams) {
  Kernel twoSteps = kernel();
  int64_t n = longLength();
  Buffer<float> x = upload(pattern(n)), y(n), z(n);
  Stream first, second;
  Event start, done;
  start.record(first);
  twoSteps({x.view({n}), 2}, {y.view({n})}, {.stream = first});
  done.record(first);
  done.block(second);
  twoSteps({y.view({n})}, {z.view({n})}, {.stream = second});
  EXPECT_EQ(download(z, second), expectedOfTwoSteps(expectedOfTwoSteps(pattern(n), 2)));
  EXPECT_GT(done.microsecondsSince(start), 0);
}

TEST_F(GpuRuntime, RawPointersAreLocatedOrRefused) {
  Kernel twoSteps = kernel();
  for (MemoryKind kind : {MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed}) {
    Buffer<float> x = upload(pattern(100), kind), y(100, kind);
    twoSteps({TensorView(x.data(), {100})}, {TensorView(y.data(), {100})});
    synchronize();
    EXPECT_EQ(download(y), expectedOfTwoSteps(pattern(100)));
  }
  std::vector<float> host(100);
  Buffer<float> y(100);
  EXPECT_THAT([&] { twoSteps({TensorView(host.data(), {100})}, {y.view({100})}); },
              throwsWith<ArgumentError>("'x' points to memory that the GPU can't reach"));
  TensorView elsewhere(host.data(), {100}, {}, {MemoryKind::Device, 1});
  EXPECT_THAT([&] { twoSteps({elsewhere}, {y.view({100})}); },
              throwsWith<ArgumentError>("'x' is on GPU 1, but 'y' is on GPU 0"));
}

TEST_F(GpuRuntime, ACallOnTheHostWaitsForItsStream) {
  Kernel twoSteps = kernel(), onHost = compile(rowSumSource, {.device = Device::Cpu});
  int64_t n = longLength();
  Stream stream;
  for (MemoryKind kind : {MemoryKind::Pinned, MemoryKind::Managed}) {
    Buffer<float> x = upload(pattern(n)), y = upload(pattern(n), kind);
    float last = 0;
    auto readLast = [&] {
      onHost({TensorView(y.data() + n - 1, {1, 1})}, {hostView(&last, {1})}, {.stream = stream});
    };
    readLast();
    twoSteps({x.view({n}), 3}, {y.view({n})}, {.stream = stream});
    readLast();
    EXPECT_EQ(last, expectedOfTwoSteps(pattern(n), 3).back());
    CapturedGraph graph(stream, [&] { EXPECT_THAT(readLast, throwsWith("being captured")); });
  }
}

TEST_F(GpuRuntime, HostViewsAreCopiedOverAndBack) {
  std::vector<float> data = {1, -1, 2, -1, 3, -1, 7};
  kernel()({hostView(&data[4], {3}, {-2}), 10}, {hostView(&data[1], {3}, {2})});
  EXPECT_THAT(data, testing::ElementsAre(1, 31, 2, 21, 3, 11, 7));
}

TEST_F(GpuRuntime, OutputsComeFromTheCallersAllocator) {
  Buffer<float> x = upload(pattern(70)), y;
  kernel()({x.view({70})}, {}, {.allocate = [&](size_t, const TensorView &wanted) {
             EXPECT_EQ(wanted.location, (Location{MemoryKind::Device, 0}));
             y = Buffer<float>(wanted.size());
             return y.view(wanted.extents());
           }});
  EXPECT_EQ(download(y), expectedOfTwoSteps(pattern(70)));
}

TEST_F(GpuRuntime, TheCallersWorkspaceIsUsedAndChecked) {
  Kernel twoSteps = kernel();
  Buffer<float> x = upload(pattern(64)), y(64), workspace(64);
  EXPECT_EQ(twoSteps.workspaceBytes({x.view({64})}), 256U);
  twoSteps({x.view({64})}, {y.view({64})}, {.workspace = workspace.data(), .workspaceBytes = 256});
  EXPECT_EQ(download(workspace), pattern(64));
  EXPECT_THAT(
      [&] {
        twoSteps({x.view({64})}, {y.view({64})},
                 {.workspace = workspace.data(), .workspaceBytes = 255});
      },
      throwsWith<ArgumentError>("must have 256 bytes"));
}

TEST_F(GpuRuntime, TheCurrentContextIsLeftAsItWas) {
  Kernel twoSteps = kernel();
  Buffer<float> x = upload(pattern(10)), y(10);
  auto current = [] {
    CUcontext context = nullptr;
    cuda().ctxGetCurrent(&context);
    return context;
  };
  std::jthread([&] {
    twoSteps({x.view({10})}, {y.view({10})});
    EXPECT_THROW(twoSteps({x.view({10}, {0})}, {y.view({10}, {0})}), ArgumentError);
    EXPECT_EQ(current(), nullptr);
    CurrentContext context;
    CUcontext before = current();
    twoSteps({x.view({10})}, {y.view({10})}, {.stream = CU_STREAM_PER_THREAD});
    synchronize(CU_STREAM_PER_THREAD);
    EXPECT_EQ(current(), before);
  }).join();
  EXPECT_EQ(download(y), expectedOfTwoSteps(pattern(10)));
}

TEST_F(GpuRuntime, ThreadsShareAKernelOnTheirOwnStreamsOrOne) {
  Kernel twoSteps = kernel();
  Stream shared;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id)
    threads.emplace_back([&, id] {
      Stream stream = id % 2 == 0 ? shared : Stream();
      for (int64_t n : {100, 300, 700}) {
        n *= isMock() ? 1 : 200;
        Buffer<float> x = upload(pattern(n, id)), y = upload(pattern(n));
        for (int i = 0; i < 10; ++i) {
          twoSteps({x.view({n})}, {y.view({n})}, {.stream = stream});
          twoSteps({y.view({n})}, {x.view({n})}, {.stream = stream});
        }
        std::vector<float> expected = pattern(n, id);
        for (float &value : expected)
          value += 20;
        EXPECT_EQ(download(x, stream), expected);
      }
    });
}

TEST_F(GpuRuntime, ManyShortLivedStreamsEachGetWorkspace) {
  Kernel twoSteps = kernel();
  Buffer<float> x = upload(pattern(64)), y(64);
  for (int i = 0; i < 80; ++i) {
    Stream stream;
    twoSteps({x.view({64}), i}, {y.view({64})}, {.stream = stream});
    ASSERT_EQ(download(y, stream), expectedOfTwoSteps(pattern(64), i));
  }
}

TEST_F(GpuRuntime, AGraphCapturesAFirstCallAndOutlivesTheKernel) {
  int64_t n = longLength();
  Buffer<float> x = upload(pattern(n)), small(10), y(n);
  Stream stream;
  CapturedGraph graph(stream, [&] {
    Kernel twoSteps = kernel();
    twoSteps({x.view({10})}, {small.view({10})}, {.stream = stream});
    twoSteps({x.view({n}), 3}, {y.view({n})}, {.stream = stream});
  });
  // Tuning unloads whatever has no owner left.
  std::vector<float> other = pattern(64);
  compile(rowSumSource, {.device = Device::Cuda})
      .tune({hostView(other.data(), {8, 8})}, {}, {.budgetSeconds = 0});

  x.copyFrom(pattern(n, 5));
  graph.replay(stream);
  EXPECT_EQ(download(y, stream), expectedOfTwoSteps(pattern(n, 5), 3));
  EXPECT_EQ(download(small, stream), expectedOfTwoSteps(pattern(10, 5)));
}

TEST_F(GpuRuntime, GraphsFromOneStreamHaveWorkspacesOfTheirOwn) {
  Kernel twoSteps = kernel();
  int64_t n = longLength();
  Buffer<float> x = upload(pattern(n)), a(n), b(n), c(n);
  Stream stream, second, third;
  for (int round = 0; round < 3; ++round) {
    CapturedGraph toA(stream,
                      [&] { twoSteps({x.view({n}), 2}, {a.view({n})}, {.stream = stream}); });
    CapturedGraph toB(stream,
                      [&] { twoSteps({x.view({n}), 3}, {b.view({n})}, {.stream = stream}); });
    for (int i = 0; i < 5; ++i) {
      toA.replay(second);
      toB.replay(third);
      twoSteps({x.view({n}), 4}, {c.view({n})}, {.stream = stream});
    }
    EXPECT_EQ(download(a, second), expectedOfTwoSteps(pattern(n), 2));
    EXPECT_EQ(download(b, third), expectedOfTwoSteps(pattern(n), 3));
    EXPECT_EQ(download(c, stream), expectedOfTwoSteps(pattern(n), 4));
  }
}

TEST_F(GpuRuntime, WhatCannotBeCapturedIsRefusedAndTheCaptureSurvives) {
  Kernel twoSteps = kernel();
  std::vector<float> host = pattern(10);
  Buffer<float> x = upload(host), y(10);
  Stream stream;
  CapturedGraph graph(stream, [&] {
    EXPECT_THAT(
        [&] { twoSteps({hostView(host.data(), {10})}, {y.view({10})}, {.stream = stream}); },
        throwsWith("being captured"));
    EXPECT_THAT([&] { stream.synchronize(); }, throwsWith("being captured"));
    EXPECT_THAT([&] { x.copyTo(host, stream); }, throwsWith("being captured"));
    twoSteps({x.view({10})}, {y.view({10})}, {.stream = stream});
  });
  graph.replay(stream);
  EXPECT_EQ(download(y, stream), expectedOfTwoSteps(host));
}

TEST_F(GpuRuntime, AFirstCallLeavesAnotherThreadsCaptureAlone) {
  Buffer<float> x = upload(pattern(10)), y(10), z(10);
  Stream capturing, other;
  CapturedGraph graph(capturing, [&] {
    kernel()({x.view({10})}, {y.view({10})}, {.stream = capturing});
    std::jthread([&] {
      kernel()({x.view({10}), 2}, {z.view({10})}, {.stream = other});
      other.synchronize();
    });
  });
  graph.replay(capturing);
  EXPECT_EQ(download(y, capturing), expectedOfTwoSteps(pattern(10)));
  EXPECT_EQ(download(z), expectedOfTwoSteps(pattern(10), 2));
}

TEST_F(GpuRuntime, TheDefaultStreamIsOrderedWithAStream) {
  Kernel twoSteps = kernel();
  int64_t n = longLength();
  Buffer<float> x(n), y(n), other(1);
  Stream stream, independent(0, Stream::Order::Independent);
  for (float round : {1, 2, 3}) {
    x.fill(round);
    for (int i = 0; i < (isMock() ? 1 : 200); ++i) {
      twoSteps({x.view({n})}, {y.view({n})}, {.stream = stream});
      twoSteps({y.view({n})}, {x.view({n})}, {.stream = stream});
    }
    EXPECT_THAT(download(x), testing::Each(round + (isMock() ? 2 : 400)));
  }
  // Work that would have to wait for a capture is refused.
  CapturedGraph refusing(stream, [&] { EXPECT_THROW(download(other), DriverError); });
  CapturedGraph allowing(independent, [&] { download(other); });
}

TEST_F(GpuRuntime, WorkspaceComesFromTheCallersAllocator) {
  Kernel twoSteps = kernel();
  Buffer<float> x = upload(pattern(64)), y(64), workspace;
  CallOptions options = {.allocateWorkspace = [&](size_t bytes, Location where) {
    EXPECT_EQ(where, (Location{MemoryKind::Device, 0}));
    workspace = Buffer<float>(bytes / sizeof(float));
    return workspace.data();
  }};
  twoSteps({x.view({0})}, {y.view({0})}, options);
  EXPECT_EQ(workspace.size(), 0U);
  twoSteps({x.view({64})}, {y.view({64})}, options);
  EXPECT_EQ(download(workspace), pattern(64));
  twoSteps({x.view({64}), 2}, {y.view({64})},
           {.allocateWorkspace = [](size_t, Location) { return nullptr; }});
  EXPECT_EQ(download(y), expectedOfTwoSteps(pattern(64), 2));
}
