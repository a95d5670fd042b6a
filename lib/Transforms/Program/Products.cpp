#include "Transforms/Program/Products.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Signedness.h"
#include "Transforms/Program/Regrouping.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

/// `value` in the operand type `type`, or null if that might change it. `f32` stands for tf32.
/// An integer must be known to fit. It looks at no more than `budget` operands, since a long
/// program's share theirs.
Value narrow(FoldingBuilder &builder, Value value, Type type, unsigned budget = 64) {
  if (type.isF32() ? isTf32(value) : value.getType() == type)
    return value;
  if (isZero(value))
    return builder.zero(type);
  Operation *op = budget > 0 ? value.getDefiningOp() : nullptr;
  if (auto choice = dyn_cast_or_null<arith::SelectOp>(op)) {
    Value ifTrue = narrow(builder, choice.getTrueValue(), type, budget / 2);
    Value ifFalse = narrow(builder, choice.getFalseValue(), type, budget / 2);
    return ifTrue && ifFalse ? builder.select(choice.getCondition(), ifTrue, ifFalse) : nullptr;
  }
  if (type.isInteger())
    return builder.make<arith::TruncIOp>(type, value);
  if (APFloat known(0.0F); !type.isF32() && matchPattern(value, m_ConstantFloat(&known))) {
    bool isRounded = false;
    known.convert(cast<FloatType>(type).getFloatSemantics(), APFloat::rmTowardZero, &isRounded);
    return isRounded ? nullptr : builder.constant(builder.getFloatAttr(type, known));
  }
  if (auto wide = dyn_cast_or_null<arith::ExtFOp>(op)) {
    if (type.isF32())
      return wide.getIn().getType().getIntOrFloatBitWidth() <= 16 ? value : nullptr;
    if (wide.getIn().getType() == type)
      return wide.getIn();
  }
  if (type.getIntOrFloatBitWidth() == 16 && Magnitude::of(builder.analysis, value).fitsIn(type))
    return builder.make<arith::TruncFOp>(type, value);
  // These give an operand, but for its sign. A cast to e5m2 would saturate an infinity.
  if (isa_and_nonnull<arith::NegFOp, math::AbsFOp, arith::MaximumFOp, arith::MinimumFOp>(op) &&
      !isa<Float8E5M2Type>(type)) {
    if (!llvm::all_of(op->getOperands(), [&](Value operand) {
          return narrow(builder, operand, type, budget / op->getNumOperands());
        }))
      return nullptr;
    return value.getType() == type ? value : builder.make<arith::TruncFOp>(type, value);
  }
  return nullptr;
}

/// The sides of a sum of products as values, on their way to the tensor cores.
class Raising {
public:
  /// Each condition of the filter zeroes the sides that can hold it.
  Raising(FoldingBuilder &builder, const SumOfProducts &sum)
      : regrouping(builder, sum.factors, sum.varying | sum.scales | sum.blockScales),
        builder(builder), sum(sum), reduce(sum.factors.reduce) {
    builder.setInsertionPoint(&reduce.getBlock().back());
    for (ArrayRef<SumOfProducts::Product> products : sum.sums) {
      sums.emplace_back();
      for (const SumOfProducts::Product &product : products)
        sums.back().push_back({buildSide(product, 0), buildSide(product, 1), product.negated});
    }
    if (sum.blockScales)
      blockScale = regrouping.multiply(sum.blockScales, std::identity());
  }

  SmallVector<Value> getSides(bool left) const {
    SmallVector<Value> sides;
    for (ArrayRef<SignedProduct> products : sums)
      for (const SignedProduct &product : products)
        sides.push_back(left ? product.lhs : product.rhs);
    return sides;
  }

  /// Moves the scales to the results, which are first multiplied by `correction`.
  void finishResults(double correction = 1) {
    if (sum.scales)
      regrouping.noteSum(sum.varying | sum.blockScales);
    regrouping.finish(sum.scales, [&](Value result) {
      return correction == 1 ? result
                             : builder.make<arith::MulFOp>(
                                   result, builder.number(result.getType(), correction));
    });
  }

