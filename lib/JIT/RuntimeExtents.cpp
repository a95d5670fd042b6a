#include "JIT/RuntimeExtents.h"

#include "Execution/Matching.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

using namespace isaac;
using Value = Problem::Value;

/// An extent or a stride changes too often at its fourth value with the other extents unchanged, or
/// at its ninth in all.
constexpr size_t maxValuesAlone = 3;
constexpr size_t maxValues = 8;
constexpr size_t maxRememberedProblems = 64;
/// Past this an extent stays fixed, which keeps the ranges' arithmetic far from overflow.
constexpr int64_t maxRuntimeValue = int64_t{1} << 40;
constexpr int64_t vectorBytes = Problem::maxAlignment;

void isaac::checkRanges(const Binder &binder, std::span<const ExtentRange> ranges) {
  const std::set<std::string_view> extents(binder.info().extents.begin(),
                                           binder.info().extents.end());
  std::set<std::string_view> given;
  for (const ExtentRange &range : ranges) {
    if (!extents.contains(range.name))
      binder.fail("there is no extent '" + range.name + "'");
    if (!given.insert(range.name).second)
      binder.fail("the extent '" + range.name + "' is given two ranges");
    if (range.min < 0 || range.multipleOf < 1 ||
        std::max({range.min, range.max, range.multipleOf}) > maxRuntimeValue ||
        (range.max != 0 && range.max / range.multipleOf * range.multipleOf < range.min))
      binder.fail("the range of '" + range.name +
                  "' must hold a value, and lie between 0 and 2^40");
  }
}

template <typename Visit>
static void forEachSymbol(const Expr &expr, const Visit &visit) {
  if (expr.isSymbol())
    visit(static_cast<size_t>(expr.value));
  for (const Expr &operand : expr.operands)
    forEachSymbol(operand, visit);
}

static int64_t elementsInVector(const TensorView &view) {
  return vectorBytes / static_cast<int64_t>(bytesOf(view.type));
}

/// The multiple that each extent should be for rows along it to be whole vectors, or 1 if no tensor
/// has such rows.
static std::vector<int64_t> usefulDivisors(const Binding &binding) {
  std::vector<int64_t> divisors(binding.symbols().size(), 1);
  bool hasMatrices = false;
  for (unsigned i = 0; i < binding.size(); ++i)
    hasMatrices |= binding.slots[i].view && binding.slots[i].view->rank > 1;
  for (unsigned i = 0; i < binding.size(); ++i) {
    const TensorView *view = binding.slots[i].view;
    // Beside matrices, a vector is too small to matter.
    if (!view || (hasMatrices && view->rank == 1))
      continue;
    for (unsigned d = 0; d < view->rank; ++d)
      if (view->strides[d] == 1 && (d + 1 == view->rank || view->shape[view->rank - 1] > 1))
        forEachSymbol(binding.signature.parameters[i].shape[d], [&](size_t symbol) {
          divisors[symbol] = std::max(divisors[symbol], elementsInVector(*view));
        });
  }
  return divisors;
}

/// Where the ranges end. A few rows cost a product next to nothing. With some hundreds or
/// thousands it takes one or two waves of tiles, whose size sets its time, so ranges are narrow
/// there. Past that they double.
static int64_t nextBound(int64_t bound) {
  constexpr std::array<int64_t, 12> bounds = {64,  128,  256,  384,  512,  640,
                                              768, 1024, 1536, 2048, 3072, 4096};
  const auto *next = std::ranges::upper_bound(bounds, bound);
  return next == bounds.end() ? 2 * bound : *next;
}

