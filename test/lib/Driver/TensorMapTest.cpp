#include "Driver/TensorMap.h"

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
