#ifndef ISAAC_DLPACK_H
#define ISAAC_DLPACK_H

#include "isaac/Error.h"
#include "isaac/Tensor.h"

namespace isaac {

/// The element type of a `DLDataType`, if the language has it.
ISAAC_API std::optional<ElementType> fromDLPackType(unsigned code, unsigned bits, unsigned lanes);

/// Throws ArgumentError for a `DLDevice` that is neither the host nor a CUDA GPU.
ISAAC_API Location fromDLPackDevice(int type, int id);

/// Views a `DLTensor`. This is a template so that it works with the caller's own `dlpack.h`.
template <typename DLTensor>
TensorView fromDLPack(const DLTensor &tensor) {
  auto type = fromDLPackType(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes);
  if (!type)
    throw ArgumentError("no element type has DLPack's code " + std::to_string(tensor.dtype.code) +
                        " with " + std::to_string(tensor.dtype.bits) + " bits and " +
                        std::to_string(tensor.dtype.lanes) + " lanes");
  auto rank = static_cast<size_t>(tensor.ndim);
  return {static_cast<char *>(tensor.data) + tensor.byte_offset, *type,
          std::span(tensor.shape, rank), std::span(tensor.strides, tensor.strides ? rank : 0),
          fromDLPackDevice(tensor.device.device_type, tensor.device.device_id)};
}

} // namespace isaac

#endif // ISAAC_DLPACK_H
