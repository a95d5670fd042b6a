#include "Commands/CallData.h"

#include "isaac/Buffer.h"
#include "isaac/Library.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/MathExtras.h>
#include <llvm/Support/xxhash.h>

#include <random>
#include <unistd.h>

namespace isaac::commands {

using Kind = ParameterInfo::Kind;

constexpr Location host = {MemoryKind::Host};

namespace {
/// The bytes from a view's lowest element to its highest.
struct Span {
  /// How many lie below the element [0, ..., 0].
  uint64_t before = 0;
  uint64_t size = 0;

  explicit Span(const TensorView &view) {
    if (llvm::is_contained(view.extents(), 0))
      return;
    size = bytesOf(view.type);
    for (unsigned d = 0; d < view.rank; ++d) {
      uint64_t reach = llvm::SaturatingMultiply<uint64_t>(
          llvm::SaturatingMultiply<uint64_t>(view.shape[d] - 1,
                                             llvm::AbsoluteValue(view.strides[d])),
          bytesOf(view.type));
      size = llvm::SaturatingAdd(size, reach);
      before += view.strides[d] < 0 ? reach : 0;
    }
  }

  char *start(const TensorView &view) const { return static_cast<char *>(view.data) - before; }
};
} // namespace

static void fillRandomly(const TensorView &view, llvm::StringRef name) {
  // Drawing is slow, so the values repeat, with a prime period that no tile lines up with.
  constexpr size_t period = 262'139;
  std::mt19937_64 engine(llvm::xxh3_64bits(name));
  std::normal_distribution<double> normal;
  auto draw = [&]() -> Scalar {
    if (view.type == ElementType::Bool)
      return engine() % 2 == 0;
    // Wide integers are mostly subscripts and lengths, so they are small and not negative.
    if (isInteger(view.type))
      return static_cast<int64_t>(engine() % (bytesOf(view.type) == 1 ? 256 : 16)) -
             (view.type == ElementType::I8 ? 128 : 0);
    if (isComplex(view.type))
      return std::complex<double>{normal(engine), normal(engine)};
    return normal(engine);
  };
  Span span(view);
  char *start = span.start(view);
  size_t drawn = std::min<size_t>(span.size, period * bytesOf(view.type));
  for (size_t offset = 0; offset < drawn; offset += bytesOf(view.type))
    (void)storeElement(draw(), view.type, start + offset);
  for (size_t offset = drawn; offset < span.size; offset += drawn)
    std::memcpy(start + offset, start, std::min<size_t>(drawn, span.size - offset));
}

static void copySpan(const TensorView &to, const TensorView &from) {
  if (Span span(from); span.size != 0)
    copyBytes(span.start(to), to.location, span.start(from), from.location, span.size);
}

std::string CallData::Tensor::declaration() const {
  return llvm::formatv("{0}: {1}[{2}]", parameter->name, nameOf(view.type),
                       llvm::make_range(view.extents().begin(), view.extents().end()));
}

CallData::CallData(const Job &job) : job(job) {
  const KernelInfo &info = job.kernel.info();
  for (const Binding &binding : job.bindings)
    if (!llvm::is_contained(binding.name, '.'))
      bindValue(binding);

  std::vector<Argument> known = values;
  for (auto &[name, file] : files)
    known.push_back(named(name, file.view()));
  std::vector<TensorView> views = job.kernel.tensorsFor(known);
  for (const auto *list : {&info.parameters, &info.outputs})
    for (const ParameterInfo &parameter : *list)
      if (findTensor(info, parameter.name)) {
        TensorView &view = all.emplace_back(&parameter, views[all.size()]).view;
        view.data = nullptr;
        view.location = {};
      }

  for (const Binding &binding : job.bindings)
    if (llvm::is_contained(binding.name, '.'))
      applyLayout(binding);
}

void CallData::bindValue(const Binding &binding) {
  const KernelInfo &info = job.kernel.info();
  const auto &[name, value] = binding;
  if (const ParameterInfo *tensor = findTensor(info, name)) {
    if (tensor->kind == Kind::Output)
      throw ArgumentError("'" + name + "' is an output; --out DIR writes it to a file");
    if (value == "random")
      return;
    const Binding *variable = findBinding(job.bindings, tensor->type);
    files[name] = readNpy(value, parseElementType(variable ? variable->value : tensor->type));
  } else if (llvm::is_contained(info.typeVariables, name)) {
    std::optional<ElementType> type = parseElementType(value);
    if (!type)
      throw ArgumentError("'" + name + "' needs an element type such as bf16, not '" + value + "'");
    values.push_back(named(name, *type));
  } else if (llvm::is_contained(info.extents, name) ||
             std::ranges::count(info.parameters, name, &ParameterInfo::name)) {
    std::optional<Scalar> number = parseScalar(value);
    if (!number)
      throw ArgumentError("'" + name + "' needs a number, not '" + value + "'");
    values.push_back(named(name, *number));
  } else {
    throw ArgumentError("there is no '" + name + "' in " + signatureOf(info));
  }
}

void CallData::applyLayout(const Binding &binding) {
  auto [name, property] = llvm::StringRef(binding.name).split('.');
  auto tensor = llvm::find_if(all, [&](const Tensor &t) { return t.parameter->name == name; });
  if (tensor == all.end() || (property != "order" && property != "strides"))
    throw ArgumentError("'" + binding.name + "' is neither TENSOR.order nor TENSOR.strides");
  TensorView &view = tensor->view;
  auto dimensions = llvm::to_vector(llvm::seq<int64_t>(view.rank));
  auto numbers = parseIntegers(binding.value, ',');

  if (property == "strides") {
    if (files.contains(name.str()))
      throw ArgumentError("'" + name.str() + "' comes from a file, so only its order can change");
    if (!numbers || numbers->size() != view.rank)
      throw ArgumentError(llvm::formatv("'{0}' needs {1} integers", binding.name, view.rank).str());
    llvm::copy(*numbers, view.strides.begin());
  } else if (binding.value == "C") {
    setOrder(view, dimensions);
  } else if (binding.value == "F") {
    setOrder(view, llvm::to_vector(llvm::reverse(dimensions)));
  } else if (numbers && std::ranges::is_permutation(*numbers, dimensions)) {
    setOrder(view, *numbers);
  } else {
    throw ArgumentError(llvm::formatv("'{0}' needs C, F, or the dimensions {1:$[,]} in some order",
                                      binding.name, llvm::iterator_range(dimensions))
                            .str());
  }
}

TensorView CallData::allocateLike(const TensorView &view, Location location) {
  Span span(view);
  TensorView result = view;
  result.location = location;
  memory.push_back(isaac::allocate(std::max<size_t>(span.size, 1), location));
  result.data = static_cast<char *>(memory.back().get()) + span.before;
  return result;
}

void CallData::allocate() {
  // Linux grants more than it has, and kills the process when that is touched.
  double needed = 0;
  for (const Tensor &tensor : all)
    needed += static_cast<double>(Span(tensor.view).size);
  double installed =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (needed > installed)
    throw Error(llvm::formatv("the tensors need {0:F1} GB, but this machine has {1:F1} GB",
                              needed / 1e9, installed / 1e9)
                    .str());

  for (auto &[parameter, view] : all) {
    view = allocateLike(view, host);
    if (auto file = files.find(parameter->name); file != files.end())
      copyElements(view, file->second.view());
    else if (parameter->kind != Kind::Output)
      fillRandomly(view, parameter->name);
    if (job.kernel.device() == Device::Cuda) {
      std::shared_ptr<void> staging = std::move(memory.back());
      TensorView onGpu = allocateLike(view, {MemoryKind::Device});
      if (parameter->kind != Kind::Output)
        copySpan(onGpu, view);
      view = onGpu;
    }
  }
}

std::vector<Argument> CallData::arguments() const {
  std::vector<Argument> result = values;
  for (const auto &[parameter, view] : all)
    if (parameter->kind != Kind::Output)
      result.push_back(named(parameter->name, view));
  return result;
}

std::vector<TensorView> CallData::outputs() const {
  std::vector<TensorView> result;
  for (const auto &[parameter, view] : all)
    if (parameter->kind == Kind::Output)
      result.push_back(view);
  return result;
}

std::vector<std::string> CallData::randomInputs() const {
  std::vector<std::string> names;
  for (const auto &[parameter, view] : all)
    if (parameter->kind != Kind::Output && view.size() > 0 && !files.contains(parameter->name))
      names.push_back(parameter->name);
  return names;
}

double CallData::bytesMoved() const {
  double total = 0;
  for (const auto &[parameter, view] : all) {
    uint64_t bytes = std::min<uint64_t>(view.size() * bytesOf(view.type), Span(view).size);
    total += static_cast<double>(bytes) * (parameter->kind == Kind::InOut ? 2 : 1);
  }
  return total;
}

TensorView CallData::download(const Tensor &tensor) {
  if (tensor.view.location == host)
    return tensor.view;
  TensorView copy = allocateLike(tensor.view, host);
  copySpan(copy, tensor.view);
  return copy;
}

} // namespace isaac::commands
