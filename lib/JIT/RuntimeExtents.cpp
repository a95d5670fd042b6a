#include "JIT/RuntimeExtents.h"

#include "Launch/Matching.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

using namespace isaac;
using Value = Problem::Value;

/// An extent changes too often at its fourth value with the other extents unchanged, or at its
/// ninth in all.
constexpr size_t maxValuesAlone = 3;
constexpr size_t maxValues = 8;
constexpr size_t maxRememberedProblems = 64;
/// Past this an extent stays fixed, which keeps the ranges' arithmetic far from overflow.
constexpr int64_t maxRuntimeValue = int64_t{1} << 40;
constexpr int64_t vectorBytes = Problem::maxAlignment;

void isaac::checkRanges(const Binder &binder, std::span<const ExtentRange> ranges) {
  for (const ExtentRange &range : ranges) {
    if (std::ranges::count(binder.info().extents, range.name) == 0)
      binder.fail("there is no extent '" + range.name + "'");
    if (std::ranges::count(ranges, range.name, &ExtentRange::name) > 1)
      binder.fail("the extent '" + range.name + "' is given two ranges");
    if (range.min < 0 || range.multipleOf < 1 ||
        std::max({range.min, range.max, range.multipleOf}) > maxRuntimeValue ||
        (range.max != 0 && range.max / range.multipleOf * range.multipleOf < range.min))
      binder.fail("the range of '" + range.name +
                  "' must hold a value, and lie between 0 and 2^40");
  }
}

/// The multiple that the extent should be for rows along it to be whole vectors, or 1 if no tensor
/// has such rows.
static int64_t usefulDivisor(const Binding &binding, unsigned symbol) {
  int64_t divisor = 1;
  bool hasMatrices = false;
  for (unsigned i = 0; i < binding.size(); ++i)
    hasMatrices |= binding.slots[i].view && binding.slots[i].view->rank > 1;
  for (unsigned i = 0; i < binding.size(); ++i) {
    const TensorView *view = binding.slots[i].view;
    // Beside matrices, a vector is too small to matter.
    if (!view || (hasMatrices && view->rank == 1))
      continue;
    for (unsigned d = 0; d < view->rank; ++d)
      if (view->strides[d] == 1 && binding.signature.parameters[i].shape[d].uses(symbol) &&
          (d + 1 == view->rank || view->shape[view->rank - 1] > 1))
        divisor = std::max(divisor, vectorBytes / static_cast<int64_t>(bytesOf(view->type)));
  }
  return divisor;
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

/// Widens the strides of the dimensions that lie, in memory, outside one with a run-time extent.
static void widenStrides(const Binding &binding, unsigned index, const Problem &problem,
                         std::span<const int64_t> largest, std::vector<Value> &strides) {
  const TensorView &view = *binding.slots[index].view;
  const std::vector<Expr> &shape = binding.signature.parameters[index].shape;
  auto varies = [&](unsigned d) {
    for (unsigned i = 0; i < binding.signature.symbols.size(); ++i)
      if (shape[d].uses(i) && !problem.symbols.at(binding.signature.symbols[i].name).isFixed())
        return true;
    return false;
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
    int64_t vector = vectorBytes / static_cast<int64_t>(bytesOf(view.type));
    int64_t divisor = stride % vector == 0 ? vector : 1;
    auto bound = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::llround(limit))));
    if (bound > divisor)
      strides[outer] =
          stride > 0 ? Value{divisor, bound, divisor} : Value{-bound, -divisor, divisor};
  }
}

Problem isaac::generalize(const Binder &binder, const Binding &binding,
                          std::span<const ExtentRange> ranges) {
  Problem problem = exactProblem(binding);
  const Signature &signature = binding.signature;
  std::vector<int64_t> largest(binding.symbols().begin(), binding.symbols().end());
  for (const ExtentRange &range : ranges) {
    unsigned symbol = std::ranges::find(signature.symbols, range.name, &Signature::Symbol::name) -
                      signature.symbols.begin();
    int64_t value = binding.symbolValues[symbol];
    // Empty tensors get code of their own.
    if (value == 0 || (value > maxRuntimeValue && range.max == 0))
      continue;
    if (value < range.min || (range.max != 0 && value > range.max) || value % range.multipleOf != 0)
      binder.fail(range.name + " is " + std::to_string(value) +
                  ", but was declared a multiple of " + std::to_string(range.multipleOf) +
                  " from " + std::to_string(range.min) +
                  (range.max == 0 ? " up" : " to " + std::to_string(range.max)));
    Value widened = rangeAround(value, range, usefulDivisor(binding, symbol));
    problem.symbols[range.name] = widened;
    largest[symbol] = widened.max;
  }
  for (unsigned i = 0; i < binding.size() && !ranges.empty(); ++i)
    if (auto layout = problem.tensors.find(signature.parameters[i].name);
        layout != problem.tensors.end() && !layout->second.strides.empty())
      widenStrides(binding, i, problem, largest, layout->second.strides);
  return problem;
}

bool ExtentHistory::keepsChanging(const std::string &extent, const Problem &problem) const {
  std::set<int64_t> all = {problem.symbols.at(extent).min};
  std::set<int64_t> alone = all;
  for (const Seen &earlier : seen) {
    int64_t value = earlier.problem.symbols.at(extent).min;
    all.insert(value);
    auto isUnchanged = [&](const auto &symbol) {
      return symbol.first == extent || changing.contains(symbol.first) ||
             symbol.second == problem.symbols.at(symbol.first);
    };
    if (earlier.problem.types == problem.types &&
        std::ranges::all_of(earlier.problem.symbols, isUnchanged))
      alone.insert(value);
  }
  return all.size() > maxValues || alone.size() > maxValuesAlone;
}

std::vector<ExtentRange> ExtentHistory::observe(const Problem &problem) {
  std::lock_guard lock(mutex);
  auto known = std::ranges::find(seen, problem, &Seen::problem);
  if (known != seen.end() && known->wasSpecialized)
    return {};

  std::vector<ExtentRange> ranges;
  for (const Signature::Symbol &symbol : signature.symbols) {
    if (symbol.isConst || !problem.symbols.at(symbol.name).isFixed())
      continue;
    if (changing.contains(symbol.name) || keepsChanging(symbol.name, problem)) {
      changing.insert(symbol.name);
      ranges.push_back({symbol.name});
    }
  }
  if (known == seen.end()) {
    // The first few are those that were specialised, so the middle is what is forgotten.
    if (seen.size() == maxRememberedProblems)
      seen.erase(seen.begin() + (maxRememberedProblems / 2));
    seen.push_back({problem, ranges.empty()});
  }
  return ranges;
}
