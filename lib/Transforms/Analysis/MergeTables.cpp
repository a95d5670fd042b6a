#include "Transforms/Analysis/MergeTables.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace mlir::isaac {

MergeTables::MergeTables(MergeOp merge) : merge(merge) {
  Value partial = merge.getPartials().front();
  int64_t weight = 1;
  for (Mode mode : getLayout(partial).getModes()) {
    if (llvm::is_contained(merge.getAxes(), mode.axis)) {
      // The part of a digit that is whole bits of the lane number merges by shuffles.
      inWarp.push_back(32 % weight == 0 ? std::gcd(mode.extent, 32 / weight) : 1);
      parts *= mode.extent / inWarp.back();
    } else {
      inWarp.push_back(0);
      slots *= mode.extent;
    }
    weight *= mode.extent;
  }
  received = registers = int64_t(getLayout(partial).getRegisters(getShape(partial)).size());
  if (merge.getCluster())
    blocks = merge->getParentOfType<GridOp>().getClusterSize();
  if (merge.getCluster() && merge.getWritten())
    received = getShareLength(registers, blocks);
}

Type MergeTables::getStoredType(Type element) {
  return element.getIntOrFloatBitWidth() < 32 ? IntegerType::get(element.getContext(), 32)
                                              : element;
}

SharedType MergeTables::getTable(Type element, int64_t rows, int64_t length) const {
  auto flat = RankedTensorType::get(rows * slots * length, getStoredType(element));
  return SharedType::get(merge.getContext(), flat, ArrayRef<int64_t>(1), 0, 0);
}

int64_t MergeTables::countBytes() const {
  // An inbox also has a barrier.
  constexpr int64_t inboxBytes = 128;
  int64_t bytes = 0;
  for (Value partial : merge.getPartials()) {
    Type element = getElementTypeOrSelf(partial);
    bytes += parts > 1 ? getBlockTable(element).getBytes() : 0;
    bytes += merge.getCluster() ? getClusterTable(element).getBytes() + inboxBytes : 0;
  }
  return bytes;
}

int64_t getShareLength(int64_t elements, int64_t blocks) {
  return llvm::alignTo(llvm::divideCeilSigned(elements, blocks), std::gcd<int64_t>(elements, 4));
}

} // namespace mlir::isaac
