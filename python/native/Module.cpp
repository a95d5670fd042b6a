// isaac._native: the public C++ API, one to one. The classes in isaac/ give it Python's manners.
#include "Call.h"

#include "isaac/Isaac.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

using namespace isaac;
using namespace isaac::python;
using namespace nb::literals;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Makes a method that takes a call's arguments as a tuple and a dict, and runs without the GIL.
template <typename... Extra, typename Body>
static auto query(Body body) {
  return [body](const Kernel &kernel, const nb::tuple &args, const nb::dict &keywords,
                const Extra &...extra) {
    Call call(kernel, args, keywords);
    nb::gil_scoped_release released;
    return body(kernel, call, extra...);
  };
}

static Device toDevice(const std::optional<std::string> &name) {
  if (auto device = name ? parseDevice(*name) : Device::Auto)
    return *device;
  throw ArgumentError("'device' must be 'cuda', 'sim' or 'cpu', not '" + name.value_or("") + "'");
}

static void bindDescriptions(nb::module_ &module) {
  nb::class_<TensorView>(module, "Spec", "A tensor's type and layout, with no data.")
      .def(
          "__init__",
          [](TensorView *self, const std::vector<int64_t> &shape, nb::handle type,
             const std::optional<std::vector<int64_t>> &strides) {
            new (self) TensorView(nullptr, toElementType(type), shape,
                                  strides.value_or(std::vector<int64_t>()));
          },
          "shape"_a, "type"_a, "strides"_a = nb::none())
      .def_prop_ro("shape", [](const TensorView &self) { return toTuple(self.extents()); })
      .def_prop_ro("type", [](const TensorView &self) { return nameOf(self.type); })
      .def_prop_ro("strides",
                   [](const TensorView &self) { return toTuple({self.strides.data(), self.rank}); })
      .def("_on_gpu",
           [](TensorView view, int gpu, const nb::int_ &address) {
             view.location = {MemoryKind::Device, gpu};
             view.data = PyLong_AsVoidPtr(address.ptr());
             return view;
           })
      .def("__repr__", [](nb::handle self) {
        return nb::str("Spec({0.shape}, {0.type!r}, {0.strides})").format(self);
      });

  nb::class_<ParameterInfo>(module, "Parameter")
      .def_ro("name", &ParameterInfo::name)
      .def_prop_ro("kind",
                   [](const ParameterInfo &self) {
                     constexpr std::array names = {"input", "inout", "scalar", "const", "output"};
                     return names[static_cast<size_t>(self.kind)];
                   })
      .def_ro("type", &ParameterInfo::type)
      .def_ro("shape", &ParameterInfo::shape)
      .def_ro("default", &ParameterInfo::defaultValue);

  nb::class_<CheckResult>(module, "CheckResult")
      .def("__bool__", [](const CheckResult &self) { return self.passed; })
      .def_ro("passed", &CheckResult::passed)
      .def_ro("relative_error", &CheckResult::relativeError)
      .def_ro("compared", &CheckResult::compared)
      .def_ro("elements", &CheckResult::elements)
      .def_ro("message", &CheckResult::message);
}

static void bindPlan(nb::module_ &module) {
  nb::class_<LaunchReport>(module, "Launch", "One launch of a call, in the source's terms.")
      .def_ro("statements", &LaunchReport::statements)
      .def_ro("operations", &LaunchReport::operations)
      .def_ro("bytes", &LaunchReport::bytes)
      .def_ro("microseconds", &LaunchReport::microseconds)
      .def_prop_ro("tensor_cores", [](const LaunchReport &self) {
        return self.tensorCores.empty() ? std::nullopt : std::optional(self.tensorCores);
      });

  nb::class_<CallPlan>(module, "Plan", "What a call would do on a GPU. Printing it explains it.")
      .def_ro("schedule", &CallPlan::schedule)
      .def_ro("launches", &CallPlan::launches)
      .def_ro("microseconds", &CallPlan::microseconds)
      .def_ro("workspace_bytes", &CallPlan::workspaceBytes)
      .def("__repr__", &explain);
}

