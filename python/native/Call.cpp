#include "Call.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace isaac::python {

using Kind = ParameterInfo::Kind;
using Names = std::unordered_map<std::string_view, Meaning>;

/// More keywords than this are looked up in a table, which takes a while to make.
constexpr size_t fewKeywords = 8;

/// Calls `visit` with each name and its meaning, until it returns true.
template <typename Visit>
static void visitNames(const KernelInfo &info, Visit visit) {
  for (const ParameterInfo &parameter : info.parameters)
    if (visit(parameter.name, Meaning{&parameter}))
      return;
  for (const std::string &name : info.typeVariables)
    if (visit(name, Meaning{.isType = true}))
      return;
  for (const std::string &name : info.extents)
    if (visit(name, Meaning()))
      return;
}

static std::optional<Meaning> findName(const KernelInfo &info, const Names &table,
                                       std::string_view wanted) {
  std::optional<Meaning> found;
  if (table.empty())
    visitNames(info, [&](std::string_view name, Meaning meaning) {
      if (name == wanted)
        found = meaning;
      return found.has_value();
    });
  else if (auto entry = table.find(wanted); entry != table.end())
    found = entry->second;
  return found;
}

static std::string typeNameOf(nb::handle value) { return nb::inst_name(value).c_str(); }

/// Puts the parameter's name before whatever keeps `convert` from reading its argument.
template <typename Convert>
static auto naming(std::string_view name, Convert convert) {
  auto refusal = [&](std::string_view reason) {
    return ArgumentError("argument '" + std::string(name) +
                         "': " + std::string(reason.substr(0, reason.find('\n'))));
  };
  try {
    return convert();
  } catch (const ArgumentError &error) {
    throw refusal(error.what());
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    throw refusal(nb::str(error.value()).c_str());
  }
}

static Scalar toScalar(nb::handle value) {
  if (PyBool_Check(value.ptr()))
    return value.ptr() == Py_True;
  if (PyFloat_Check(value.ptr()))
    return PyFloat_AsDouble(value.ptr());
  if (int64_t integer = 0; PyLong_Check(value.ptr()))
    return nb::try_cast(value, integer) ? Scalar(integer) : toScalar(nb::float_(value));
  if (PyComplex_Check(value.ptr()))
    return nb::cast<std::complex<double>>(value);
  if (nb::hasattr(value, "item")) {
    const Framework *framework = frameworkOf(value);
    return toScalar(framework ? framework->adapter.attr("number")(value) : value.attr("item")());
  }
  throw ArgumentError("expected a number, not " + typeNameOf(value));
}

nb::handle findDelegate(const nb::tuple &args, const nb::dict &keywords) {
  auto delegateOf = [](nb::handle value) -> nb::handle {
    const Framework *framework = frameworkOf(value);
    return framework ? nb::handle(framework->delegate) : nb::handle();
  };
  for (nb::handle value : args)
    if (nb::handle delegate = delegateOf(value))
      return delegate;
  for (auto [name, value] : keywords)
    if (nb::handle delegate = delegateOf(value))
      return delegate;
  return {};
}

Call::Call(const Kernel &kernel, const nb::tuple &args, const nb::dict &keywords)
    : arguments(&memory), outputs(&memory), kernel(kernel), info(kernel.info()), args(args),
      keywords(keywords), owners(&memory), allocated(&memory), written(&memory) {
  if (args.size() > info.parameters.size())
    throw ArgumentError("kernel '" + info.name + "' takes " +
                        std::to_string(info.parameters.size()) + " arguments, not " +
                        std::to_string(args.size()) + "; outputs go in out=");
  arguments.reserve(args.size() + keywords.size());
  for (nb::handle value : args) {
    const ParameterInfo &parameter = info.parameters[arguments.size()];
    readArgument(parameter.name, {&parameter}, value);
  }
  Names table;
  if (keywords.size() > fewKeywords)
    visitNames(info, [&](std::string_view name, Meaning meaning) {
      table.emplace(name, meaning);
      return false;
    });
  for (auto [key, value] : keywords) {
    auto name = nb::cast<std::string_view>(key);
    if (std::optional<Meaning> meaning = findName(info, table, name)) {
      readArgument(name, *meaning, value);
      arguments.back().name = name;
    } else if (!readOption(name, value)) {
      throw ArgumentError("kernel '" + info.name + "' has no parameter '" + std::string(name) +
                          "'");
    }
  }
  if (out)
    readOutputs();
  else if (followsChannelsLast(4) || followsChannelsLast(5))
    std::ranges::copy(outputsToAllocate(), std::back_inserter(outputs));
  hasOwnStream = hasStream;
  if (leader.gpu && !hasStream)
    if (auto stream = leader.framework->currentStream(*leader.gpu)) {
      options.stream = *stream;
      hasStream = true;
    }
}