static Value rangeAround(int64_t value, const ExtentRange &declared, int64_t useful) {
  int64_t divisor = declared.multipleOf;
  int64_t low = std::max<int64_t>(declared.min, 1);
  int64_t high = declared.max;
  if (high == 0) {
    // Where there are two kinds of value, aligned and not, each range grows fourfold.
    bool hasTwoKinds = divisor % useful != 0;
    for (high = 16; high < value; high = hasTwoKinds ? 4 * high : nextBound(high))
      low = std::max(low, high + 1);
    if (value % useful == 0)
      divisor = std::lcm(divisor, useful);
  }
  Value range = {(low + divisor - 1) / divisor * divisor, high / divisor * divisor, divisor};
  return range.isFixed() ? Value::fixed(value) : range;
}

/// The strides that have this one's sign, and are whole vectors if it is.
static Value stridesUpTo(int64_t bound, int64_t stride, const TensorView &view) {
  int64_t divisor = stride % elementsInVector(view) == 0 ? elementsInVector(view) : 1;
  if (bound <= divisor)
    return Value::fixed(stride);
  return stride > 0 ? Value{divisor, bound, divisor} : Value{-bound, -divisor, divisor};
}

/// Widens the strides of the dimensions that lie, in memory, outside one with a run-time extent.
static void widenStrides(const Binding &binding, unsigned index, const Problem &problem,
                         std::span<const int64_t> largest, std::vector<Value> &strides) {
  const TensorView &view = *binding.slots[index].view;
  const std::vector<Expr> &shape = binding.signature.parameters[index].shape;
  auto varies = [&](unsigned d) {
    bool found = false;
    forEachSymbol(shape[d], [&](size_t symbol) {
      found |= !problem.symbols.at(binding.signature.symbols[symbol].name).isFixed();
    });
    return found;
  };
  const std::vector<Value> exact = strides;
  for (unsigned outer = 0; outer < view.rank; ++outer) {
    int64_t stride = exact[outer].min;
    double limit = std::abs(static_cast<double>(stride));
    bool grows = false;
    for (unsigned inner = 0; inner < view.rank; ++inner) {
      if (!varies(inner) || exact[inner].min == 0 || std::abs(exact[inner].min) >= std::abs(stride))
        continue;
      grows = true;
      limit *= std::max(1.0, static_cast<double>(shape[inner].evaluate(largest)) /
                                 static_cast<double>(view.shape[inner]));
    }
    if (!grows || limit > maxRuntimeValue)
      continue;
    auto bound = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::llround(limit))));
    strides[outer] = stridesUpTo(bound, stride, view);
  }
}

/// Widens a stride that changes by itself. Code depends on the range only through the width of its
/// offsets, so the ranges are few.
static void widenChangingStride(const TensorView &view, Value &stride) {
  if (!stride.isFixed() || std::abs(stride.min) > maxRuntimeValue)
    return;
  int64_t bound = int64_t{1} << 16;
  while (bound < std::abs(stride.min))
    bound *= 16;
  stride = stridesUpTo(bound, stride.min, view);
}

Problem isaac::generalize(const Binder &binder, const Binding &binding,
                          std::span<const ExtentRange> ranges,
                          std::span<const Problem::StrideSymbol> strides) {
  Problem problem = exactProblem(binding);
  const Signature &signature = binding.signature;
  std::vector<int64_t> largest(binding.symbols().begin(), binding.symbols().end());
  std::vector<int64_t> divisors = usefulDivisors(binding);
  std::map<std::string_view, unsigned> numbers;
  for (unsigned i = 0; i < signature.symbols.size(); ++i)
    numbers[signature.symbols[i].name] = i;
  for (const ExtentRange &range : ranges) {
    unsigned symbol = numbers.at(range.name);
    int64_t value = binding.symbolValues[symbol];
    // Empty tensors get code of their own.
    if (value == 0 || (value > maxRuntimeValue && range.max == 0))
      continue;
    if (value < range.min || (range.max != 0 && value > range.max) || value % range.multipleOf != 0)
      binder.fail(range.name + " is " + std::to_string(value) +
                  ", but was declared a multiple of " + std::to_string(range.multipleOf) +
                  " from " + std::to_string(range.min) +
                  (range.max == 0 ? " up" : " to " + std::to_string(range.max)));
    Value widened = rangeAround(value, range, divisors[symbol]);
    problem.symbols[range.name] = widened;
    largest[symbol] = widened.max;
  }
  for (unsigned i = 0; i < binding.size(); ++i)
    if (auto layout = problem.tensors.find(signature.parameters[i].name);
        layout != problem.tensors.end() && !layout->second.strides.empty())
      widenStrides(binding, i, problem, largest, layout->second.strides);
  for (auto [parameter, dimension] : strides)
    widenChangingStride(
        *binding.slots[parameter].view,
        problem.tensors.at(signature.parameters[parameter].name).strides[dimension]);
  return problem;
}

