#include "Transforms/Program/Products.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Conditions.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

/// Whether every value of the float type `from` is one of `to`.
bool fitsIn(Type from, Type to) {
  return from == to || (from.getIntOrFloatBitWidth() == 8 && to.getIntOrFloatBitWidth() == 16) ||
         to.isF64();
}

/// `value` in the operand type `type`, or null if that might change it. `f32` stands for tf32.
/// It looks at no more than `budget` operands, since a long program's share theirs.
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
  if (type.isInteger()) {
    if (!builder.analysis.getRange(value).isWithin(INT8_MIN, INT8_MAX))
      return nullptr;
    return builder.make<arith::TruncIOp>(type, value);
  }
  if (APFloat known(0.0F); !type.isF32() && matchPattern(value, m_ConstantFloat(&known))) {
    bool isRounded = false;
    known.convert(cast<FloatType>(type).getFloatSemantics(), APFloat::rmTowardZero, &isRounded);
    return isRounded ? nullptr : builder.constant(builder.getFloatAttr(type, known));
  }
  if (isa_and_nonnull<arith::ExtFOp>(op)) {
    Value source = op->getOperand(0);
    if (type.isF32())
      return source.getType().getIntOrFloatBitWidth() <= 16 ? value : nullptr;
    if (source.getType() == type)
      return source;
    return fitsIn(source.getType(), type) ? builder.make<arith::TruncFOp>(type, value) : nullptr;
  }
  // These give an operand, but for its sign. A cast to e5m2 would saturate an infinity.
  if (isa_and_nonnull<arith::NegFOp, math::AbsFOp, arith::MaximumFOp, arith::MinimumFOp>(op) &&
      !isa<Float8E5M2Type>(type)) {
    if (!llvm::all_of(op->getOperands(), [&](Value operand) {
          return narrow(builder, operand, type, budget / op->getNumOperands());
        }))
      return nullptr;
    return value.getType() == type ? value : builder.make<arith::TruncFOp>(type, value);
  }
  if (isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(op) && type.getIntOrFloatBitWidth() == 16 &&
      builder.analysis.getRange(op->getOperand(0))
          .isWithin(isa<arith::UIToFPOp>(op) ? 0 : -256, 256))
    return builder.make<arith::TruncFOp>(type, value);
  return nullptr;
}

/// The products of `sum`, with each condition of its filter in the factors that can hold it.
Contraction maskFactors(FoldingBuilder &builder, const Unraised &sum) {
  Contraction masked = sum.contraction;
  builder.setInsertionPoint(&masked.reduce.getBlock().back());
  for (auto [products, type] : llvm::zip(masked.sums, masked.reduce.getResultTypes()))
    for (SignedProduct &product : products)
      for (auto [factor, left] : {std::pair(&product.lhs, true), {&product.rhs, false}}) {
        if (*factor == sum.filter)
          *factor = builder.constant(builder.getOneAttr(type));
        Value mask = builder.conjoinAll(sum.getConditions(left));
        *factor = builder.select(mask, *factor, builder.zero(type));
      }
  return masked;
}

/// Moves the scalings of `sum` to its results, which are first multiplied by `scale`. That can
/// overflow, and so can a masked factor meet an infinity.
void finishResults(FoldingBuilder &builder, const Unraised &sum, double scale) {
  ReduceOp reduce = sum.contraction.reduce;
  bool isExact =
      scale == 1 && sum.scalings.empty() && sum.getConditions(true) == sum.getConditions(false);
  if (isExact || reduce.getType(0).isInteger())
    return;
  repairResults(builder, reduce, [&](Value result) {
    if (scale != 1)
      result = builder.make<arith::MulFOp>(result, builder.number(result.getType(), scale));
    for (OpOperand *scaled : llvm::reverse(sum.scalings)) {
      Cloner cloner(builder);
      cloner.keepsInBounds = true;
      cloner.mapping.map(scaled->get(), result);
      result = cloner.clone(scaled->getOwner()->getResult(0));
    }
    return result;
  });
}

