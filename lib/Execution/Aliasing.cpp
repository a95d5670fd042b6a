#include "Execution/Binder.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace isaac;

/// Up to so many tensors are each compared with all the others, which is quicker than sorting.
constexpr size_t fewTensors = 8;

namespace {

/// Addresses that a tensor may touch.
struct Interval {
  int64_t begin;
  int64_t end;
  unsigned parameter;
};

/// Finds the tensors that share memory with a written one, and refuses them or notes them.
class OverlapCheck {
public:
  OverlapCheck(const Binder &binder, Binding &binding) : binder(binder), binding(binding) {}

  bool hasData(unsigned index) const {
    return binding.hasElements(index) && binding.addresses[index];
  }
  bool isWritten(unsigned index) const { return binding.signature.parameters[index].isWritten(); }

  void compareAllPairs();
  void compareNeighbours();
  void linkSameViews();

private:
  Interval intervalOf(unsigned index) const {
    auto address = reinterpret_cast<uintptr_t>(binding.addresses[index]);
    const Footprint &footprint = binding.slots[index].footprint;
    return {static_cast<int64_t>(address + footprint.begin),
            static_cast<int64_t>(address + footprint.end), index};
  }

  void compare(unsigned written, unsigned other) {
    Interval a = intervalOf(written), b = intervalOf(other);
    if (a.begin < b.end && b.begin < a.end && written != other) [[unlikely]]
      compareElements(written, other);
  }
  void compareElements(unsigned written, unsigned other);
  void sweep(std::span<const Interval> sorted);
  std::vector<Interval> foldRows(std::span<const Interval> group) const;

  const Binder &binder;
  Binding &binding;
  bool hasSameViews = false;
  /// The written and the other intervals that a sweep is inside.
  std::vector<Interval> openWrites, openReads;
};

} // namespace

static std::string nameAt(const Binding &binding, unsigned index) {
  return "'" + binding.signature.parameters[index].name + "'";
}

static const char *verbFor(Overlap overlap) {
  return overlap == Overlap::Yes ? " shares" : " may share";
}

void OverlapCheck::compareElements(unsigned written, unsigned other) {
  const TensorView &view = *binding.slots[written].view;
  const TensorView &otherView = *binding.slots[other].view;
  if (!isWritten(other) && isSameView(view, otherView)) {
    if (!std::ranges::binary_search(binding.signature.parameters[written].inPlaceInputs, other))
      binder.fail(nameAt(binding, written) + " can't be written over " + nameAt(binding, other) +
                  ", which is read at other elements than the one being written");
    binding.slots[other].overwrittenBy = written;
    hasSameViews = true;
  } else if (Overlap found = overlap(view, otherView); found != Overlap::No) {
    binder.fail(nameAt(binding, written) + " is written, but" + verbFor(found) + " memory with " +
                nameAt(binding, other));
  }
}

void OverlapCheck::compareAllPairs() {
  for (unsigned written : binder.written())
    for (unsigned other = 0; other < binding.size() && hasData(written); ++other)
      if (hasData(other))
        compare(written, other);
}

void OverlapCheck::sweep(std::span<const Interval> sorted) {
  openWrites.clear();
  openReads.clear();
  for (const Interval &next : sorted) {
    auto hasEnded = [&](const Interval &open) { return open.end <= next.begin; };
    std::erase_if(openWrites, hasEnded);
    for (const Interval &open : openWrites)
      compare(open.parameter, next.parameter);
    if (!isWritten(next.parameter)) {
      openReads.push_back(next);
      continue;
    }
    std::erase_if(openReads, hasEnded);
    for (const Interval &open : openReads)
      compare(next.parameter, open.parameter);
    openWrites.push_back(next);
  }
}

