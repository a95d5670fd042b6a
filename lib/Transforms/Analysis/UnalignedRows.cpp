#include "Transforms/Analysis/UnalignedRows.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Dependences.h"
#include "dialect/Contains.h"

#include <numeric>

namespace mlir::isaac {

Value getRowIndex(IndexAnalysis &analysis, const Access &access) {
  Value longest;
  for (auto [subscript, stride] : llvm::zip(access.subscripts, access.buffer.getStrides()))
    for (auto [atom, factor] : analysis.getForm(subscript).terms)
      if (matchInteger(stride) == 1 && factor == 1 && isWalker(atom) &&
          (!longest || analysis.getRange(atom).max > analysis.getRange(longest).max))
        longest = atom;
  return longest;
}

/// The indices of `access`, if its subscripts are sums of those and of the host's values.
static std::optional<SmallVector<Value>> getIndices(IndexAnalysis &analysis, const Access &access) {
  SmallVector<Value> indices;
  for (Value subscript : access.subscripts)
    for (LinearForm form = analysis.getForm(subscript); Value atom : form.terms.keys()) {
      if (isWalker(atom) && !llvm::is_contained(indices, atom))
        indices.push_back(atom);
      else if (!isHostValue(atom))
        return std::nullopt;
    }
  return indices;
}

std::optional<UnalignedRows> UnalignedRows::find(LaunchOp launch, const LaunchAxes &axes,
                                                 IndexAnalysis &analysis) {
  if (hasProduct(launch) ||
      containsOp<ReduceOp>(launch, [](ReduceOp reduce) { return bool(reduce.getGuard()); }))
    return std::nullopt;

  std::optional<UnalignedRows> rows;
  std::pair<double, bool> largest;
  int64_t leastBytes = 16;
  launch.walk([&](Operation *op) {
    std::optional<Access> access = Access::of(op);
    Value index = access ? getRowIndex(analysis, *access) : nullptr;
    std::optional<SmallVector<Value>> indices =
        index ? getIndices(analysis, *access) : std::nullopt;
    if (!indices)
      return;
    leastBytes = std::min(leastBytes, access->getElementBytes());
    std::pair size(1.0, access->isWrite());
    for (Value each : *indices)
      size.first *= double(analysis.getRange(each).max) + 1;
    if (size > largest)
      largest = size, rows.emplace(*access, index, axes.axisOf.lookup(index));
  });
  if (!rows || llvm::any_of(axes.getAxes(*getIndices(analysis, rows->guide)), [&](int64_t axis) {
        return axes.axes[axis].depth > axes.axes[rows->axis].depth;
      }))
    return std::nullopt;

  rows->width = 16 / leastBytes;

  LinearForm start = rows->guide.estimateAddress(analysis);
  start.terms.erase(rows->index);
  bool isMemoryAligned = rows->guide.getAlignment() % 16 == 0;
  rows->mostSkew =
      rows->width - (isMemoryAligned ? std::gcd(analysis.getDivisor(start), rows->width) : 1);
  return rows;
}

} // namespace mlir::isaac