bool Call::readOption(std::string_view name, nb::handle value) {
  if (name == "out") {
    out = value.is_none() ? nb::handle() : value;
  } else if (name == "schedule") {
    if (!value.is_none() && !nb::try_cast<std::string_view>(value, options.schedule))
      throw ArgumentError("'schedule' must be a string, not " + typeNameOf(value));
  } else if (name == "stream") {
    hasStream = !value.is_none();
    if (uintptr_t address = 0; hasStream && !nb::try_cast(value, address, /*convert=*/false))
      throw ArgumentError("'stream' must be a CUstream as an integer, not " + typeNameOf(value));
    if (hasStream)
      options.stream = static_cast<StreamHandle>(PyLong_AsVoidPtr(value.ptr()));
  } else {
    return false;
  }
  return true;
}

void Call::readArgument(std::string_view name, Meaning meaning, nb::handle value) {
  const ParameterInfo *parameter = meaning.parameter;
  if (parameter && (parameter->kind == Kind::Input || parameter->kind == Kind::InOut)) {
    TensorView view = readArray(name, value, parameter->kind == Kind::InOut);
    noteFormat(parameter, view);
    arguments.emplace_back(view);
  } else if (meaning.isType) {
    arguments.emplace_back(naming(name, [&] { return toElementType(value); }));
  } else if (uint64_t bits = 0;
             parameter && parameter->type == "u64" && nb::try_cast(value, bits)) {
    arguments.emplace_back(static_cast<int64_t>(bits));
  } else {
    arguments.emplace_back(naming(name, [&] { return toScalar(value); }));
  }
}

void Call::readOutputs() {
  bool isSequence = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
  size_t count = isSequence ? nb::len(out) : 1;
  if (count != info.outputs.size())
    throw ArgumentError("'out' holds " + std::to_string(count) + " arrays, but kernel '" +
                        info.name + "' has " + std::to_string(info.outputs.size()) + " outputs");
  outputs.reserve(count);
  if (!isSequence) {
    outputs.push_back(readArray(info.outputs[0].name, out, /*isWritten=*/true));
    return;
  }
  // A copy, because another thread could change a list while the GIL is released.
  out = owners.emplace_back(nb::tuple(out));
  for (nb::handle array : out)
    outputs.push_back(readArray(info.outputs[outputs.size()].name, array, /*isWritten=*/true));
}

TensorView Call::readArray(std::string_view name, nb::handle array, bool isWritten) {
  return naming(name, [&] {
    const Framework *framework = frameworkOf(array);
    if (!framework) {
      if (nb::isinstance<TensorView>(array))
        return nb::cast<TensorView>(array);
      throw ArgumentError("expected an array, not " + typeNameOf(array));
    }
    nb::object owner;
    TensorView view = framework->view(array, owner);
    view.readOnly |= !framework->writable;
    if (owner)
      owners.push_back(std::move(owner));
    if (framework->torch)
      torch = &*framework->torch;
    if (framework->torch && isWritten)
      written.push_back(array);

    if (isOnGpu(view) && leader.gpu && !framework->adapter.is(leader.framework->adapter))
      throw ArgumentError("it belongs to another framework than the arrays before it, and so to "
                          "another stream; convert it with that framework's from_dlpack");
    if (isOnGpu(view) && !leader.gpu)
      leader = {array, framework, view.location.gpu};
    else if (!leader.framework)
      leader = {array, framework, std::nullopt};
    return view;
  });
}

