#include "Execution/Matching.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace isaac;

static unsigned alignmentOf(const Binding &binding, unsigned index) {
  uintptr_t address =
      binding.hasElements(index) ? reinterpret_cast<uintptr_t>(binding.addresses[index]) : 0;
  return 1U << std::countr_zero(address | Problem::maxAlignment);
}

static std::vector<std::string> sameViews(const Binding &binding, unsigned index) {
  std::vector<std::string> names;
  if (binding.signature.parameters[index].isWritten())
    while ((index = binding.slots[index].nextSameView) != Binding::none)
      names.push_back(binding.signature.parameters[index].name);
  return names;
}

static std::vector<Problem::Value> denseStrides(TensorView view) {
  setDenseStrides(view);
  std::vector<Problem::Value> strides(view.rank);
  std::ranges::transform(std::span(view.strides).first(view.rank), strides.begin(),
                         Problem::Value::fixed);
  return strides;
}

static Problem::Tensor describeLayout(const Binding &binding, unsigned index) {
  const TensorView &view = *binding.slots[index].view;
  Problem::Tensor layout = {std::vector<Problem::Value>(view.rank), alignmentOf(binding, index),
                            sameViews(binding, index)};
  int64_t next = 1;
  for (unsigned i = view.rank; i-- > 0;) {
    int64_t stride = view.shape[i] == 1 ? next : view.strides[i];
    layout.strides[i] = Problem::Value::fixed(stride);
    next = std::max(next, std::abs(stride) * view.shape[i]);
  }
  if (layout.strides == denseStrides(view))
    layout.strides.clear();
  return layout;
}

Problem isaac::exactProblem(const Binding &binding) {
  const Signature &signature = binding.signature;
  Problem problem;
  for (size_t i = 0; i < signature.typeVariables.size(); ++i)
    problem.types[signature.typeVariables[i]] = binding.types[i];
  for (size_t i = 0; i < signature.symbols.size(); ++i)
    problem.symbols[signature.symbols[i].name] = Problem::Value::fixed(binding.symbolValues[i]);
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.hasElements(i))
      continue;
    if (Problem::Tensor layout = describeLayout(binding, i); layout != Problem::Tensor())
      problem.tensors[signature.parameters[i].name] = std::move(layout);
  }
  return problem;
}

static bool admitsLayout(const Problem::Tensor &layout, const Binding &binding, unsigned index) {
  const TensorView &view = *binding.slots[index].view;
  std::vector<Problem::Value> strides =
      layout.strides.empty() ? denseStrides(view) : layout.strides;
  if (strides.size() != view.rank || layout.alignment > alignmentOf(binding, index) ||
      layout.sameAs != sameViews(binding, index))
    return false;
  for (unsigned i = 0; i < view.rank; ++i)
    if (view.shape[i] > 1 && !strides[i].admits(view.strides[i]))
      return false;
  return true;
}

bool isaac::admits(const Problem &problem, const Binding &binding) {
  const Signature &signature = binding.signature;
  for (size_t i = 0; i < signature.typeVariables.size(); ++i) {
    auto type = problem.types.find(signature.typeVariables[i]);
    if (type == problem.types.end() || type->second != binding.types[i])
      return false;
  }
  for (size_t i = 0; i < signature.symbols.size(); ++i) {
    auto value = problem.symbols.find(signature.symbols[i].name);
    if (value == problem.symbols.end() || !value->second.admits(binding.symbolValues[i]))
      return false;
  }
  for (unsigned i = 0; i < binding.size(); ++i)
    if (binding.hasElements(i) &&
        !admitsLayout(problem.tensor(signature.parameters[i].name), binding, i))
      return false;
  return true;
}

void isaac::appendCallKey(const Binding &binding, std::string &key) {
  // One resize, since appending piece by piece would cost more than the rest of the lookup.
  size_t words = binding.symbols().size();
  for (unsigned i = 0; i < binding.size(); ++i)
    words += binding.hasElements(i) ? binding.slots[i].view->rank + 1 : 0;
  size_t start = key.size();
  key.resize(start + (words * sizeof(int64_t)));
  char *next = key.data() + start;
  auto append = [&](int64_t word) {
    std::memcpy(next, &word, sizeof(word));
    next += sizeof(word);
  };
  // The symbols and the types imply every shape.
  std::ranges::for_each(binding.symbols(), append);
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.hasElements(i))
      continue;
    const Binding::Slot &slot = binding.slots[i];
    std::for_each_n(slot.view->strides.begin(), slot.view->rank, append);
    append((int64_t{slot.overwrittenBy} << 8) | alignmentOf(binding, i));
  }
  key.append(reinterpret_cast<const char *>(binding.types.data()), binding.types.size());
}

SymbolTable::SymbolTable(const Signature &signature, const Problem &problem) {
  for (Problem::StrideSymbol place : problem.strideSymbols(signature))
    strides.push_back(
        {place,
         problem.tensor(signature.parameters[place.parameter].name).strides[place.dimension]});
}

std::span<const int64_t> SymbolTable::valuesFor(const Binding &binding, Storage &storage) const {
  if (strides.empty())
    return binding.symbols();
  storage.reset(binding.symbols().size() + strides.size());
  int64_t *next = std::ranges::copy(binding.symbols(), storage.data()).out;
  for (const auto &[place, range] : strides) {
    // A stride that can't matter may be anything, but the code relies on its range.
    int64_t stride = binding.slots[place.parameter].view->strides[place.dimension];
    *next++ = range.admits(stride) ? stride : range.max / range.divisor * range.divisor;
  }
  return {storage.data(), next};
}
