// Ways to put a contraction on the tensor cores.

#ifndef ISAAC_TRANSFORMS_PROGRAM_PRODUCTS_H
#define ISAAC_TRANSFORMS_PROGRAM_PRODUCTS_H

#include "Transforms/Analysis/SumOfProducts.h"
#include "Transforms/Builders/FoldingBuilder.h"

namespace mlir::isaac {

struct RaiseOptions {
  /// The fp8 instructions keep only about 14 bits of a sum. Without this, such factors are widened.
  bool allowsFp8 = false;
  bool mayBeVector = false;
  /// The terms that share a block scale, and whether the source too sums them before it scales
  /// them.
  int64_t block = 0;
  bool isBlockWritten = false;
};

// These say whether they did it.

/// Makes the products `isaac.product`s, if all their sides are exact in one operand type.
bool raiseExactProducts(FoldingBuilder &builder, const SumOfProducts &sum,
                        const RaiseOptions &options);
/// The same where the sides are bytes less their zero points.
bool raiseShiftedProducts(FoldingBuilder &builder, const SumOfProducts &sum);
/// The same where they are exact but for a scale for each block of the summed index.
bool raiseBlockScaledProducts(FoldingBuilder &builder, ReduceOp reduce,
                              const RaiseOptions &options);

/// Makes each `f32` product up to six `isaac.product`s of `bf16` pieces.
void splitF32Products(FoldingBuilder &builder, const SumOfProducts &sum);

/// Makes the phases of a raised contraction's strided windows part of its channels.
void foldTaps(FoldingBuilder &builder, ReduceOp reduce);

/// Makes a raised contraction of a large 16-bit filter that has no index of its own.
void spreadFilter(FoldingBuilder &builder, ReduceOp reduce);

/// Makes the factors that have `index` plain reads of a map over all their indices, `depth` last.
void storeFactorsWith(FoldingBuilder &builder, ReduceOp reduce, Value index, Value depth);

/// Makes the left or right factors of a raised contraction plain reads of a new map, unless TMA can
/// copy them already or their subscripts overlap in ways that a copy of their size can't hold.
/// `channelsLast` is what the option `taps-first` asks of it.
void repackFactors(FoldingBuilder &builder, ReduceOp reduce, bool left, bool right,
                   bool channelsLast);

/// If the results of the product of `map` have a window's taps, as a filter's gradient does: the
/// long index that the window's operand has besides. Else null.
Value findWindowChannel(MapOp map);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_PROGRAM_PRODUCTS_H
