#include "Transforms/Analysis/LooseRows.h"

#include "Transforms/Analysis/TmaAccess.h"

#include <numeric>

namespace mlir::isaac {

int64_t LooseRows::getPitch(int64_t length, int64_t divisor, int64_t elementBytes) {
  // An odd number of 16-byte pieces keeps a column's elements in different banks.
  int64_t width = 16 / elementBytes;
  return (llvm::divideCeilSigned(length + width - std::gcd(divisor, width), width) | 1) * width;
}

std::optional<LooseRows> LooseRows::match(IndexAnalysis &analysis, const Access &access) {
  constexpr int64_t shortBytes = 64, limit = INT32_MAX / 2;
  int64_t bytes = access.getElementBytes(), width = 16 / bytes;
  OperandRange extents = access.buffer.getExtents(), strides = access.buffer.getStrides();
  if (access.isWrite() || width < 2 || access.getAlignment() % 16 != 0 || access.buffer.getOffset())
    return std::nullopt;

  LooseRows rows;
  SmallVector<LinearForm> subscripts;
  for (auto [dim, extent, stride] : llvm::enumerate(extents, strides)) {
    if (matchInteger(extent) == 1 || matchInteger(stride) == 0)
      continue;
    rows.across.push_back(int64_t(dim));
    subscripts.push_back(analysis.getForm(access.subscripts[dim]));
    if (!analysis.getRange(extent).isWithin(1, limit / shortBytes) ||
        !analysis.getRange(subscripts.back()).isWithin(-limit / shortBytes, limit / shortBytes) ||
        !analysis.getRange(stride).isWithin(1, limit))
      return std::nullopt;
  }

  for (int64_t length = 1; length * bytes < shortBytes;) {
    auto *next = llvm::find_if(rows.across,
                               [&](int64_t dim) { return matchInteger(strides[dim]) == length; });
    if (next == rows.across.end() || length % width == 0)
      break;
    rows.place.add(analysis.getForm(access.subscripts[*next]), length);
    length *= matchInteger(extents[*next]).value_or(shortBytes);
    rows.along.push_back(*next);
    rows.across.erase(next);
  }

  auto isLoose = [&](int64_t dim) { return analysis.getDivisor(strides[dim]) % width != 0; };
  std::ranges::stable_partition(rows.across, isLoose);
  if (rows.along.empty() || rows.across.size() > 4 || llvm::count_if(rows.across, isLoose) > 1 ||
      !isBox(subscripts, isa<RankedTensorType>(access.value.getType())))
    return std::nullopt;
  if (rows.across.empty() || !isLoose(rows.across.front()))
    return rows;

  int64_t dim = rows.across.front();
  std::optional<int64_t> stride = matchInteger(strides[dim]);
  if (!stride || *stride < width || rows.across.size() > 3)
    return std::nullopt;
  rows.skew = *stride % width;
  rows.group = width / std::gcd(width, rows.skew);
  LinearForm start = analysis.getForm(access.subscripts[dim]);
  auto *walker = llvm::find_if(start.terms,
                               [](auto term) { return isWalker(term.first) && term.second == 1; });
  // A group that the buffer ends in would be fetched whole.
  if (walker == start.terms.end() || analysis.getDivisor(extents[dim]) % rows.group != 0)
    return std::nullopt;
  start.terms.erase(walker);
  return analysis.getDivisor(start) % rows.group == 0 ? std::optional(rows) : std::nullopt;
}

} // namespace mlir::isaac