void Call::noteFormat(const ParameterInfo *parameter, const TensorView &view) {
  if (view.rank != 4 && view.rank != 5)
    return;
  Format &format = formats[view.rank - 4];
  if (!format.parameter || parameter < format.parameter)
    format = {parameter, view.shape[1] > 1 && view.strides[1] == 1 &&
                             std::ranges::max(view.extents().subspan(2)) > 1};
}

/// Whether the first tensor of this rank is a batch of images or volumes with adjacent channels.
bool Call::followsChannelsLast(size_t rank) const {
  return (rank == 4 || rank == 5) && formats[rank - 4].isChannelsLast;
}

/// Gives a dense output the layout that it is allocated with.
void Call::layOut(TensorView &view) const {
  if (!followsChannelsLast(view.rank))
    return;
  int64_t stride = std::max<int64_t>(view.shape[1], 1);
  view.strides[1] = 1;
  for (unsigned axis = view.rank - 1; axis > 1; --axis)
    view.strides[axis] = std::exchange(stride, stride * std::max<int64_t>(view.shape[axis], 1));
  view.strides[0] = stride;
}

std::vector<TensorView> Call::outputsToAllocate() const {
  std::vector<TensorView> views = kernel.outputsFor(arguments);
  for (TensorView &view : views)
    layOut(view);
  return views;
}

TensorView Call::allocate(TensorView wanted) {
  nb::gil_scoped_acquire held;
  const Framework &framework = leader.framework ? *leader.framework : defaultFramework();
  nb::tuple shape = toTuple(wanted.extents());
  if (framework.emptyStrided) {
    layOut(wanted);
    allocated.push_back(framework.emptyStrided(shape, toTuple({wanted.strides.data(), wanted.rank}),
                                               nameOf(wanted.type), leader.gpu));
  } else {
    static nb::handle empty = PyUnicode_InternFromString("empty");
    static nb::handle emptyChannelsLast = PyUnicode_InternFromString("empty_channels_last");
    nb::handle method = followsChannelsLast(wanted.rank) ? emptyChannelsLast : empty;
    allocated.push_back(framework.adapter.attr(method)(shape, nameOf(wanted.type), leader.gpu,
                                                       leader.array ? leader.array : nb::none()));
  }
  nb::object owner;
  TensorView view = framework.view(allocated.back(), owner, /*isFresh=*/true);
  if (owner)
    owners.push_back(std::move(owner));
  return view;
}

void *Call::allocateWorkspace(size_t bytes) {
  nb::gil_scoped_acquire held;
  std::optional<uintptr_t> stream;
  if (hasOwnStream)
    stream = reinterpret_cast<uintptr_t>(options.stream);
  static nb::handle workspace = PyUnicode_InternFromString("workspace");
  nb::object array =
      leader.framework->adapter.attr(workspace)(bytes, leader.gpu, leader.array, stream);
  if (array.is_none())
    return nullptr;
  owners.push_back(array);
  return leader.framework->view(array, owners.emplace_back(), /*isFresh=*/true).data;
}

nb::object Call::run() {
  if (torch)
    torch->checkCall(args, keywords);
  if (!out) {
    outputs.clear();
    options.allocate = [this](size_t, const TensorView &wanted) { return allocate(wanted); };
  }
  if (leader.gpu)
    options.allocateWorkspace = [this](size_t bytes, Location) { return allocateWorkspace(bytes); };
  {
    nb::gil_scoped_release released;
    kernel(arguments, outputs, options);
    // The framework's own stream is unknown, so nothing else would order its next use.
    if (leader.gpu && !hasStream) {
      Event done(*leader.gpu);
      done.record();
      done.synchronize();
    }
  }
  for (nb::handle tensor : written)
    torch->markWritten(tensor);

  if (info.outputs.empty())
    return nb::none();
  if (out)
    return info.outputs.size() == 1 && nb::isinstance<nb::tuple>(out) ? out[0] : nb::borrow(out);
  if (allocated.size() == 1)
    return allocated[0];
  nb::list results;
  for (const nb::object &array : allocated)
    results.append(array);
  return nb::tuple(results);
}

} // namespace isaac::python
