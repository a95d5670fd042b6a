#include "Torch.h"

#include "isaac/Error.h"

namespace isaac::python {

static bool isSet(nb::handle flag) { return flag.ptr() == Py_True; }

/// It comes first in the Python object, as the constructor makes sure.
const Torch::Tensor &Torch::unwrap(nb::handle tensor) {
  return *reinterpret_cast<const Tensor *>(tensor.ptr() + 1);
}

Torch::Torch(nb::handle adapter)
    : adapter(adapter), forwardMode(adapter.attr("forward_ad").attr("__dict__")) {
  nb::object sample = adapter.attr("empty_strided")(nb::tuple(), nb::tuple(), "u8", nb::none());
  if (unwrap(sample).impl != PyLong_AsVoidPtr(nb::object(sample.attr("_cdata")).ptr()))
    return;
  // A mangled name holds the types of the parameters, so a function that has changed isn't found.
  auto find = [&]<typename Function>(Function &function, const char *symbol) {
    function = reinterpret_cast<Function>(nb::cast<uintptr_t>(adapter.attr("address_of")(symbol)));
  };
  find(toDLPack, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor");
  find(isNegated, "_ZN2at6native6is_negERKNS_6TensorE");
  find(isConjugated, "_ZN2at6native7is_conjERKNS_6TensorE");
  find(isInference, "_ZN2at6native12is_inferenceERKNS_6TensorE");
  find(storageOffset, "aoti_torch_get_storage_offset");
  find(storageBytes, "aoti_torch_get_storage_size");
  find(requiresGrad, "_ZNK3c1010TensorImpl13requires_gradEv");
  find(bumpVersion, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
  find(isGradEnabled, "aoti_torch_grad_mode_is_enabled");
  find(tracingState, "_ZN5torch3jit6tracer15getTracingStateEv");
  find(countDispatchModes, "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv");
  find(countFunctionModes, "_ZN2at4impl22PythonTorchFunctionTLS9stack_lenEv");
}

bool Torch::describe(nb::handle tensor, DLTensor &description) const try {
  if (toDLPack)
    toDLPack(unwrap(tensor), &description);
  return toDLPack != nullptr;
} catch (const std::exception &) {
  return false;
}

bool Torch::losesGradient(nb::handle tensor) const {
  if (requiresGrad && isGradEnabled)
    return requiresGrad(unwrap(tensor).impl) && isGradEnabled();
  return isSet(adapter.attr("loses_gradient")(tensor));
}

/// A view outlives a storage that shrinks, and a wrapper subclass's storage has no memory.
void Torch::checkStorage(nb::handle tensor, const TensorView &view) const {
  if (view.size() == 0)
    return;
  int64_t offset = 0;
  if (!storageOffset || storageOffset(&unwrap(tensor), &offset) != 0)
    offset = nb::cast<int64_t>(tensor.attr("storage_offset")());
  size_t skipped = offset * bytesOf(view.type);
  if (reinterpret_cast<uintptr_t>(view.data) <= skipped)
    throw ArgumentError("it has no data: its storage was freed, or it only wraps other tensors");
  int64_t bytes = 0;
  if (!storageBytes || storageBytes(&unwrap(tensor), &bytes) != 0)
    bytes = nb::cast<int64_t>(tensor.attr("untyped_storage")().attr("nbytes")());
  view.checkInside(static_cast<const std::byte *>(view.data) - skipped, bytes);
}

// DLPack has no room for lazy signs or for gradients, and the exchange API drops them.
void Torch::checkTensor(nb::handle tensor, const TensorView &view) const {
  auto holds = [&](Predicate predicate, const char *method) {
    return predicate ? predicate(unwrap(tensor)) : isSet(tensor.attr(method)());
  };
  if (holds(isNegated, "is_neg"))
    throw ArgumentError("its negation is pending; pass tensor.resolve_neg()");
  if (isComplex(view.type) && holds(isConjugated, "is_conj"))
    throw ArgumentError("its conjugation is pending; pass tensor.resolve_conj()");
  if (losesGradient(tensor))
    throw ArgumentError("it requires a gradient, which a bare call would lose; use "
                        "isaac.torch.custom_op, torch.no_grad() or tensor.detach()");
  checkStorage(tensor, view);
}

bool Torch::mayBeRecording() const {
  // Python keeps one object for each small integer.
  static nb::handle level = PyUnicode_InternFromString("_current_level"),
                    none = PyLong_FromLong(-1);
  return !tracingState || !countDispatchModes || !countFunctionModes || tracingState() ||
         countDispatchModes() > 0 || countFunctionModes() > 0 ||
         !none.is(PyDict_GetItemWithError(forwardMode.ptr(), level.ptr()));
}

void Torch::checkCall(nb::handle args, nb::handle keywords) const {
  if (mayBeRecording())
    adapter.attr("check_call")(args, keywords);
}

void Torch::markWritten(nb::handle tensor) const {
  if (!isInference || !bumpVersion)
    adapter.attr("mark_written")(tensor);
  else if (!isInference(unwrap(tensor)))
    bumpVersion(unwrap(tensor));
}

} // namespace isaac::python
