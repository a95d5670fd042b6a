// Ways to put a contraction on the tensor cores.

#ifndef ISAAC_TRANSFORMS_PROGRAM_PRODUCTS_H
#define ISAAC_TRANSFORMS_PROGRAM_PRODUCTS_H

#include "Transforms/Analysis/FoldingBuilder.h"
#include "Transforms/Analysis/Unraised.h"

namespace mlir::isaac {

/// Makes the products `isaac.product`s, if all their factors are exact in one operand type. The fp8
/// instructions keep only about 14 bits of a sum, so without `allowFp8` such factors are widened.
void raiseExactProducts(FoldingBuilder &builder, const Unraised &sum, bool allowFp8);

/// Makes each `f32` product six `isaac.product`s of `bf16` pieces.
void splitF32Products(FoldingBuilder &builder, const Unraised &sum);

/// For a rewrite that may turn a finite sum into one that isn't: such results are summed again from
/// the terms as they are now, and the others are what `finish` makes of them.
void repairResults(FoldingBuilder &builder, ReduceOp reduce,
                   function_ref<Value(Value)> finish = {});

/// Makes the phases of a raised contraction's strided windows part of its channels.
void foldTaps(FoldingBuilder &builder, ReduceOp reduce);

/// Makes a raised contraction of a large 16-bit filter that has no index of its own.
void spreadFilter(FoldingBuilder &builder, ReduceOp reduce);

/// Makes the factors that have `index` plain reads of a map over all their indices, `depth` last.
void storeFactorsWith(FoldingBuilder &builder, ReduceOp reduce, Value index, Value depth);

/// Makes the left or right factors of a raised contraction plain reads of a new map, unless TMA can
/// copy them already or their subscripts overlap in ways that a copy of their size can't hold.
void repackFactors(FoldingBuilder &builder, ReduceOp reduce, bool left, bool right);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_PRODUCTS_H