/// The columns of one matrix all span it, but lie apart within a row. So this gives each tensor's
/// addresses modulo a divisor of all their outermost strides.
std::vector<Interval> OverlapCheck::foldRows(std::span<const Interval> group) const {
  auto byteStride = [](const TensorView &view, unsigned d) {
    return view.shape[d] > 1 ? std::abs(view.strides[d]) * static_cast<int64_t>(bytesOf(view.type))
                             : 0;
  };
  int64_t period = 0;
  for (const Interval &interval : group) {
    const TensorView &view = *binding.slots[interval.parameter].view;
    int64_t outermost = 0;
    for (unsigned d = 0; d < view.rank; ++d)
      outermost = std::max(outermost, byteStride(view, d));
    period = std::gcd(period, outermost);
  }
  if (period == 0)
    return {group.begin(), group.end()};

  std::vector<Interval> folded;
  for (const Interval &interval : group) {
    const TensorView &view = *binding.slots[interval.parameter].view;
    auto width = static_cast<int64_t>(bytesOf(view.type));
    for (unsigned d = 0; d < view.rank; ++d)
      if (byteStride(view, d) % period != 0)
        width += byteStride(view, d) * (view.shape[d] - 1);
    int64_t begin = (interval.begin - group.front().begin) % period;
    folded.push_back({begin, begin + width, interval.parameter});
    if (begin + width > period)
      folded.push_back({0, begin + width - period, interval.parameter});
  }
  std::ranges::sort(folded, {}, &Interval::begin);
  return folded;
}

void OverlapCheck::compareNeighbours() {
  std::vector<Interval> intervals;
  intervals.reserve(binding.size());
  for (unsigned i = 0; i < binding.size(); ++i)
    if (hasData(i))
      intervals.push_back(intervalOf(i));
  std::ranges::sort(intervals, {}, &Interval::begin);

  // Each group is a run of intervals with no gap.
  for (auto first = intervals.begin(), last = first; first != intervals.end(); first = last) {
    for (int64_t end = (last++)->end; last != intervals.end() && last->begin < end; ++last)
      end = std::max(end, last->end);
    std::span<const Interval> group(first, last);
    if (group.size() > fewTensors)
      sweep(foldRows(group));
    else if (group.size() > 1)
      sweep(group);
  }
}

void OverlapCheck::linkSameViews() {
  if (!hasSameViews)
    return;
  for (unsigned input = binding.size(); input-- > 0;) {
    Binding::Slot &slot = binding.slots[input];
    if (hasData(input) && slot.overwrittenBy != Binding::none)
      slot.nextSameView = std::exchange(binding.slots[slot.overwrittenBy].nextSameView, input);
  }
}

void isaac::checkAddresses(const Binder &binder, Binding &binding, bool needsData) {
  OverlapCheck check(binder, binding);
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!check.hasData(i)) {
      if (needsData && binding.hasElements(i))
        binder.fail(nameAt(binding, i) + " has no data");
      continue;
    }
    const TensorView &view = *binding.slots[i].view;
    // Complex arrays need only the alignment of their parts.
    size_t alignment = bytesOf(view.type) / (isComplex(view.type) ? 2 : 1);
    if (reinterpret_cast<uintptr_t>(view.data) & (alignment - 1))
      binder.fail("the address of " + nameAt(binding, i) + " isn't a multiple of " +
                  std::to_string(alignment) + " bytes");
    if (view.readOnly && check.isWritten(i))
      binder.fail(nameAt(binding, i) + " is written, but is read-only");
  }
  if (binder.written().size() <= fewTensors)
    check.compareAllPairs();
  else
    check.compareNeighbours();
  check.linkSameViews();
}

void isaac::checkLayouts(const Binder &binder, const Binding &binding) {
  for (unsigned i : binder.written()) {
    const TensorView &view = *binding.slots[i].view;
    if (Overlap found = overlapsItself(view); found != Overlap::No)
      binder.fail(nameAt(binding, i) + " is written, but" + verbFor(found) +
                  " memory with itself: its strides are " +
                  formatShape({view.strides.data(), view.rank}));
  }
}
