#include "Arrays.h"

#include "isaac/DLPack.h"

#include <nanobind/stl/string_view.h>

#include <unordered_map>

namespace isaac::python {

// They live as long as the process.
static nb::handle adapterOfType, elementName;

void setAdapters(nb::object frameworkOf, nb::object nameOfDtype) {
  adapterOfType = frameworkOf.release();
  elementName = nameOfDtype.release();
}

static std::unique_ptr<Framework> readFramework(nb::object adapter) {
  auto optional = [&](const char *name) {
    nb::object value = adapter.attr(name);
    return value.is_none() ? nb::object() : value;
  };
  auto framework = std::make_unique<Framework>();
  framework->delegate = optional("delegate");
  framework->emptyStrided = optional("empty_strided");
  if (nb::cast<bool>(adapter.attr("is_pytorch")))
    framework->torch.emplace(adapter);
  framework->writable = nb::cast<bool>(adapter.attr("writable"));
  if (nb::object capsule = optional("exchange_api")) {
    const auto *api = static_cast<const DLPackExchangeAPI *>(
        nb::cast<nb::capsule>(capsule).data("dlpack_exchange_api"));
    if (api->header.version.major == DLPACK_MAJOR_VERSION && api->dltensor_from_py_object_no_sync)
      framework->exchange = api;
  }
  framework->adapter = std::move(adapter);
  return framework;
}

static const Framework *frameworkOfType(nb::handle type) {
  // Guarded by the GIL. Never destroyed, because the interpreter is gone by then.
  static auto &known = *new std::unordered_map<PyObject *, std::unique_ptr<Framework>>;
  if (auto found = known.find(type.ptr()); found != known.end())
    return found->second.get();
  nb::object adapter = adapterOfType(type);
  auto framework = adapter.is_none() ? nullptr : readFramework(adapter);
  // The reference keeps another type from ever taking this one's address.
  return known.try_emplace(type.inc_ref().ptr(), std::move(framework)).first->second.get();
}

const Framework *frameworkOf(nb::handle value) {
  // A call's arrays are mostly of one type.
  static std::pair<nb::handle, const Framework *> last;
  if (nb::handle type = value.type(); !type.is(last.first))
    last = {type, frameworkOfType(type)};
  return last.second;
}

const Framework &defaultFramework() {
  return *frameworkOfType(nb::module_::import_("numpy").attr("ndarray"));
}

/// The capsule stays unconsumed, so its own destructor releases the array.
static TensorView viewCapsule(const nb::capsule &capsule) {
  if (std::string_view(capsule.name()) != "dltensor_versioned")
    return fromDLPack(static_cast<DLManagedTensor *>(capsule.data("dltensor"))->dl_tensor);
  const auto *managed = static_cast<DLManagedTensorVersioned *>(capsule.data());
  if (managed->version.major != DLPACK_MAJOR_VERSION)
    throw ArgumentError("it comes in version " + std::to_string(managed->version.major) +
                        " of DLPack");
  TensorView view = fromDLPack(managed->dl_tensor);
  // A write to a copy would be lost.
  view.readOnly = managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED);
  return view;
}

static TensorView viewExchanged(const Framework &framework, nb::handle array) {
  DLTensor tensor;
  if (!(framework.torch && framework.torch->describe(array, tensor)) &&
      framework.exchange->dltensor_from_py_object_no_sync(array.ptr(), &tensor) != 0)
    nb::raise_python_error();
  return fromDLPack(tensor);
}

static TensorView viewExported(const Framework &framework, nb::handle array, nb::object &owner) {
  static nb::handle exportArray = PyUnicode_InternFromString("export");
  owner = framework.adapter.attr(exportArray)(array);
  TensorView result;
  if (!nb::try_cast(owner[0], result))
    result = viewCapsule(nb::cast<nb::capsule>(owner[0]));
  if (nb::object type = owner[1]; !type.is_none())
    result.type = toElementType(type);
  return result;
}

TensorView Framework::view(nb::handle array, nb::object &owner, bool isFresh) const {
  TensorView result = exchange ? viewExchanged(*this, array) : viewExported(*this, array, owner);
  if (torch && !isFresh)
    torch->checkTensor(array, result);
  return result;
}

std::optional<StreamHandle> Framework::currentStream(int gpu) const {
  void *stream = nullptr;
  if (exchange) {
    if (exchange->current_work_stream(kDLCUDA, gpu, &stream) != 0)
      nb::raise_python_error();
  } else {
    static nb::handle streamOf = PyUnicode_InternFromString("stream");
    nb::object handle = adapter.attr(streamOf)(gpu);
    if (handle.is_none())
      return std::nullopt;
    stream = PyLong_AsVoidPtr(nb::cast<nb::int_>(handle).ptr());
  }
  return static_cast<StreamHandle>(stream);
}

ElementType toElementType(nb::handle value) {
  if (nb::isinstance<nb::str>(value))
    if (auto type = parseElementType(nb::cast<std::string_view>(value)))
      return *type;
  return toElementType(elementName(value));
}

bool isOnGpu(const TensorView &view) {
  return view.location.kind == MemoryKind::Device || view.location.kind == MemoryKind::Managed;
}

nb::tuple toTuple(std::span<const int64_t> values) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  if (!tuple.is_valid())
    nb::raise_python_error();
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return tuple;
}

} // namespace isaac::python
