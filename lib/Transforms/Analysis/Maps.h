// What a kernel's maps hold, how large they are, and which need which.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_MAPS_H
#define ISAAC_TRANSFORMS_ANALYSIS_MAPS_H

#include "Transforms/Analysis/Dependences.h"
#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// Marks a map whose results must go to memory, because a rewrite made it for that.
inline constexpr StringLiteral storedAttrName = "isaac.stored";

/// The values that `map` yields.
OperandRange getElements(MapOp map);

/// The reductions directly in `scope`, less the guarded ones that repair them.
SmallVector<ReduceOp> getUnguardedReductions(IndexScope scope);

/// The reduction of a normalized map, or null.
ReduceOp getReduction(MapOp map);

/// The first scope directly in a map or a launch that is no reduction and no `isaac.each`, or null.
/// Such a map is never inlined, and such a launch is never tiled.
IndexScope getPrimitive(Operation *holder);

/// The indices of its map that the elements of `array` vary along. They are all of them, unless it
/// is one result of a reduction that has wider ones.
SourceSet getUsedDimensions(Value array);

/// The indices that take more than one value.
SmallVector<Value> getVarying(ValueRange indices);

/// The most combinations of values that they take.
double countPoints(IndexAnalysis &analysis, ValueRange indices);

/// The most that `extent` can be or, if it is a number of parts, what it usually is.
int64_t getUsualMost(IndexAnalysis &analysis, Value extent);

/// Whether `later` is `earlier`, or is computed from it.
bool needs(MapOp later, Operation *earlier);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_MAPS_H
