// The weights of a tile, and the rescaling of the sums that they weigh.

#include "Transforms/Builders/Folds.h"
#include "Transforms/Launch/Tiler.h"
#include "dialect/Combiner.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::isaac {

Value Tiler::weigh(FloatAttr rate, Value exponent, Value top) {
  // While every exponent is -inf the weights must be 0.
  Type type = getElementTypeOrSelf(top);
  SmallVector<Value> same = builder.unify(
      {exponent, builder.apply<arith::MaximumFOp>({top, builder.constant(getLowest(type))})});
  return buildWeight(builder, rate, same[0], same[1], [&](double number) {
    return builder.broadcast(builder.number(type, number), getShape(same[0]));
  });
}

/// Weights then reach 2^8, which both 16-bit types hold. The idea is FlashAttention-4's.
Value Tiler::followLoosely(FloatAttr rate, Value level, Value top) {
  constexpr double slackPower = 8;
  Type type = getElementTypeOrSelf(top);
  Value power = builder.apply<arith::MulFOp>(
      {builder.apply<arith::SubFOp>({top, level}), builder.number(type, rate.getValueAsDouble())});
  return builder.choose(builder.apply<arith::CmpFOp>({power, builder.number(type, slackPower)},
                                                     arith::CmpFPredicate::OGT),
                        top, level);
}

Value Tiler::rescale(Value sum, Value scale, bool isSeldom) {
  Type type = getElementTypeOrSelf(sum);
  bool isWide = getShape(sum) != getShape(scale);
  if (type != getElementTypeOrSelf(scale))
    scale = builder.make<arith::ExtFOp>(withElementType(scale.getType(), type), scale);
  auto multiply = [&] { return builder.apply<arith::MulFOp>({sum, scale}); };
  if (!isSeldom || !isWide || getShape(scale).empty())
    return multiply();
  Value differs =
      builder.apply<arith::CmpFOp>({scale, builder.number(type, 1)}, arith::CmpFPredicate::UNE);
  Value anyDiffers =
      builder.make<HullOp>(builder.make<arith::ExtUIOp>(
                               withElementType(differs.getType(), builder.getI64Type()), differs),
                           /*lowest=*/false);
  return builder.changeUnless(builder.equal(anyDiffers, builder.index(0)), sum, multiply);
}

} // namespace mlir::isaac