static void bindTuning(nb::module_ &module) {
  nb::class_<Trial>(module, "Trial")
      .def_ro("schedule", &Trial::schedule)
      .def_prop_ro("status", [](const Trial &self) { return nameOf(self.status); })
      .def_ro("predicted_microseconds", &Trial::predictedMicroseconds)
      .def_ro("microseconds", &Trial::microseconds)
      .def_ro("compile_seconds", &Trial::compileSeconds)
      .def_ro("registers", &Trial::registers)
      .def_ro("spilled_bytes", &Trial::spilledBytes)
      .def_ro("message", &Trial::message);

  nb::class_<TuneResult>(module, "TuneResult")
      .def_ro("problem", &TuneResult::problem)
      .def_ro("schedule", &TuneResult::schedule)
      .def_ro("microseconds", &TuneResult::microseconds)
      .def_ro("trials", &TuneResult::trials);

  struct Tuning {
    std::optional<TuningScope> scope;
  };
  nb::class_<Tuning>(module, "Tuning")
      .def(nb::init<>())
      .def("begin", [](Tuning &self) { self.scope.emplace(); })
      .def("end", [](Tuning &self) { self.scope.reset(); });

  nb::class_<TuningRecord>(module, "TuningRecord")
      .def_ro("kernel", &TuningRecord::kernel)
      .def_ro("gpu", &TuningRecord::gpu)
      .def_ro("problem", &TuningRecord::problem)
      .def_ro("schedule", &TuningRecord::schedule)
      .def_ro("microseconds", &TuningRecord::microseconds);

  nb::class_<Cache>(module, "Cache", "The binaries and tuning results in a folder.")
      .def(
          "__init__",
          [](Cache *self, const std::optional<std::filesystem::path> &directory) {
            new (self) Cache(directory ? *directory : defaultCacheDirectory());
          },
          "directory"_a = nb::none())
      .def("results", &Cache::list, WithoutGil())
      .def("export", &Cache::exportResults, WithoutGil())
      .def("merge", &Cache::merge, "exported"_a, WithoutGil())
      .def("clear_binaries", &Cache::clearBinaries, WithoutGil())
      .def("clear_results", &Cache::clearResults, WithoutGil());
}

static TuneResult tune(const Kernel &kernel, const Call &call, std::optional<double> budget,
                       bool exhaustive, bool force, nb::handle onTrial) {
  TuneOptions options{.stream = call.options.stream, .exhaustive = exhaustive, .force = force};
  options.budgetSeconds = budget;
  options.onTrial = [onTrial](const Trial &trial) {
    nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0)
      nb::raise_python_error();
    if (!onTrial.is_none())
      onTrial(Trial(trial));
  };
  return kernel.tune(call.arguments, call.outputs, options);
}

/// Sets the Python error that nanobind makes of the exception being handled.
static void raiseInPython() {
  try {
    nb::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); })();
  } catch (nb::python_error &error) {
    error.restore();
  }
}

/// The type's own slot. Through a `__call__` method the arguments would be packed twice.
static PyObject *callKernel(PyObject *self, PyObject *positional, PyObject *named) try {
  auto args = nb::borrow<nb::tuple>(positional);
  nb::dict keywords = named ? nb::borrow<nb::dict>(named) : nb::dict();
  if (nb::handle delegate = findDelegate(args, keywords))
    return delegate(nb::handle(self), *args, **keywords).release().ptr();
  if (!nb::inst_ready(self))
    throw Error("the kernel's __init__ hasn't run");
  return Call(*nb::inst_ptr<Kernel>(self), args, keywords).run().release().ptr();
} catch (...) {
  raiseInPython();
  return nullptr;
}

