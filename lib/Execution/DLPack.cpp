#include "isaac/DLPack.h"

using namespace isaac;

// The numbers below are DLPack's ABI. Its header isn't needed to build against this library.

std::optional<ElementType> isaac::fromDLPackType(unsigned code, unsigned bits, unsigned lanes) {
  // In the order of ElementType: kDLBool, kDLInt, kDLUInt, kDLInt twice, kDLFloat8_e4m3fn,
  // kDLFloat8_e5m2, kDLFloat, kDLBfloat, kDLFloat twice, kDLComplex twice, kDLInt and kDLUInt three
  // times.
  constexpr std::array<unsigned, numElementTypes> codes = {6, 0, 1, 0, 0, 10, 12, 2, 4,
                                                           2, 2, 5, 5, 0, 1,  1,  1};
  for (size_t i = 0; i < codes.size() && lanes == 1; ++i)
    if (auto type = static_cast<ElementType>(i); codes[i] == code && 8 * bytesOf(type) == bits)
      return type;
  return std::nullopt;
}

Location isaac::fromDLPackDevice(int type, int id) {
  enum : uint8_t { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };
  switch (type) {
  case Cpu:
    return {MemoryKind::Host};
  case Cuda:
    return {MemoryKind::Device, id};
  case CudaHost:
    return {MemoryKind::Pinned};
  case CudaManaged:
    return {MemoryKind::Managed, id};
  default:
    throw ArgumentError("DLPack's device type " + std::to_string(type) +
                        " is neither the host nor a CUDA GPU");
  }
}
