#include "Driver/TensorMap.h"

#include "Driver/HostDriver.h"

#include <gtest/gtest.h>

using namespace isaac::driver;

static bool keepsBit85(std::vector<cuuint64_t> dims, std::vector<cuuint64_t> byteStrides) {
  CUtensorMap map = {};
  map.opaque[1] = ~cuuint64_t{0};
  mendTensorMap(map, 2, dims, byteStrides);
  EXPECT_EQ(map.opaque[1] | (1 << 21), ~cuuint64_t{0});
  return (map.opaque[1] & (1 << 21)) != 0;
}

TEST(TensorMap, IsMendedWhereItsMemoryMayBeSmall) {
  EXPECT_TRUE(keepsBit85({256, 256}, {512}));
  EXPECT_FALSE(keepsBit85({256, 255}, {512}));
  // Many elements, which overlap in little memory.
  EXPECT_FALSE(keepsBit85({1024, 1024}, {16}));
  EXPECT_FALSE(keepsBit85({1024, 4096}, {0}));
}

static int encodings = 0;

/// Its maps hold their address and their first stride, and it refuses an odd address.
static std::unique_ptr<TensorMaps> makeCountedMaps() {
  Api api;
  api.tensorMapEncodeTiled = [](CUtensorMap *map, CUtensorMapDataType, cuuint32_t, void *address,
                                const cuuint64_t *, const cuuint64_t *strides, auto...) {
    ++encodings;
    *map = {{toAddress(address), strides[0]}};
    return toAddress(address) % 2 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
  };
  static auto *const driver = new Driver(makeHostDriver(api));
  encodings = 0;
  return std::make_unique<TensorMaps>(*driver, 0);
}

static TensorMapRecipe matrixAt(CUdeviceptr address, cuuint64_t stride) {
  return {address, {8, 8}, {stride}, {8, 8}, {1, 1}, 2, 2};
}

TEST(TensorMap, IsEncodedOnceUnlessItIsRefused) {
  std::unique_ptr<TensorMaps> maps = makeCountedMaps();
  for (int call = 0; call < 3; ++call) {
    CUtensorMap map = {};
    EXPECT_EQ(maps->encode(matrixAt(256, 16), map), CUDA_SUCCESS);
    EXPECT_EQ(map.opaque[0], 256);
    EXPECT_EQ(maps->encode(matrixAt(257, 16), map), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_EQ(encodings, 1 + 3);
}

TEST(TensorMap, IsNeverAnotherTensors) {
  std::unique_ptr<TensorMaps> maps = makeCountedMaps();
  for (CUdeviceptr address = 256; address < 1 << 20; address += 256) {
    for (cuuint64_t stride : {16, 32, 16}) {
      CUtensorMap map = {};
      ASSERT_EQ(maps->encode(matrixAt(address, stride), map), CUDA_SUCCESS);
      ASSERT_EQ(map.opaque[0], address);
      ASSERT_EQ(map.opaque[1], stride);
    }
  }
}
