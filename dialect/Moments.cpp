// The combiner `moments`.
//
// Welford's and Chan's updates take the stored mean for exact, so its rounding error enters the
// squares to first order. Here the pivot is any number near the mean, and the sum of the deviations
// from it carries what is left. So a large mean costs no more accuracy than it does in two passes.

#include "dialect/Combiner.h"

#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

enum Part : uint8_t { Count, Pivot, Deviations, Squares };

class MomentsBuilder : ImplicitLocOpBuilder {
public:
  MomentsBuilder(OpBuilder &builder, Location loc, Type type)
      : ImplicitLocOpBuilder(loc, builder), type(cast<FloatType>(type)) {}

  SmallVector<Value> combine(ArrayRef<ValueRange> terms) {
    auto total = [&](function_ref<Product(ValueRange)> get) {
      return addProducts(llvm::map_to_vector(terms, get));
    };
    Value one = number(1),
          count = total([&](ValueRange term) { return Product{term[Count], one}; });
    // The scale keeps the sum finite. What it makes subnormal is too small to have a square.
    Value scale = number(0x1p-40);
    Value sum =
        total([&](ValueRange term) { return Product{multiply(term[Count], scale), term[Pivot]}; });
    Value pivot = divide(sum, multiply(createOrFold<arith::MaximumFOp>(count, one), scale));
    SmallVector<Product> deviations, squares;
    for (ValueRange term : terms) {
      auto [first, second] = move(term, pivot);
      deviations.push_back({first, one});
      squares.push_back(second);
    }
    return {count, pivot, addProducts(deviations), addProducts(squares)};
  }

  Value getSquaresAbout(ValueRange term, Value center) {
    Value squares =
        createOrFold<arith::MaximumFOp>(addProducts(move(term, center).second), number(0));
    // An infinite value has no finite distance even from an infinite center.
    Value isUndefined =
        arith::CmpFOp::create(*this, arith::CmpFPredicate::UNO,
                              arith::SubFOp::create(*this, term[Pivot], term[Pivot]), center);
    return arith::SelectOp::create(*this, isUndefined, number(NAN), squares);
  }

private:
  using Product = std::pair<Value, Value>;

  Value number(double value) { return arith::ConstantOp::create(*this, getFloatAttr(type, value)); }
  Value multiply(Value lhs, Value rhs) { return createOrFold<arith::MulFOp>(lhs, rhs); }
  Value add(Value lhs, Value rhs) { return createOrFold<arith::AddFOp>(lhs, rhs); }

  /// Quick, but exact where it can be: equal values then have no deviations, which could overflow.
  Value divide(Value dividend, Value divisor) {
    Value reciprocal = createOrFold<arith::DivFOp>(number(1), divisor, arith::FastMathFlags::afn);
    Value estimate = multiply(dividend, reciprocal);
    Value rest =
        math::FmaOp::create(*this, arith::NegFOp::create(*this, estimate), divisor, dividend);
    return math::FmaOp::create(*this, rest, reciprocal, estimate);
  }

  /// Short chains of FMAs, which then meet pairwise. Two products may be swapped.
  Value addProducts(ArrayRef<Product> products) {
    size_t half = products.size() / 2;
    if (products.size() == 2 || products.size() > 8) {
      Value left = addProducts(products.take_front(half));
      return add(left, addProducts(products.drop_front(half)));
    }
    Value sum = multiply(products.front().first, products.front().second);
    for (auto [lhs, rhs] : products.drop_front())
      sum = matchPattern(rhs, m_OneFloat()) ? add(sum, lhs)
                                            : math::FmaOp::create(*this, lhs, rhs, sum);
    return sum;
  }

  /// The deviations and the squares of `term` about another pivot.
  std::pair<Value, Product> move(ValueRange term, Value pivot) {
    Value step = arith::SubFOp::create(*this, term[Pivot], pivot),
          steps = multiply(term[Count], step);
    if (matchPattern(term[Deviations], m_AnyZeroFloat()) &&
        matchPattern(term[Squares], m_AnyZeroFloat()))
      return {steps, {steps, step}};
    Value deviations = add(term[Deviations], steps);
    // Squares that have overflowed must stay infinite.
    Value lowest = arith::ConstantOp::create(*this, getLowest(type));
    Value change =
        arith::MaxNumFOp::create(*this, multiply(step, add(term[Deviations], deviations)), lowest);
    return {deviations, {add(term[Squares], change), number(1)}};
  }

  FloatType type;
};

} // namespace

SmallVector<Value> combineMoments(OpBuilder &builder, Location loc, ArrayRef<ValueRange> terms) {
  return MomentsBuilder(builder, loc, terms.front().front().getType()).combine(terms);
}

Value buildSquaresAbout(OpBuilder &builder, Location loc, ValueRange term, Value center) {
  return MomentsBuilder(builder, loc, center.getType()).getSquaresAbout(term, center);
}

} // namespace mlir::isaac
