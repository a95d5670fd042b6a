#include "Transforms/Analysis/Gather.h"

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/TmaAccess.h"
#include "Transforms/Analysis/TmaBuffer.h"

namespace mlir::isaac {

/// `share` neighbouring values of `value` give one subscript.
static LogicalResult addShares(IndexAnalysis &analysis, Value value, int64_t share,
                               Gather &gather) {
  for (LinearForm form = analysis.getForm(value); Value atom : form.terms.keys()) {
    Operation *op = atom.getDefiningOp();
    int64_t divisor = isa_and_nonnull<FloorDivOp, FloorModOp>(op)
                          ? matchInteger(op->getOperand(1)).value_or(0)
                          : 0;
    if (isHostValue(atom))
      continue;
    if (isWalker(atom)) {
      int64_t &least = gather.shares.try_emplace(atom, share).first->second;
      least = std::min(least, share);
    } else if (divisor < 1 || divisor > INT32_MAX / share ||
               failed(addShares(analysis, op->getOperand(0),
                                isa<FloorDivOp>(op) ? share * divisor : share, gather))) {
      return failure();
    }
  }
  return success();
}

std::optional<Gather> Gather::match(IndexAnalysis &analysis, const Access &access) {
  StringRef reason;
  SmallVector<int64_t> dims = getTmaDimensions(analysis, access, reason);
  auto forms =
      llvm::map_to_vector(access.subscripts, [&](Value at) { return analysis.getForm(at); });
  if (access.isWrite() || dims.empty() || isBox(forms, /*isTiled=*/false))
    return std::nullopt;
  Gather gather;
  if (llvm::all_of(access.subscripts,
                   [&](Value at) { return succeeded(addShares(analysis, at, 1, gather)); }))
    return gather;
  if (dims.size() == 1 && analysis.getRange(access.subscripts[dims[0]]).isWithin(0, maxTable - 1))
    return Gather{{}, /*isTable=*/true};
  return std::nullopt;
}

} // namespace mlir::isaac
