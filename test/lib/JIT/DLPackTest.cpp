#include "isaac/DLPack.h"

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

using namespace isaac;

TEST(DLPack, TypesAndDevicesAgreeWithItsHeader) {
  EXPECT_EQ(fromDLPackType(kDLBool, 8, 1), ElementType::Bool);
  EXPECT_EQ(fromDLPackType(kDLUInt, 8, 1), ElementType::U8);
  EXPECT_EQ(fromDLPackType(kDLInt, 64, 1), ElementType::I64);
  EXPECT_EQ(fromDLPackType(kDLFloat8_e4m3fn, 8, 1), ElementType::F8E4M3);
  EXPECT_EQ(fromDLPackType(kDLFloat8_e5m2, 8, 1), ElementType::F8E5M2);
  EXPECT_EQ(fromDLPackType(kDLBfloat, 16, 1), ElementType::BF16);
  EXPECT_EQ(fromDLPackType(kDLComplex, 128, 1), ElementType::C128);
  EXPECT_FALSE(fromDLPackType(kDLInt, 4, 1));
  EXPECT_FALSE(fromDLPackType(kDLFloat, 32, 4));
  EXPECT_EQ(fromDLPackDevice(kDLCPU, 0).kind, MemoryKind::Host);
  EXPECT_EQ(fromDLPackDevice(kDLCUDAHost, 0).kind, MemoryKind::Pinned);
  EXPECT_EQ(fromDLPackDevice(kDLCUDAManaged, 0).kind, MemoryKind::Managed);
  EXPECT_THROW(fromDLPackDevice(kDLROCM, 0), ArgumentError);
}

TEST(DLPack, ATensorKeepsItsOffsetAndGetsDenseStrides) {
  std::array<float, 8> data = {};
  std::array<int64_t, 2> shape = {2, 3};
  TensorView view = fromDLPack(
      DLTensor{data.data(), {kDLCUDA, 1}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 8});
  EXPECT_EQ(view.data, &data[2]);
  EXPECT_EQ(view.strides[0], 3);
  EXPECT_EQ(view.location, (Location{MemoryKind::Device, 1}));
}
