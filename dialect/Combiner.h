// What each combiner of a reduction means, as code.

#ifndef ISAAC_DIALECT_COMBINER_H
#define ISAAC_DIALECT_COMBINER_H

#include "dialect/Types.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::isaac {

DenseI32ArrayAttr packCombiners(MLIRContext *context, ArrayRef<Combiner> combiners);
SmallVector<Combiner> unpackCombiners(DenseI32ArrayAttr kinds);

/// How many values make up one term of `combiner`.
unsigned getCombinerWidth(Combiner combiner);

/// The results of one combiner.
struct State {
  Combiner combiner;
  unsigned first, width;
};

SmallVector<State> getStates(ArrayRef<Combiner> combiners);

/// Checks that `kinds` names combiners whose terms have the scalar or tile `types`.
LogicalResult verifyCombiners(Operation *op, DenseI32ArrayAttr kinds, TypeRange types);

/// The lowest finite value of a float `type`.
TypedAttr getLowest(Type type);

/// The term that changes nothing, with one value for each of the scalar `types`.
SmallVector<TypedAttr> getIdentities(ArrayRef<Combiner> combiners, TypeRange types);

/// Combines two scalar terms. Swapping them gives the same bits.
SmallVector<Value> buildCombination(OpBuilder &builder, Location loc, Combiner combiner,
                                    ValueRange lhs, ValueRange rhs);

/// Whether `value` is the maximum or minimum `best` of the values that it is among.
Value buildAttains(OpBuilder &builder, Location loc, Value value, Value best);

/// `weight * exp(x - top)` for `x <= top`: a `sumexp` term moved to the maximum `top`.
Value buildRescaledWeight(OpBuilder &builder, Location loc, Value x, Value weight, Value top);

/// Combines any number of `moments` terms at once, which takes less than two at a time.
SmallVector<Value> combineMoments(OpBuilder &builder, Location loc, ArrayRef<ValueRange> terms);

/// The sum of `(x - center) ** 2` over the values `x` of a `moments` term.
Value buildSquaresAbout(OpBuilder &builder, Location loc, ValueRange term, Value center);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_COMBINER_H
