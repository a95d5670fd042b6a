// The hardware model of a product whose left operand is fed: attention and its gradients.

#ifndef ISAAC_SEARCH_CHAINCOST_H
#define ISAAC_SEARCH_CHAINCOST_H

#include "Search/Workload.h"

namespace mlir::isaac {

class ChainModel {
public:
  ChainModel(const Workload &workload, const Gpu &gpu, const Choice &choice);

  /// Microseconds, or nothing if the choice can't be worth trying.
  std::optional<double> estimate() const;

  /// The shared memory of one stage of all its queues, and the rest.
  double stageBytes = 0, otherBytes = 0;

private:
  void addCopies(const Workload::Product &owner, const Workload::Side &side, bool isInLoop);
  double countRegisters() const;
  /// The cycles in which `together` blocks of a multiprocessor each take one step.
  double getStepTime(double together) const;

  const Workload &workload;
  const Workload::Product &product;
  const Gpu &gpu;
  const Choice &choice;
  /// A step multiplies `rows` by `depth` with `depth` by `columns`. Its feeders first sum over
  /// `inner`.
  double rows, columns, depth, inner = 0;
  /// Those of a batch in one tile. Each has its own warps, and the counts here are for one.
  double matrices = 1;
  /// What a step copies: its bytes, and the instructions of the threads that copy.
  double copiedBytes = 0, copyInstructions = 0;
  /// Its copies by TMA, and the instructions and bytes that bring mma.sync its operands.
  double boxes = 0, loadInstructions = 0, loadedBytes = 0;
  /// The rows that its boxes have beyond those of boxes as wide as a cache line.
  double extraRows = 0;
  /// Whether the fed product reads the feeder's copy.
  bool sharesStage = false;
  /// The words that a copier holds between its loads and its stores.
  double heldWords = 0;
};

} // namespace mlir::isaac

#endif // ISAAC_SEARCH_CHAINCOST_H
