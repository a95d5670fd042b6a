#include "Driver/TensorMap.h"

#include <bit>
#include <cstring>

using namespace isaac;
using namespace isaac::driver;

static CUtensorMapSwizzle swizzleOf(unsigned bytes) {
  switch (bytes) {
  case 32:
    return CU_TENSOR_MAP_SWIZZLE_32B;
  case 64:
    return CU_TENSOR_MAP_SWIZZLE_64B;
  case 128:
    return CU_TENSOR_MAP_SWIZZLE_128B;
  default:
    return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

/// Unless it rounds, a copy only moves bits, and the width is all that matters of the type.
static CUtensorMapDataType typeOf(const TensorMapRecipe &recipe) {
  constexpr std::array byWidth = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                  CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  return recipe.roundsToTf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                             : byWidth[std::countr_zero(recipe.elementBytes)];
}

TensorMaps::TensorMaps(const Driver &driver, int gpu) : driver(driver) {
  int major = driver.attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  needsMending = major >= 10 && major <= 12;
}

CUresult TensorMaps::askDriver(const TensorMapRecipe &recipe, CUtensorMap &map) const {
  CUresult status = driver.tensorMapEncodeTiled(
      &map, typeOf(recipe), recipe.rank, toPointer(recipe.address), recipe.dims.data(),
      recipe.byteStrides.data(), recipe.box.data(), recipe.elementStrides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzleOf(recipe.swizzleBytes),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status == CUDA_SUCCESS && needsMending)
    mendTensorMap(map, recipe.elementBytes, {recipe.dims.data(), recipe.rank}, recipe.byteStrides);
  return status;
}

CUresult TensorMaps::encode(const TensorMapRecipe &recipe, CUtensorMap &map) {
  constexpr uint64_t goldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = (recipe.address + recipe.dims[0] + recipe.box[1]) * goldenRatio;
  Entry &entry = entries[hash >> (64 - hashBits)];
  if (entry.isInUse.test_and_set(std::memory_order_acquire))
    return askDriver(recipe, map);

  static_assert(std::has_unique_object_representations_v<TensorMapRecipe>);
  CUresult status = CUDA_SUCCESS;
  if (std::memcmp(&entry.recipe, &recipe, sizeof(recipe)) == 0) {
    map = entry.map;
  } else if (status = askDriver(recipe, map); status == CUDA_SUCCESS) {
    entry.recipe = recipe;
    entry.map = map;
  }
  entry.isInUse.clear(std::memory_order_release);
  return status;
}

void driver::mendTensorMap(CUtensorMap &map, unsigned elementBytes,
                           std::span<const cuuint64_t> dims,
                           std::span<const cuuint64_t> byteStrides) {
  // The allocation's size isn't known, but is at least what the tensor spans.
  constexpr double smallBytes = 128 << 10;
  auto spanned = static_cast<double>(dims[0] * elementBytes);
  for (size_t i = 1; i < dims.size(); ++i)
    spanned += static_cast<double>(dims[i] - 1) * static_cast<double>(byteStrides[i - 1]);
  constexpr unsigned faultyBit = 85;
  if (spanned < smallBytes)
    map.opaque[faultyBit / 64] &= ~(cuuint64_t{1} << (faultyBit % 64));
}
