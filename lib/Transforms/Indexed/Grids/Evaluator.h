// Inlines a launch's scalar code for the several elements that a thread has in hand.

#ifndef ISAAC_TRANSFORMS_INDEXED_GRIDS_EVALUATOR_H
#define ISAAC_TRANSFORMS_INDEXED_GRIDS_EVALUATOR_H

#include "Transforms/Indexed/Grids/ThreadBuilder.h"

namespace mlir::isaac {

/// A value for each element. A shorter list repeats, so one value serves them all.
struct Elements : Values {
  using Values::Values;
  Elements(Values values) : Values(std::move(values)) {}
  Value at(size_t element) const { return empty() ? Value() : (*this)[element % size()]; }
};

/// Reads of neighbouring elements become vectors. Copy it to go into a loop or a branch.
class Evaluator {
public:
  explicit Evaluator(ThreadBuilder &builder) : builder(builder) {}

  /// Where `inside` is false, nothing that depends on `index` is read, and nothing is written.
  void bind(Value index, Elements places, Elements inside = {});
  /// Binds `indices`, slowest first, to the digits of each of `numbers`, which may be too large.
  void bindFlat(ValueRange indices, const Elements &numbers);
  /// Gives the results of a primitive, from the parts of each element.
  void set(ValueRange results, ArrayRef<Values> elements);

  Elements get(Value value) { return evaluate(value).values; }
  /// The `parts` of each of `count` elements.
  SmallVector<Values> get(ValueRange parts, size_t count);
  /// Computes what the region of `op` uses from outside it.
  void prepare(Operation *op);
  /// Carries out the launch's writes.
  void write();

private:
  struct Known {
    Elements values;
    /// A bit for each of `guards` that it depends on.
    uint64_t guards = 0;
  };

  Known evaluate(Value value);
  /// Loads or stores, and gives what was loaded.
  Known access(Operation *op, uint64_t guardSet);

  ThreadBuilder &builder;
  DenseMap<Value, Known> known;
  SmallVector<Elements> guards;
};

/// How many neighbouring values of `index` make the widest vector among the accesses in `root`, up
/// to
/// 8. It is 0 if none is contiguous along it.
int64_t findRun(IndexAnalysis &analysis, Operation *root, Value index);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_INDEXED_GRIDS_EVALUATOR_H
