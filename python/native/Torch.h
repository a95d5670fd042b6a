// What a call must know of PyTorch's tensors and modes, beyond what DLPack says.
#ifndef ISAAC_PYTHON_TORCH_H
#define ISAAC_PYTHON_TORCH_H

#include "isaac/Tensor.h"

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <memory>

namespace isaac::python {

namespace nb = nanobind;

/// PyTorch's Python methods take ten times as long as the C++ functions behind them, so those are
/// looked up in its libraries. Where a release lacks one, the question goes through Python.
class Torch {
public:
  /// Takes an `isaac._frameworks.PyTorch`.
  explicit Torch(nb::handle adapter);

  /// False where DLPack's exchange API must be asked, which also gives the reason for a refusal.
  bool describe(nb::handle tensor, DLTensor &description) const;

  /// Throws ArgumentError if a kernel would misread the tensor through this view of it.
  void checkTensor(nb::handle tensor, const TensorView &view) const;

  /// Raises if a trace or a forward-mode derivative would miss the effect of a call.
  void checkCall(nb::handle args, nb::handle keywords) const;

  /// Tells autograd that a kernel wrote the tensor in place.
  void markWritten(nb::handle tensor) const;

private:
  /// An `at::Tensor`.
  struct Tensor {
    const void *impl;
  };
  using Predicate = bool (*)(const Tensor &);
  using StorageQuery = int32_t (*)(const Tensor *, int64_t *result);

  static const Tensor &unwrap(nb::handle tensor);
  bool losesGradient(nb::handle tensor) const;
  void checkStorage(nb::handle tensor, const TensorView &view) const;
  bool mayBeRecording() const;

  nb::handle adapter;
  nb::object forwardMode;
  void (*toDLPack)(const Tensor &, DLTensor *) = nullptr;
  Predicate isNegated = nullptr, isConjugated = nullptr, isInference = nullptr;
  StorageQuery storageOffset = nullptr, storageBytes = nullptr;
  bool (*requiresGrad)(const void *impl) = nullptr;
  void (*bumpVersion)(const Tensor &) = nullptr;
  bool (*isGradEnabled)() = nullptr;
  const std::shared_ptr<void> &(*tracingState)() = nullptr;
  int64_t (*countDispatchModes)() = nullptr;
  int64_t (*countFunctionModes)() = nullptr;
};

} // namespace isaac::python

#endif // ISAAC_PYTHON_TORCH_H
