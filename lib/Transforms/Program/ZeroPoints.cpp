// Products of bytes that have zero points.
//
// `(a - p) * (b - q)` is too wide for the integer tensor cores, but it is `a * b - q * a - p * b +
// p * q`. Integers wrap alike in any order, so the sums of those give the same result.

#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Program/Products.h"
#include "Transforms/Program/Regrouping.h"

namespace mlir::isaac {
namespace {

/// `value` as a part that varies from term to term, and an offset that doesn't.
struct Shifted {
  Shifted(const Factors &factors, Value value) : varying(value) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op))
      return;
    isSubtracted = isa<arith::SubIOp>(op);
    for (unsigned side : llvm::seq(isSubtracted ? 1U : 0U, 2U))
      if (!(factors.getIndices(op->getOperand(side)) & factors.summed))
        varying = op->getOperand(1 - side), offset = op->getOperand(side);
  }

  Value buildOffset(FoldingBuilder &builder) const {
    Value zero = builder.zero(varying.getType());
    if (!offset)
      return zero;
    Value copy = cloneOutside(builder, offset);
    return isSubtracted ? builder.make<arith::SubIOp>(zero, copy) : copy;
  }

  Value varying, offset;
  bool isSubtracted = false;
};

} // namespace

bool raiseShiftedProducts(FoldingBuilder &builder, const SumOfProducts &sum) {
  const Factors &factors = sum.factors;
  ReduceOp reduce = factors.reduce;
  Type type = reduce.getType(0);
  if (!type.isInteger(32) || !sum.isOneProduct() || !sum.conditions.empty() ||
      !llvm::all_of(sum.sums[0][0].sides,
                    [&](FactorSet side) { return bool(factors.getWritten(side)); }))
    return false;
  Shifted lhs(factors, factors.getWritten(sum.sums[0][0].sides[0]));
  Shifted rhs(factors, factors.getWritten(sum.sums[0][0].sides[1]));
  auto isByte = [&](Value value) {
    Interval range = builder.analysis.getRange(value);
    return range.isWithin(INT8_MIN, INT8_MAX) || range.isWithin(0, UINT8_MAX);
  };
  Operation *yield = &reduce.getBlock().back();
  builder.setInsertionPoint(yield);
  Value product = builder.make<arith::MulIOp>(lhs.varying, rhs.varying);
  if (!isByte(lhs.varying) || !isByte(rhs.varying) ||
      !SumOfProducts::match(reduce, {.terms = product}))
    return false;

  Regrouping(builder, factors, sum.varying | sum.scales).finish(sum.scales, [&](Value result) {
    Value p = lhs.buildOffset(builder), q = rhs.buildOffset(builder), count = builder.index(1);
    for (Value extent : reduce.getExtents())
      count = builder.mul(count, extent);
    auto addProduct = [&](Value a, Value b) {
      result = builder.make<arith::AddIOp>(result, builder.make<arith::MulIOp>(a, b));
    };
    for (auto [offset, other] : {std::pair(p, rhs.varying), {q, lhs.varying}})
      if (!isZero(offset))
        addProduct(offset, reduceApart(builder, reduce, Combiner::Sum, other,
                                       [](ValueRange copy) { return copy[0]; }));
    addProduct(builder.make<arith::MulIOp>(p, q), builder.make<arith::TruncIOp>(type, count));
    return result;
  });
  yield->setOperand(0, product);
  return raiseExactProducts(builder, *SumOfProducts::match(reduce), {});
}

} // namespace mlir::isaac
