// Lowers the per-thread ops of one grid, each on its own.

#ifndef ISAAC_CONVERSION_TONVVM_EMITTER_H
#define ISAAC_CONVERSION_TONVVM_EMITTER_H

#include "Conversion/ToNVVM/PtxBuilder.h"
#include "dialect/ThreadOps.h"

namespace mlir::isaac::nvvm {

/// A thread's place in a queue. Each is the address of an `i32` that LLVM keeps in a register.
struct Cursor {
  /// The stage to acquire or await next, and the one to release next.
  Value head, tail;
  /// For each stage, the parity of the phase that the thread next waits for.
  Value parities;
  /// The barrier of the stage being filled.
  Value filling;
};

class Emitter : public PtxBuilder {
public:
  using PtxBuilder::PtxBuilder;

  // Emitter.cpp
  Value advance(Value pointer, Value offset, int64_t displacement = 0);
  Value getSharedAddress(int64_t offset);
  /// Packs elements into words of 32 bits, or of 16 or 64 if that is their total or their size.
  SmallVector<Value> pack(ValueRange elements);
  /// For an `op` that starts work elsewhere. Nothing in the thread waits for it, so ptxas would put
  /// it behind the arithmetic that follows, which ought to overlap that work.
  void keepAhead(Operation *op);

  // Memory.cpp
  void lower(AllocOp op);
  void lower(ViewOp op) { pointers[op] = Value(pointers.at(op.getSource())); }
  void lower(LoadOp op);
  void lower(StoreOp op);
  void lower(SendOp op);
  void lower(MisalignmentOp op);
  void lower(CopyOp op);
  void lower(PrefetchOp op);
  void lower(ShiftOp op);
  void lower(ShuffleOp op);
  void lower(TmaLoadOp op);
  void lower(TmaStoreOp op);
  void lower(TmaPrefetchOp op);

  // Barriers.cpp
  void lower(QueueOp op);
  void lower(AcquireOp op);
  void lower(CommitOp op);
  void lower(AwaitOp op);
  void lower(ReleaseOp op);
  void lower(SkipOp op);
  void lower(InboxOp op);
  void lower(ReceiveOp op);
  void lower(SyncOp op);
  void lower(TurnOp op);
  void lower(AwaitLaunchOp op);
  void lower(AllowLaunchOp op);

  // Matrices.cpp
  void lower(LoadMatrixOp op);
  void lower(StoreMatrixOp op);
  void lower(DescriptorOp op);
  void lower(MmaOp op);
  void lower(GemmCommitOp op);
  void lower(GemmWaitOp op);

  /// The pointer that stands for a memory, a shared tile or a tensor map.
  DenseMap<Value, Value> pointers;
  bool isInCluster = false;
  Value sharedBase;
  /// The threads that the ops being lowered run on, all `i32`.
  struct Team {
    Value number, thread;
    int64_t threadCount = 0, sharedBytes = 0;
    bool isWholeBlock = true, isProducer = false;
  } team;

private:
  template <typename Op>
  Value getAddress(Op op) {
    return advance(pointers.at(op.getBase()), op.getOffset(), op.getDisplacement());
  }
  void replace(Operation *op, ValueRange values) { op->replaceAllUsesWith(values); }
  Value isLeader() { return isEqual(team.thread, i32(0)); }
  void fenceAsyncProxy();
  Value load(Value slot);
  Cursor &getCursor(QueueOp queue);
  Value getBarrier(QueueOp queue, Value stage, Value set);
  Value getBarrier(InboxOp inbox);
  void expectBytes(Value barrier, Value bytes);
  void waitForPhase(Value barrier, Value parity, StringRef ordering = "");
  void waitForStage(QueueOp queue, Value set, ValueRange tiles);
  void step(QueueOp queue, Value slot);
  void beginBatch(MmaOp first);
  void endBatch();
  void lowerWgmma(MmaOp op);

  DenseMap<std::pair<Operation *, unsigned>, Cursor> cursors;
  /// The register operands of each wgmma that runs before the next wait.
  DenseMap<Operation *, SmallVector<Value>> batch;
  bool isInBatch = false;
};

} // namespace mlir::isaac::nvvm

#endif // ISAAC_CONVERSION_TONVVM_EMITTER_H
