// Rewrites code on tiles as the code of one thread.

#ifndef ISAAC_TRANSFORMS_THREAD_UNROLLER_H
#define ISAAC_TRANSFORMS_THREAD_UNROLLER_H

#include "Transforms/Builders/FoldingBuilder.h"
#include "dialect/ThreadOps.h"

namespace mlir::isaac {

/// An element is named by its register: its position from the thread's origin. Arithmetic is built
/// when something needs an element, which keeps each element's work together and few values live.
class Unroller {
public:
  Unroller(GridOp grid, bool hasStoreMatrix) : builder(grid), hasStoreMatrix(hasStoreMatrix) {}

  LogicalResult unrollScope(IndexScope old, IndexScope fresh);
  LogicalResult unrollBlock(Block &block);

  /// A scalar has one element, at the empty position.
  Value get(Value value, const Position &reg = {});
  void set(Value value, const Position &reg, Value element) {
    elements[getKey(value, reg)] = element;
  }
  const SmallVector<Position> &getRegisters(Value value);
  SmallVector<Value> getAll(ValueRange values);
  void setAll(ValueRange values, ValueRange elements);
  /// The one of `choices` whose number is `which` at run time.
  Value pick(ArrayRef<Value> choices, Value which);

  /// The digits of a thread's number, one for each mode of `layout`.
  SmallVector<Value> getDigits(ThreadLayoutAttr layout, Value number);
  /// Where the thread of that `number` starts in a tile of `shape`.
  SmallVector<LinearForm> getOrigin(ThreadLayoutAttr layout, ArrayRef<int64_t> shape, Value number);
  /// Holds in just one of the threads that have copies of the same elements.
  Value isWriter(Value tile);
  /// All the lanes of the warp must take part in these two.
  Value holdsInAnyLane(Value condition);
  Value combineLanes(Combiner combiner, Value value);

  /// Builds under a condition, or always if that is null.
  void when(Value condition, function_ref<void()> build);

  FoldingBuilder builder;
  /// Shifted reads hold twice their size until they are used. So those that come just before writes
  /// of other memory are put off, and a write asks for each run one store ahead.
  SmallVector<ReadOp> deferredReads;
  /// Where among its terms the latest repair stopped.
  Value latestPiece;
  /// Null unless a warp's lanes run the present repair in step. Then, whether all have one element.
  Value isRepairShared;
  /// For an `isaac.get` from a table that the lanes hold: this thread's entry.
  DenseMap<Operation *, Value> heldEntries;
  bool hasStoreMatrix;
  Value thread;
  int64_t threadCount = 0;

private:
  using Key = std::pair<Value, int64_t>;
  static Key getKey(Value value, const Position &reg);

  void finishReadsBefore(Operation *op);

  LogicalResult unroll(Operation *op);
  /// Those that the regions of `op` use from outside, so that they are computed once.
  void computeFloats(Operation *op);
  LogicalResult unrollLoop(scf::ForOp loop);

  void unrollHull(HullOp hull);
  Value compute(Operation *op, const Position &reg);

  DenseMap<Key, Value> elements;
  DenseMap<Type, std::unique_ptr<SmallVector<Position>>> registers;
};

// Accesses.cpp
void unrollRead(Unroller &unroller, ReadOp read);
void unrollWrite(Unroller &unroller, WriteOp write);
void unrollPut(Unroller &unroller, PutOp put);
/// Loads the element at `reg`, and those that share its access.
void unrollGet(Unroller &unroller, GetOp get, const Position &reg);
/// In elements, before the swizzle.
LinearForm getSharedOffset(FoldingBuilder &builder, SharedType shared, ArrayRef<LinearForm> origin,
                           const Position &reg);

// ShiftedReads.cpp
/// Whether `read` is faster by the aligned vectors around its runs than by narrow loads.
bool isShifted(Unroller &unroller, ReadOp read);
/// Loads the element at `reg`, and the rest of its run.
void unrollShiftedRun(Unroller &unroller, ReadOp read, const Position &reg);

// Lookups.cpp
/// Gets the element at `reg` by a shuffle. Fails unless the lanes of a warp can hold the table.
LogicalResult unrollLookup(Unroller &unroller, GetOp get, const Position &reg);

// Quotients.cpp
/// Computes the element at `reg` and some that have the same divisor. Fails if too few do.
LogicalResult unrollSharedDivision(Unroller &unroller, arith::DivFOp op, const Position &reg);

// Reductions.cpp
/// The values of one combiner.
using Term = SmallVector<Value, 2>;
Term combineTerms(FoldingBuilder &builder, Combiner combiner, ArrayRef<Term> terms);
void unrollAccumulate(Unroller &unroller, AccumulateOp op);

// ScalarLoops.cpp
/// Whether `reduce` is a sum of floats in an `isaac.sparse_map`.
bool isRepair(ReduceOp reduce);
LogicalResult unrollScalarReduce(Unroller &unroller, ReduceOp reduce);

// SparseMaps.cpp
LogicalResult unrollSparseMap(Unroller &unroller, SparseMapOp op);

// Merges.cpp
void unrollMerge(Unroller &unroller, MergeOp op);

// MatrixInstructions.cpp
/// No register of a batch of wgmma may change once it has begun, so this computes those of the one
/// at or after `start`. The operands of the batches that run beside it come first too, which frees
/// the registers that they are computed from.
void prepareBatch(Unroller &unroller, Operation *start);
LogicalResult unrollGemm(Unroller &unroller, GemmOp gemm);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_THREAD_UNROLLER_H
