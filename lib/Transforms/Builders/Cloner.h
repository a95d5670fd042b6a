// Copies the scalar code behind a value to another place, with other indices.

#ifndef ISAAC_TRANSFORMS_BUILDERS_CLONER_H
#define ISAAC_TRANSFORMS_BUILDERS_CLONER_H

#include "Transforms/Builders/FoldingBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::isaac {

/// Only what is asked for is copied. Every index that it depends on must have been mapped.
class Cloner {
public:
  Cloner(FoldingBuilder &builder, ValueRange from = {}, ValueRange to = {}) : builder(builder) {
    mapping.map(from, to);
  }
  virtual ~Cloner() = default;

  Value clone(Value value);
  SmallVector<Value> clone(ValueRange values);

  IRMapping mapping;
  /// Joins the mask of every read, for indices that may be out of range.
  Value mask;

  /// Masks each read by its own bounds instead, which adds no dependence on other indices.
  bool keepsInBounds = false;
  /// Makes each `isaac.product` an ordinary multiplication, for scalar code.
  bool widensProducts = false;

protected:
  virtual Value cloneRead(ReadOp read);
  virtual SmallVector<Value> cloneReduce(ReduceOp reduce);
  Value cloneMask(ReadOp read) { return builder.conjoin(mask, clone(read.getMask())); }

  FoldingBuilder &builder;
};

/// Builds a map before the top-level op that holds the insertion point.
MapOp buildMap(FoldingBuilder &builder, ValueRange extents,
               function_ref<SmallVector<Value>(ValueRange indices)> buildElements);

ReduceOp buildReduce(FoldingBuilder &builder, ArrayRef<Combiner> combiners, ValueRange extents,
                     TypeRange types, function_ref<SmallVector<Value>(ValueRange)> buildTerms,
                     Value guard = {});

/// Reads all the results of `map`.
SmallVector<Value> readAll(FoldingBuilder &builder, MapOp map, ValueRange subscripts,
                           Value mask = {});

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_BUILDERS_CLONER_H
