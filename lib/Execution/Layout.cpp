#include "Execution/Layout.h"

#include "isaac/Error.h"

#include <algorithm>
#include <cstring>
#include <numeric>

using namespace isaac;

/// Beyond any address space, and low enough that sums of a few offsets can't overflow.
constexpr int64_t maxFootprint = int64_t{1} << 58;

std::optional<Footprint> isaac::footprintOf(const TensorView &view) {
  if (std::ranges::find(view.extents(), 0) != view.extents().end())
    return Footprint();
  auto elementBytes = static_cast<int64_t>(bytesOf(view.type));
  Footprint result = {0, elementBytes};
  int64_t count = 1;
  for (unsigned i = 0; i < view.rank; ++i) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(count, view.shape[i], &count) ||
        __builtin_mul_overflow(view.shape[i] - 1, view.strides[i], &reach) ||
        __builtin_mul_overflow(reach, elementBytes, &reach) || reach > maxFootprint ||
        reach < -maxFootprint)
      return std::nullopt;
    (reach < 0 ? result.begin : result.end) += reach;
  }
  return result.end - result.begin <= maxFootprint ? std::optional(result) : std::nullopt;
}

void isaac::setDenseStrides(TensorView &view) {
  // Unsigned, since a shape that overflows is refused only later, by its footprint.
  uint64_t stride = 1;
  for (unsigned i = view.rank; i-- > 0;) {
    view.strides[i] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(view.shape[i], 1);
  }
}

bool isaac::isSameView(const TensorView &a, const TensorView &b) {
  if (a.data != b.data || bytesOf(a.type) != bytesOf(b.type) || a.rank != b.rank)
    return false;
  for (unsigned i = 0; i < a.rank; ++i)
    if (a.shape[i] != b.shape[i] || (a.shape[i] > 1 && a.strides[i] != b.strides[i]))
      return false;
  return true;
}

namespace {

/// Decides whether `sum(step[i] * x[i])`, with each `x[i]` in `[0, limit[i]]`, can land in a range.
/// That is NP-complete, but real strides nest, so that each step leaves one or two choices.
class SubsetSum {
public:
  void add(int64_t step, int64_t limit) {
    step = std::abs(step);
    if (step == 0 || limit == 0)
      return;
    auto *same = std::ranges::find(terms.begin(), terms.begin() + count, step, &Term::step);
    if (same == terms.begin() + count)
      terms[count++] = {step, 0};
    same->limit += limit;
  }

  Overlap reaches(int64_t low, int64_t high) {
    std::ranges::sort(terms.begin(), terms.begin() + count, std::greater(), &Term::step);
    for (size_t i = count; i-- > 0;) {
      terms[i].reach = terms[i + 1].reach + (terms[i].step * terms[i].limit);
      terms[i].divisor = std::gcd(terms[i + 1].divisor, terms[i].step);
    }
    if (search(0, low, high))
      return workLeft < 0 ? Overlap::Undecided : Overlap::Yes;
    return Overlap::No;
  }

private:
  struct Term {
    int64_t step = 0;
    int64_t limit = 0;
    /// The largest sum of this term and the later ones, and a divisor of every such sum.
    int64_t reach = 0;
    int64_t divisor = 0;
  };

  bool search(size_t index, int64_t low, int64_t high) {
    const Term &term = terms[index];
    low = std::max<int64_t>(low, 0);
    high = std::min(high, term.reach);
    if (low > high || index == count)
      return low <= high;
    if (high / term.divisor * term.divisor < low)
      return false;
    int64_t needed = std::max<int64_t>(low - terms[index + 1].reach, 0);
    int64_t last = std::min(term.limit, high / term.step);
    for (int64_t x = (needed + term.step - 1) / term.step; x <= last; ++x)
      if (--workLeft < 0 || search(index + 1, low - (x * term.step), high - (x * term.step)))
        return true;
    return false;
  }

  std::array<Term, (2 * TensorView::maxRank) + 1> terms;
  size_t count = 0;
  int64_t workLeft = 1 << 22;
};

} // namespace

