// Python's arrays as tensor views. What differs between frameworks is in isaac/_frameworks.py.
#ifndef ISAAC_PYTHON_ARRAYS_H
#define ISAAC_PYTHON_ARRAYS_H

#include "Torch.h"

#include "isaac/Device.h"

#include <optional>

namespace isaac::python {

/// An `isaac._frameworks.Framework`, with the attributes that every call needs.
struct Framework {
  nb::object adapter;
  /// PyTorch's, through which a tensor is read without running any Python.
  const DLPackExchangeAPI *exchange = nullptr;
  /// Each is null where the adapter's attribute is None.
  nb::object delegate, emptyStrided;
  std::optional<Torch> torch;
  bool writable = true;

  /// Views an array. `owner` receives whatever must live as long as the view is used. An array
  /// that the adapter has just allocated `isFresh`, and needs no checks.
  TensorView view(nb::handle array, nb::object &owner, bool isFresh = false) const;

  /// The stream on which the framework now enqueues work, unless it keeps that to itself.
  std::optional<StreamHandle> currentStream(int gpu) const;
};

/// Takes the package's `framework_of` and `element_name`, before any array is read.
void setAdapters(nb::object frameworkOf, nb::object nameOfDtype);

/// Null for anything that is no array.
const Framework *frameworkOf(nb::handle value);

/// NumPy's, for calls that have no array to take after.
const Framework &defaultFramework();

/// The element type that a name, or a framework's dtype, stands for.
ElementType toElementType(nb::handle value);

bool isOnGpu(const TensorView &view);

nb::tuple toTuple(std::span<const int64_t> values);

} // namespace isaac::python

#endif // ISAAC_PYTHON_ARRAYS_H
