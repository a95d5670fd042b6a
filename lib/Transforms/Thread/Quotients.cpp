// Divides several `f32`s by one divisor, with the results of IEEE division.
//
// A division alone takes about 16 instructions and a branch. With r = 1 / d, correctly rounded, the
// quotient q = x r needs one correction, q - (q d - x) r, to be correctly rounded too, as long as
// nothing underflows or overflows (Brisebarre, Muller and Raina, IEEE Trans. Computers 53(8),
// 2004).

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Thread/Unroller.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

/// The quotients that share one check, and the fewest that pay for the reciprocal.
constexpr size_t groupSize = 16, leastShared = 4;

/// Whether each dividend is zero, or so sized that the remainder is exact and the quotient normal.
/// A negative divisor could give a zero the wrong sign.
Value areOrdinary(FoldingBuilder &builder, ArrayRef<Value> dividends, Value divisor) {
  auto number = [&](double value) { return builder.number(divisor.getType(), value); };
  auto isLess = [&](Value lhs, Value rhs) {
    return builder.make<arith::CmpFOp>(arith::CmpFPredicate::OLT, lhs, rhs);
  };
  // Orders floats by size, with zero last.
  auto getRank = [&](Value x) {
    Value one = builder.constant(builder.getI32IntegerAttr(1));
    Value bits = builder.make<arith::BitcastOp>(one.getType(), x);
    return builder.make<arith::SubIOp>(builder.make<arith::ShLIOp>(bits, one), one);
  };
  Value least = getRank(builder.make<arith::MaxNumFOp>(
      builder.make<arith::MulFOp>(divisor, number(0x1p-124)), number(0x1p-100)));
  Value limit = builder.make<arith::MulFOp>(divisor, number(0x1p126));
  Value all = builder.conjoin(isLess(number(0x1p-125), divisor), isLess(divisor, number(0x1p125)));
  for (Value x : dividends) {
    all = builder.conjoin(all, isLess(builder.make<math::AbsFOp>(x), limit));
    all = builder.conjoin(
        all, builder.make<arith::CmpIOp>(arith::CmpIPredicate::uge, getRank(x), least));
  }
  return all;
}

ValueRange divideAll(FoldingBuilder &builder, ArrayRef<Value> dividends, Value divisor) {
  Value reciprocal = builder.make<arith::DivFOp>(builder.number(divisor.getType(), 1), divisor);
  Value isQuick = areOrdinary(builder, dividends, divisor);
  auto branch = scf::IfOp::create(builder, ValueRange(dividends).getTypes(),
                                  isQuick ? isQuick : builder.constant(builder.getBoolAttr(true)),
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(
      builder, llvm::map_to_vector(dividends, [&](Value x) {
        Value estimate = builder.make<arith::MulFOp>(x, reciprocal);
        Value excess = builder.make<math::FmaOp>(estimate, divisor, builder.make<arith::NegFOp>(x));
        return builder.make<math::FmaOp>(builder.make<arith::NegFOp>(excess), reciprocal, estimate);
      }));
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, llvm::map_to_vector(dividends, [&](Value x) {
                         return builder.make<arith::DivFOp>(x, divisor);
                       }));
  return branch.getResults();
}

} // namespace

LogicalResult unrollSharedDivision(Unroller &unroller, arith::DivFOp op, const Position &reg) {
  // LLVM makes a product of a quotient by a power of two.
  APFloat known(0.0F);
  if (!getElementTypeOrSelf(op).isF32() || isApproximate(op) ||
      (matchPattern(stripBroadcasts(op.getRhs()), m_ConstantFloat(&known)) &&
       known.getExactInverse(nullptr)))
    return failure();
  ArrayRef<int64_t> varying = getShape(stripBroadcasts(op.getRhs()));
  auto sharers = llvm::filter_to_vector(unroller.getRegisters(op), [&](const Position &other) {
    return llvm::all_of(llvm::seq(varying.size()), [&](size_t axis) {
      return varying[axis] == 1 || other[axis] == reg[axis];
    });
  });
  size_t place = llvm::find(sharers, reg) - sharers.begin();
  if (sharers.size() < leastShared || place == sharers.size())
    return failure();
  ArrayRef<Position> group =
      ArrayRef(sharers).drop_front(place - place % groupSize).take_front(groupSize);
  auto dividends =
      llvm::map_to_vector(group, [&](auto &own) { return unroller.get(op.getLhs(), own); });
  ValueRange quotients = divideAll(unroller.builder, dividends, unroller.get(op.getRhs(), reg));
  for (auto [own, quotient] : llvm::zip(group, quotients))
    unroller.set(op, own, quotient);
  return success();
}

} // namespace mlir::isaac