Overlap isaac::overlapsItself(const TensorView &view) {
  if (view.size() == 0)
    return Overlap::No;
  // Two indices meet if their difference is positive in its first dimension that isn't 0, is
  // anywhere in (-extent, extent) in the later ones, and weighs nothing by the strides.
  for (unsigned first = 0; first < view.rank; ++first) {
    if (view.shape[first] == 1)
      continue;
    SubsetSum sum;
    sum.add(view.strides[first], view.shape[first] - 2);
    int64_t target = -std::abs(view.strides[first]);
    for (unsigned i = first + 1; i < view.rank; ++i) {
      if (view.shape[i] == 1)
        continue;
      sum.add(view.strides[i], 2 * (view.shape[i] - 1));
      target += std::abs(view.strides[i]) * (view.shape[i] - 1);
    }
    if (Overlap found = sum.reaches(target, target); found != Overlap::No)
      return found;
  }
  return Overlap::No;
}

Overlap isaac::overlap(const TensorView &a, const TensorView &b) {
  Footprint first = footprintOf(a).value_or(Footprint());
  Footprint second = footprintOf(b).value_or(Footprint());
  if (first.empty() || second.empty())
    return Overlap::No;
  SubsetSum sum;
  for (const TensorView *view : {&a, &b})
    for (unsigned i = 0; i < view->rank; ++i)
      if (view->shape[i] > 1)
        sum.add(view->strides[i] * static_cast<int64_t>(bytesOf(view->type)), view->shape[i] - 1);
  // Counting up from a's first byte and down from b's last, the two must meet.
  auto apart = static_cast<int64_t>(reinterpret_cast<uintptr_t>(b.data) -
                                    reinterpret_cast<uintptr_t>(a.data));
  int64_t distance = apart + second.end - 1 - first.begin;
  return sum.reaches(distance - static_cast<int64_t>(bytesOf(a.type) + bytesOf(b.type) - 2),
                     distance);
}

int64_t isaac::byteOffsetOf(const TensorView &view, int64_t position) {
  int64_t offset = 0;
  for (unsigned i = view.rank; i-- > 0; position /= view.shape[i])
    offset += position % view.shape[i] * view.strides[i];
  return offset * static_cast<int64_t>(bytesOf(view.type));
}

void isaac::copyElements(const TensorView &to, const void *from) {
  int64_t run = 1;
  for (unsigned i = to.rank; i > 0 && (to.strides[i - 1] == run || to.shape[i - 1] == 1); --i)
    run *= to.shape[i - 1];
  for (int64_t position = 0, size = to.size(); position < size; position += run) {
    int64_t offset = byteOffsetOf(to, position);
    std::memcpy(static_cast<char *>(to.data) + offset, static_cast<const char *>(from) + offset,
                run * bytesOf(to.type));
  }
}

std::string isaac::formatShape(std::span<const int64_t> shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i)
    text += (i == 0 ? "" : ", ") + std::to_string(shape[i]);
  return text + "]";
}

TensorView::TensorView(void *data, ElementType type, const Extents &shape, const Extents &strides,
                       Location location)
    : data(data), type(type), rank(shape.count), location(location) {
  if (size_t count = std::max(shape.count, strides.count); count > maxRank)
    throw ArgumentError("a tensor has " + std::to_string(count) + " dimensions; the most is " +
                        std::to_string(maxRank));
  std::copy_n(shape.values.begin(), shape.count, this->shape.begin());
  std::copy_n(strides.values.begin(), strides.count, this->strides.begin());
  if (strides.count == 0)
    setDenseStrides(*this);
  else if (strides.count != rank)
    throw ArgumentError("a tensor of shape " + formatShape(extents()) + " can't have the strides " +
                        formatShape({strides.values.data(), strides.count}));
}

int64_t TensorView::size() const {
  uint64_t count = 1;
  for (int64_t extent : extents())
    count *= extent;
  return static_cast<int64_t>(count);
}

void TensorView::checkInside(const void *begin, size_t bytes) const {
  std::optional<Footprint> footprint = footprintOf(*this);
  int64_t offset = static_cast<const char *>(data) - static_cast<const char *>(begin);
  if (!footprint || offset + footprint->begin < 0 ||
      offset + footprint->end > static_cast<int64_t>(bytes))
    throw ArgumentError("a view of shape " + formatShape(extents()) + " and strides " +
                        formatShape({strides.data(), rank}) + " reaches outside its buffer of " +
                        std::to_string(bytes / bytesOf(type)) + " elements");
}