  /// Replaces the terms by sums of what `expand` gives for each product.
  void replaceTerms(int64_t flush, Signedness signedness,
                    function_ref<SmallVector<std::pair<Value, Value>>(SignedProduct)> expand);

  Regrouping regrouping;

private:
  Value buildSide(const SumOfProducts::Product &product, size_t side) {
    Value value = regrouping.multiply(product.sides[side], std::identity());
    regrouping.meetsZero |= sum.masks[side].size() < sum.conditions.size() &&
                            !sum.factors.getMagnitude(product.sides[side]).isFinite;
    Value mask = builder.conjoinAll(sum.masks[side]);
    // Where only the mask tells the products of a batch apart, their operands stay plain reads.
    if (auto read = stripConversions(value).getDefiningOp<ReadOp>();
        read && mask && sum.masks[0] == sum.masks[1] &&
        (sum.factors.getIndices(mask) & ~sum.factors.getIndices(product.sides[side]))) {
      Value masked = builder.read(read.getArray(), read.getSubscripts(),
                                  builder.conjoin(read.getMask(), mask));
      value = Cloner(builder, read.getResult(), masked).clone(value);
    }
    return builder.select(mask, value, builder.zero(value.getType()));
  }

  FoldingBuilder &builder;
  const SumOfProducts &sum;
  ReduceOp reduce;
  SmallVector<SmallVector<SignedProduct>> sums;
  Value blockScale;
};

void Raising::replaceTerms(
    int64_t flush, Signedness signedness,
    function_ref<SmallVector<std::pair<Value, Value>>(SignedProduct)> expand) {
  builder.setInsertionPoint(&reduce.getBlock().back());
  Value filter = builder.conjoinAll(sum.conditions);
  for (auto [number, products] : llvm::enumerate(sums)) {
    Type type = reduce.getType(number);
    Value total;
    // Each expansion ends in its largest product. Those go last, so that few truncations are large.
    SmallVector<SignedProduct> ordered;
    for (bool isLargest : {false, true})
      for (const SignedProduct &product : products) {
        SmallVector<std::pair<Value, Value>> pairs = expand(product);
        for (auto [lhs, rhs] :
             isLargest ? ArrayRef(pairs).take_back() : ArrayRef(pairs).drop_back())
          ordered.push_back({lhs, rhs, product.negated});
      }
    for (const SignedProduct &product : ordered) {
      Value term = ProductOp::create(builder, type, product.lhs, product.rhs, filter, flush);
      signedness.giveTo(term.getDefiningOp());
      if (product.negated)
        term = arith::NegFOp::create(builder, term);
      if (total && type.isInteger())
        term = arith::AddIOp::create(builder, total, term);
      else if (total)
        term = arith::AddFOp::create(builder, total, term);
      total = term;
    }
    if (blockScale)
      total = arith::MulFOp::create(builder, total, blockScale);
    reduce.getBlock().back().setOperand(number, total);
  }
}

/// Whether `sides` are unsigned bytes or signed ones, if either.
std::optional<bool> areUnsigned(IndexAnalysis &analysis, ArrayRef<Value> sides) {
  for (Interval limits : {Interval{INT8_MIN, INT8_MAX}, {0, UINT8_MAX}})
    if (llvm::all_of(sides, [&](Value side) {
          return analysis.getRange(side).isWithin(limits.min, limits.max);
        }))
      return limits.min == 0;
  return std::nullopt;
}

} // namespace

