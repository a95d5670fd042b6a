#include "Driver/HostDriver.h"
#include "Driver/Queue.h"

#include <gtest/gtest.h>

#include <algorithm>

using namespace isaac::driver;

constexpr size_t mib = size_t{1} << 20;

namespace {
/// A GPU of 100 MiB, which counts its allocations.
class ArenasTest : public testing::Test {
protected:
  ~ArenasTest() override { queue.context().arenas.releaseIdle(); }

  static Driver &driver() {
    static const Api host = makeHostDriver({});
    static Driver *const counting = [] {
      Api api = host;
      api.memAlloc = [](CUdeviceptr *address, size_t bytes) {
        if (held() + bytes > 100 * mib)
          return CUDA_ERROR_OUT_OF_MEMORY;
        CUresult status = host.memAlloc(address, bytes);
        live[*address] = bytes;
        ++allocations;
        return status;
      };
      api.memFree = [](CUdeviceptr address) {
        live.erase(address);
        return host.memFree(address);
      };
      return new Driver(api);
    }();
    return *counting;
  }

  static size_t held() {
    size_t bytes = 0;
    for (auto [address, size] : live)
      bytes += size;
    return bytes;
  }

  static void lease(const Queue &on, size_t bytes, int times = 1) {
    for (int i = 0; i < times; ++i)
      on.context().arenas.lease(on, bytes);
  }

  static inline std::map<CUdeviceptr, size_t> live;
  static inline size_t allocations = 0;
  Queue queue{driver(), 0, nullptr};
};
} // namespace

TEST_F(ArenasTest, SimulatedWorkspaceStartsAsAllOnes) {
  auto lease = queue.context().arenas.lease(queue, mib);
  const auto *bytes = static_cast<const uint8_t *>(lease.data);
  EXPECT_EQ(size_t(std::count(bytes, bytes + mib, 0xff)), mib);
}

TEST_F(ArenasTest, AnArenaShrinksToWhatCallsNeed) {
  lease(queue, 64 * mib);
  lease(queue, 2 * mib);
  lease(queue, mib, 100);
  EXPECT_EQ(held(), 2 * mib);
}

TEST_F(ArenasTest, ARareLargeCallSoonStopsReallocating) {
  size_t before = allocations;
  for (int step = 0; step < 50; ++step) {
    lease(queue, 64 * mib);
    lease(queue, mib, 500);
  }
  EXPECT_LE(allocations - before, 8U);
}

TEST_F(ArenasTest, AnArenaGoesWithItsStream) {
  std::shared_ptr<CUstream_st> stream = queue.context().createStream();
  lease(Queue(queue.context(), stream.get()), mib);
  EXPECT_EQ(held(), mib);
  stream.reset();
  EXPECT_EQ(held(), 0U);
}

TEST_F(ArenasTest, IdleArenasGiveWayToAnAllocation) {
  lease(queue, 64 * mib);
  std::shared_ptr<void> memory = queue.context().allocate(80 * mib);
  EXPECT_EQ(held(), 80 * mib);
}
