#include "Transforms/Analysis/TmaBuffer.h"

#include "Transforms/Analysis/Conditions.h"

namespace mlir::isaac {

SmallVector<int64_t> getTmaDimensions(IndexAnalysis &analysis, const Access &access,
                                      StringRef &reason) {
  auto refuse = [&](StringRef why) {
    reason = why;
    return SmallVector<int64_t>();
  };
  int64_t bytes = access.getElementBytes(), perPiece = 16 / bytes;
  OperandRange extents = access.buffer.getExtents(), strides = access.buffer.getStrides();
  SmallVector<int64_t> dims;
  for (auto [dim, extent] : llvm::enumerate(extents))
    if ((matchInteger(extent) != 1 || !matchInteger(access.subscripts[dim])) &&
        matchInteger(strides[dim]) != 0)
      dims.insert(matchInteger(strides[dim]) == 1 ? dims.begin() : dims.end(), int64_t(dim));
  if (dims.empty() || matchInteger(strides[dims.front()]) != 1)
    return refuse("no dimension is contiguous");
  if (dims.size() > maxTmaDimensions)
    return refuse("it has more than 5 dimensions");
  for (int64_t dim : dims) {
    if (!analysis.getRange(extents[dim]).isWithin(1, INT32_MAX) ||
        !analysis.getRange(analysis.getForm(access.subscripts[dim])).isWithin(INT32_MIN, INT32_MAX))
      return refuse("a dimension may be empty or too long");
    if (dim != dims.front() &&
        (analysis.getDivisor(strides[dim]) % perPiece != 0 ||
         !analysis.getRange(strides[dim]).isWithin(1, (int64_t(1) << 40) / bytes - 1)))
      return refuse("a stride is not a positive multiple of 16 bytes");
  }
  if (access.getAlignment() % 16 != 0 || access.buffer.getOffset() % perPiece != 0)
    return refuse("its rows don't start on multiples of 16 bytes");
  return dims;
}

bool isBoundsCheck(IndexAnalysis &analysis, const Access &access, ArrayRef<int64_t> dims,
                   Value condition) {
  return llvm::any_of(dims, [&](int64_t dim) {
    return hasFormAmong(
        analysis, condition,
        getBoundsForms(analysis, access.subscripts[dim], access.buffer.getExtents()[dim]));
  });
}

} // namespace mlir::isaac