/// 0 for a stride that is never left to run time by itself: that of a dense tensor, of a contiguous
/// or repeated dimension, or one that already has a range.
static int64_t watchedStride(const Problem::Tensor &layout, unsigned dimension) {
  if (layout.strides.empty() || !layout.strides[dimension].isFixed())
    return 0;
  int64_t stride = layout.strides[dimension].min;
  return std::abs(stride) > 1 ? stride : 0;
}

void ExtentHistory::noteChanges(const Seen &latest) {
  size_t symbols = signature.symbols.size();
  changing.resize(latest.values.size());
  // For each earlier problem, how many things but its strides set it apart.
  std::vector<size_t> differences;
  for (const Seen &earlier : seen) {
    size_t &count = differences.emplace_back(earlier.problem.types == latest.problem.types ? 0 : 2);
    for (size_t i = 0; i < symbols; ++i)
      count += !changing[i] && earlier.values[i] != latest.values[i] ? 1 : 0;
  }
  for (size_t i = 0; i < latest.values.size(); ++i) {
    bool isStride = i >= symbols;
    if (changing[i] || (isStride ? latest.values[i] == 0 : signature.symbols[i].isConst))
      continue;
    std::set<int64_t> others, othersAlone;
    for (size_t j = 0; j < seen.size(); ++j) {
      int64_t value = seen[j].values[i];
      if (value == latest.values[i] || (isStride && value == 0))
        continue;
      others.insert(value);
      if (differences[j] == (isStride ? 0 : 1))
        othersAlone.insert(value);
    }
    changing[i] = others.size() >= maxValues || othersAlone.size() >= maxValuesAlone;
  }
}

RuntimeValues ExtentHistory::observe(const Problem &problem) {
  std::lock_guard lock(mutex);
  auto known = std::ranges::find(seen, problem, &Seen::problem);
  if (known != seen.end() && known->wasSpecialized)
    return {};

  Seen latest = {problem};
  for (const Signature::Symbol &symbol : signature.symbols)
    latest.values.push_back(problem.symbols.at(symbol.name).min);
  for (const Signature::Parameter &parameter : signature.parameters)
    for (unsigned d = 0; d < parameter.shape.size(); ++d)
      latest.values.push_back(watchedStride(problem.tensor(parameter.name), d));
  noteChanges(latest);

  RuntimeValues varying;
  size_t next = 0;
  for (const Signature::Symbol &symbol : signature.symbols)
    if (changing[next++] && problem.symbols.at(symbol.name).isFixed())
      varying.extents.push_back({symbol.name});
  for (unsigned i = 0; i < signature.parameters.size(); ++i)
    for (unsigned d = 0; d < signature.parameters[i].shape.size(); ++d, ++next)
      if (changing[next] && latest.values[next] != 0)
        varying.strides.push_back({i, d});

  if (known == seen.end()) {
    // The first few are those that were specialised, so the middle is what is forgotten.
    if (seen.size() == maxRememberedProblems)
      seen.erase(seen.begin() + (maxRememberedProblems / 2));
    latest.wasSpecialized = varying.empty();
    seen.push_back(std::move(latest));
  }
  return varying;
}
