// Builds grids directly as the code of each thread.

#ifndef ISAAC_TRANSFORMS_INDEXED_GRIDS_THREADBUILDER_H
#define ISAAC_TRANSFORMS_INDEXED_GRIDS_THREADBUILDER_H

#include "Transforms/Indexed/Rewrites.h"
#include "dialect/LaneOps.h"

namespace mlir::isaac {

/// Shared memory or workspace, as entries of `width` words of 32 bits.
struct Table {
  Value base;
  int64_t width = 1;
};

class ThreadBuilder : public FoldingBuilder {
public:
  explicit ThreadBuilder(LaunchOp launch) : FoldingBuilder(launch), launch(launch) {}

  /// Starts a grid before the launch, and goes into it. Its blocks are whole warps.
  void startGrid(Value blocks, int64_t threadCount, int64_t occupancy = 1);
  /// Goes back to the host's code.
  void endGrid() { setInsertionPoint(launch); }

  Value getLane() { return floorMod(thread, warpLanes); }
  Value getWarp() { return floorDiv(thread, warpLanes); }

  Values loop(Value first, Value end, int64_t step, ValueRange initial,
              function_ref<Values(Value, ValueRange)> buildStep);
  void loop(Value first, Value end, int64_t step, function_ref<void(Value)> buildStep);
  /// A null condition always holds.
  void when(Value condition, function_ref<void()> build);
  Values when(Value condition, ValueRange otherwise, function_ref<Values()> build);
  void sync();

  Value truth(Value mask) { return mask ? mask : constant(getBoolAttr(true)); }
  Value word(int64_t value) { return constant(getI32IntegerAttr(int32_t(value))); }
  /// Truncates, or extends with zeros.
  Value resize(Value integer, unsigned bits);
  /// A word that is known to be from 0 to `most`, as an index.
  Value toIndex(Value count, int64_t most);
  Values toWords(ValueRange values);
  Values fromWords(ValueRange words, TypeRange types);
  Value joinWords(Value low, Value high);
  static int64_t countWords(TypeRange types);
  Values choose(Value condition, ValueRange ifTrue, ValueRange ifFalse);

  /// `values` as the lane of that number has them.
  Values fromLane(ValueRange values, Value lane);

  Table allocateShared(int64_t entries, int64_t width);
  Table allocateWorkspace(Value entries, int64_t width);
  /// Gives `count` entries from `place` on, as one list, or zeros where not the mask.
  Values load(Table table, Value place, Value mask = {}, int64_t count = 1);
  void store(Table table, Value place, ValueRange words, Value mask = {});
  /// `value` is a whole entry.
  Value fetchAdd(Table table, Value place, Value value, Value mask = {});

  LaunchOp launch;
  Value block, thread;
  int64_t threads = 0;

private:
  /// Cuts an access of so many words into aligned vectors.
  void forEachVector(Table table, Value place, int64_t words,
                     function_ref<void(Value offset, int64_t first, int64_t count)> access);

  unsigned gridCount = 0;
};

/// The combiners of a reduction, as each thread's code.
class Combination {
public:
  Combination(ThreadBuilder &builder, ArrayRef<Combiner> combiners, TypeRange types);

  Values operator()(ValueRange lhs, ValueRange rhs) const;
  Values keepIf(Value condition, ValueRange term) const {
    return builder.choose(condition, term, identity);
  }
  Values load(Table table, Value place, Value mask = {}) const;
  void store(Table table, Value place, ValueRange term, Value mask = {}) const;

  /// Of the terms of each `lanes` neighbouring lanes: those before this one's, and all.
  std::pair<Values, Values> scanLanes(ValueRange term, int64_t lanes) const;
  /// The same for each `warps` neighbouring warps, whose lanes all have their warp's term. A
  /// barrier must come between two runs of it.
  std::pair<Values, Values> scanWarps(ValueRange term, int64_t warps) const;
  /// Of all the lanes' terms.
  Values combineLanes(ValueRange term) const;

  ThreadBuilder &builder;
  SmallVector<Combiner> combiners;
  SmallVector<Type> types;
  Values identity;
  /// The words of a term.
  int64_t width;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_GRIDS_THREADBUILDER_H