static void bindKernel(nb::module_ &module) {
  nb::enum_<Artifact>(module, "Artifact")
      .value("mlir", Artifact::Mlir)
      .value("ptx", Artifact::Ptx)
      .value("cubin", Artifact::Cubin)
      .value("remarks", Artifact::Remarks);

  using Names = std::vector<std::string>;
  using Range = std::tuple<std::string, int64_t, int64_t, int64_t>;
  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_call, reinterpret_cast<void *>(callKernel)}}};
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(slots.data()))
      .def(
          "__init__",
          [](Kernel *self, std::string_view source, const std::string &fileName,
             const std::string &name, const std::optional<std::string> &device,
             const std::vector<Range> &dynamic) {
            CompileOptions options{.name = name, .device = toDevice(device), .fileName = fileName};
            for (const auto &[extent, min, max, multipleOf] : dynamic)
              options.runtimeExtents.push_back({extent, min, max, multipleOf});
            nb::gil_scoped_release released;
            new (self) Kernel(compile(source, options));
          },
          "source"_a, "file_name"_a, "name"_a, "device"_a.none(), "dynamic"_a)
      .def_prop_ro("name", [](const Kernel &self) { return self.info().name; })
      .def_prop_ro("parameters", [](const Kernel &self) { return self.info().parameters; })
      .def_prop_ro("outputs", [](const Kernel &self) { return self.info().outputs; })
      .def_prop_ro("type_variables", [](const Kernel &self) { return self.info().typeVariables; })
      .def_prop_ro("extents", [](const Kernel &self) { return self.info().extents; })
      .def_prop_ro("signature", [](const Kernel &self) { return signatureOf(self.info()); })
      .def_prop_ro("variants_compiled",
                   [](const Kernel &self) { return self.statistics().compiled; })
      .def_prop_ro("variants_loaded", [](const Kernel &self) { return self.statistics().loaded; })
      .def_prop_ro("source", &Kernel::source)
      .def("_has_products", &Kernel::hasProducts, WithoutGil())
      .def(
          "_gradient",
          [](const Kernel &self, const Names &inputs, const Names &results) {
            return self.gradient(inputs, results).source();
          },
          WithoutGil())
      .def("_split_gradient", query<Names, Names>([](const Kernel &kernel, const Call &call,
                                                     const Names &inputs, const Names &results) {
             auto [forward, backward] = kernel.splitGradient(call.arguments, inputs, results);
             return Names{forward.source(), backward.source()};
           }))
      .def("_output_specs",
           query([](const Kernel &kernel, const Call &call) { return call.outputsToAllocate(); }))
      .def("_problem", query([](const Kernel &kernel, const Call &call) {
             return kernel.problem(call.arguments, call.outputs);
           }))
      .def("_schedules", query([](const Kernel &kernel, const Call &call) {
             return kernel.schedules(call.arguments, call.outputs);
           }))
      .def("_schedule", query([](const Kernel &kernel, const Call &call) {
             return kernel.schedule(call.arguments, call.outputs);
           }))
      .def("_workspace_bytes", query([](const Kernel &kernel, const Call &call) {
             return kernel.workspaceBytes(call.arguments, call.outputs, call.options.schedule);
           }))
      .def("_why_not", query([](const Kernel &kernel, const Call &call) {
             return whyNot(kernel, call.arguments, call.outputs);
           }))
      .def("_time", query([](const Kernel &kernel, const Call &call) {
             return kernel.time(call.arguments, call.outputs, call.options);
           }))
      .def("_time_launches", query([](const Kernel &kernel, const Call &call) {
             return kernel.timeLaunches(call.arguments, call.outputs, call.options);
           }))
      .def("_plan", query<std::string_view>([](const Kernel &kernel, const Call &call,
                                               std::string_view arch) {
             return kernel.plan(call.arguments, call.outputs, {call.options.schedule, arch});
           }))
      .def("_check", query([](const Kernel &kernel, const Call &call) {
             return kernel.check(call.arguments, call.outputs, call.options);
           }))
      .def("_tune", query<std::optional<double>, bool, bool, nb::handle>(tune), "args"_a,
           "keywords"_a, "budget"_a.none(), "exhaustive"_a, "force"_a, "on_trial"_a.none())
      .def("_archive",
           query<std::filesystem::path, std::string_view>([](const Kernel &kernel, const Call &call,
                                                             const std::filesystem::path &file,
                                                             std::string_view arch) {
             ArchiveWriter archive;
             archive.add(kernel, call.arguments, call.outputs, {call.options.schedule, arch});
             archive.write(file);
           }))
      .def("_emit", [](const Kernel &kernel, const nb::tuple &args, const nb::dict &keywords,
                       Artifact artifact, std::string_view arch) {
        std::string text = query([&](const Kernel &, const Call &call) {
          return kernel.emit(artifact, call.arguments, call.outputs, {call.options.schedule, arch});
        })(kernel, args, keywords);
        return nb::bytes(text.data(), text.size());
      });
}

static void bindLibrary(nb::module_ &module) {
  nb::class_<Operation>(module, "Operation")
      .def_ro("name", &Operation::name)
      .def_ro("description", &Operation::description)
      .def_ro("file_name", &Operation::fileName)
      .def_prop_ro("source", [](const Operation &self) { return *self.source; });

  nb::class_<Library>(module, "Library")
      .def(nb::init<>())
      .def("operations", &Library::operations)
      .def("append", &Library::append);
}

NB_MODULE(_native, module) {
  // Kernels in a module's globals are often still alive when the interpreter ends.
  nb::set_leak_warnings(false);
  module.attr("version") = ISAAC_VERSION;

  nb::exception<Error> error(module, "Error");
  nb::exception<CompileError> compileError(module, "CompileError", error);
  nb::exception<ArgumentError> argumentError(module, "ArgumentError", error);
  nb::exception<DriverError> driverError(module, "DriverError", error);
  for (nb::handle type :
       std::initializer_list<nb::handle>{error, compileError, argumentError, driverError})
    type.attr("__module__") = "isaac";

  module.def("gpu_count", &gpuCount, WithoutGil(), "The number of GPUs; 0 without a driver.");
  module.def("set_adapters", &setAdapters);
  bindDescriptions(module);
  bindPlan(module);
  bindTuning(module);
  bindKernel(module);
  bindLibrary(module);
}
