// The state that the parts of a product's estimate share.

#ifndef ISAAC_SEARCH_PRODUCTMODEL_H
#define ISAAC_SEARCH_PRODUCTMODEL_H

#include "Search/Hardware.h"
#include "Search/ProductCost.h"
#include "Search/Tilings.h"

namespace mlir::isaac {

class ProductModel : public ProductEstimate {
public:
  ProductModel(const Workload &workload, const Gpu &gpu, const Choice &choice)
      : workload(workload), product(*workload.product), gpu(gpu), choice(choice),
        left(choice.swap ? product.rhs : product.lhs),
        right(choice.swap ? product.lhs : product.rhs) {
    rows = countAlong(toSet(left.axes), choice.sizes);
    columns = countAlong(toSet(right.axes), choice.sizes);
    depth = countAlong(toSet(product.depth), choice.sizes);
    operandBytes = product.operandType.getIntOrFloatBitWidth() / 8.0;
    warps = double(choice.rowWarps * choice.columnWarps);
  }

  std::optional<ProductEstimate> estimate();

private:
  using Side = Workload::Side;
  using Stream = Workload::Stream;

  // The launch.
  void placeTiles();
  double getTilesTime();
  double countFirstBlocks() const;
  double countPrefetchedSteps() const;
  bool isHandedOver() const;
  void addSetUp();
  void addOverheads();
  void addMemory();

  // A step.
  bool isInRegisters(const Side &side) const;
  bool isLone() const;
  double countScales() const;
  void addMultiplies();
  void addLatencies();

  // A step's copies, in ProductCopyCost.cpp.
  LogicalResult addCopies(const Side &side);
  void addTmaCopy(const Side &side, const Stream &stream);
  void addRawCopy(const Side &side, const Stream &stream);
  const Stream &getLargest(const Side &side) const;
  double countWork(const Side &side, const Stream &stream) const;
  void addBroadcastCopy(const Side &side, const Stream &stream);
  double getCopyRate(const Stream &stream) const;
  LogicalResult addSpanCopy(const Side &side, const Stream &stream);
  void addThreadCopy(const Side &side, const Stream &stream);
  bool leavesCache(int64_t bytes) const;
  void addPrefetches(const Stream &stream, double lines);
  double fetch(double bytes);

  // After the loop, in ProductEpilogueCost.cpp.
  bool isStagedRead(const Stream &stream) const;
  void addEpilogue();
  double countResults(const Workload::Partial &partial) const;
  double addPartials();
  double addScope(size_t number);
  void addRowEnds(const Stream &stream);
  double addStagedWrite(const Stream &stream);
  double addDirectAccess(const Stream &stream);

  // Registers.
  void addSpills();

  const Workload &workload;
  const Workload::Product &product;
  const Gpu &gpu;
  const Choice &choice;
  const Side &left, &right;
};

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_PRODUCTMODEL_H