bool raiseExactProducts(FoldingBuilder &builder, const SumOfProducts &sum,
                        const RaiseOptions &options) {
  Type wide = sum.factors.reduce.getType(0);
  if (!llvm::all_equal(sum.factors.reduce.getResultTypes()))
    return false;
  Raising raising(builder, sum);
  SmallVector<Value> sides = raising.getSides(/*left=*/true);
  sides.append(raising.getSides(/*left=*/false));
  SmallVector<Type> choices;
  if (wide.isF32() && options.allowsFp8 && options.block % 32 == 0)
    choices = {builder.getType<Float8E4M3FNType>(), builder.getType<Float8E5M2Type>()};
  if (wide.isF32())
    choices.append({builder.getF16Type(), builder.getBF16Type()});
  if (wide.isF64() || (wide.isF32() && llvm::any_of(sides, isTf32)))
    choices.push_back(wide);
  Signedness signedness;
  if (wide.isInteger(32)) {
    std::optional<bool> left = areUnsigned(builder.analysis, raising.getSides(/*left=*/true));
    std::optional<bool> right = areUnsigned(builder.analysis, raising.getSides(/*left=*/false));
    if (!left || !right)
      return false;
    signedness = {*left, *right};
    choices = {builder.getI8Type()};
  }

  for (Type type : choices) {
    DenseMap<Value, Value> narrowed;
    if (!llvm::all_of(sides,
                      [&](Value side) { return narrowed[side] = narrow(builder, side, type); }))
      continue;
    constexpr int64_t fp8Flush = 128;
    int64_t flush = options.block;
    if (isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8)
      flush = flush ? std::min(flush, fp8Flush) : fp8Flush;
    if (options.block && !options.isBlockWritten)
      raising.regrouping.noteSum(sum.varying);
    raising.finishResults();
    raising.replaceTerms(flush, signedness, [&](SignedProduct product) {
      return SmallVector{std::pair(narrowed[product.lhs], narrowed[product.rhs])};
    });
    return true;
  }
  return false;
}

//===------------------------------------------------------------------------------------------===//
// f32 as three bf16 pieces
//===------------------------------------------------------------------------------------------===//

namespace {

/// Lifts the smallest `f32` to the smallest `bf16`, so that the pieces of any number that stays
/// finite add up to it exactly.
constexpr double pieceScale = 65536;

SmallVector<Value> splitIntoPieces(FoldingBuilder &builder, Value value) {
  Type wide = value.getType(), piece = builder.getBF16Type();
  size_t count = narrow(builder, value, piece)                       ? 1
                 : Magnitude::of(builder.analysis, value).bits <= 16 ? 2
                                                                     : 3;
  Value rest = builder.make<arith::MulFOp>(value, builder.number(wide, pieceScale));
  SmallVector<Value> pieces;
  // A mask takes each leading part several times as fast as a conversion and its reverse would.
  while (pieces.size() + 1 < count) {
    Value bits = builder.make<arith::BitcastOp>(builder.getI32Type(), rest);
    Value lead = builder.make<arith::BitcastOp>(
        wide,
        builder.make<arith::AndIOp>(bits, builder.constant(builder.getI32IntegerAttr(-65536))));
    pieces.push_back(builder.make<arith::TruncFOp>(piece, lead));
    rest = builder.make<arith::SubFOp>(rest, lead);
  }
  pieces.push_back(builder.make<arith::TruncFOp>(piece, rest));
  return pieces;
}

} // namespace

void splitF32Products(FoldingBuilder &builder, const SumOfProducts &sum) {
  if (!llvm::all_of(sum.factors.reduce.getResultTypes(), [](Type type) { return type.isF32(); }))
    return;
  Raising raising(builder, sum);
  // Splitting turns an infinity into NaN, and the scale can overflow.
  raising.regrouping.needsRepair = true;
  raising.finishResults(1 / pieceScale / pieceScale);
  // Each instruction truncates the sum, and about 16 of them in a row make an error of 1e-6.
  int64_t flush = std::max<int64_t>(64 / int64_t(sum.sums.front().size()), 16);
  raising.replaceTerms(flush, {}, [&](SignedProduct product) {
    SmallVector<Value> lhs = splitIntoPieces(builder, product.lhs);
    SmallVector<Value> rhs = splitIntoPieces(builder, product.rhs);
    SmallVector<std::pair<Value, Value>> pairs;
    for (auto [i, j] : {std::pair(2U, 0U), {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}})
      if (i < lhs.size() && j < rhs.size())
        pairs.emplace_back(lhs[i], rhs[j]);
    return pairs;
  });
}

} // namespace mlir::isaac