/// Replaces the terms by sums of what `expand` gives for each product.
void replaceProducts(FoldingBuilder &builder, const Contraction &contraction, Value filter,
                     int64_t flush,
                     function_ref<SmallVector<std::pair<Value, Value>>(SignedProduct)> expand) {
  ReduceOp reduce = contraction.reduce;
  builder.setInsertionPoint(&reduce.getBlock().back());
  for (auto [number, sum] : llvm::enumerate(contraction.sums)) {
    Type type = reduce.getType(number);
    Value total;
    // Each expansion ends in its largest product. Those go last, so that few truncations are large.
    SmallVector<SignedProduct> ordered;
    for (bool isLargest : {false, true})
      for (const SignedProduct &product : sum) {
        SmallVector<std::pair<Value, Value>> pairs = expand(product);
        for (auto [lhs, rhs] :
             isLargest ? ArrayRef(pairs).take_back() : ArrayRef(pairs).drop_back())
          ordered.push_back({lhs, rhs, product.negated});
      }
    for (const SignedProduct &product : ordered) {
      Value term = ProductOp::create(builder, type, product.lhs, product.rhs, filter, flush);
      if (product.negated)
        term = arith::NegFOp::create(builder, term);
      if (total && type.isInteger())
        term = arith::AddIOp::create(builder, total, term);
      else if (total)
        term = arith::AddFOp::create(builder, total, term);
      total = term;
    }
    reduce.getBlock().back().setOperand(number, total);
  }
}

SmallVector<Value> getAllFactors(const Contraction &contraction) {
  SmallVector<Value> factors = contraction.getFactors(/*left=*/true);
  factors.append(contraction.getFactors(/*left=*/false));
  return factors;
}

} // namespace

void raiseExactProducts(FoldingBuilder &builder, const Unraised &sum, bool allowFp8) {
  Contraction contraction = maskFactors(builder, sum);
  ReduceOp reduce = contraction.reduce;
  Type wide = reduce.getType(0);
  if (!llvm::all_equal(reduce.getResultTypes()))
    return;
  SmallVector<Type> choices;
  if (wide.isF32() && allowFp8)
    choices = {builder.getType<Float8E4M3FNType>(), builder.getType<Float8E5M2Type>()};
  if (wide.isF32())
    choices.append({builder.getF16Type(), builder.getBF16Type()});
  if (wide.isF64() || (wide.isF32() && llvm::any_of(getAllFactors(contraction), isTf32)))
    choices.push_back(wide);
  if (wide.isInteger(32))
    choices = {builder.getI8Type()};

  for (Type type : choices) {
    DenseMap<Value, Value> narrowed;
    if (!llvm::all_of(getAllFactors(contraction), [&](Value factor) {
          return narrowed[factor] = narrow(builder, factor, type);
        }))
      continue;
    int64_t flush = isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8 ? 128 : 0;
    finishResults(builder, sum, /*scale=*/1);
    return replaceProducts(builder, contraction, sum.filter, flush, [&](SignedProduct product) {
      return SmallVector{std::pair(narrowed[product.lhs], narrowed[product.rhs])};
    });
  }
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
  size_t count = narrow(builder, value, piece)                  ? 1
                 : narrow(builder, value, builder.getF16Type()) ? 2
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

void splitF32Products(FoldingBuilder &builder, const Unraised &sum) {
  Contraction contraction = maskFactors(builder, sum);
  ReduceOp reduce = contraction.reduce;
  if (!llvm::all_of(reduce.getResultTypes(), [](Type type) { return type.isF32(); }))
    return;
  // Splitting turns an infinity into NaN, and the scale can overflow.
  finishResults(builder, sum, 1 / pieceScale / pieceScale);
  // Each instruction truncates the sum, and about 16 of them in a row make an error of 1e-6.
  int64_t flush = std::max<int64_t>(64 / int64_t(contraction.sums.front().size()), 16);
  replaceProducts(builder, contraction, sum.filter, flush, [&](SignedProduct product) {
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
