// Folds the terms that one thread holds.

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Thread/Unroller.h"
#include "dialect/Combiner.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

Term combine(FoldingBuilder &builder, Combiner combiner, const Term &lhs, const Term &rhs) {
  return Term(buildCombination(builder, builder.getLoc(), combiner, lhs, rhs));
}

/// Pairwise, for a short chain of dependences and of rounding errors.
Term combineAll(FoldingBuilder &builder, Combiner combiner, ArrayRef<Term> terms) {
  if (terms.size() == 1)
    return terms.front();
  Term left = combineAll(builder, combiner, terms.take_front(terms.size() / 2));
  return combine(builder, combiner, left,
                 combineAll(builder, combiner, terms.drop_front(terms.size() / 2)));
}

Value getBest(FoldingBuilder &builder, Combiner order, ArrayRef<Term> terms) {
  return combineAll(builder, order,
                    llvm::map_to_vector(terms, [](const Term &term) { return Term{term[0]}; }))[0];
}

/// Just above the `f32` minimum `least`, or -inf if that is NaN. A term attains the minimum unless
/// it is at least this, which takes one comparison where equality and a test for NaN take two.
Value buildBoundAbove(FoldingBuilder &builder, Value least) {
  Type type = least.getType();
  auto integer = [&](int32_t value) { return builder.constant(builder.getI32IntegerAttr(value)); };
  // Adding zero makes -0 positive.
  Value bits = builder.make<arith::BitcastOp>(
      builder.getI32Type(), builder.make<arith::AddFOp>(least, builder.number(type, 0)));
  Value step =
      builder.make<arith::OrIOp>(builder.make<arith::ShRSIOp>(bits, integer(31)), integer(1));
  return builder.select(
      builder.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, least, least),
      builder.number(type, -INFINITY),
      builder.make<arith::BitcastOp>(type, builder.make<arith::AddIOp>(bits, step)));
}

/// Where the indices are known to rise, the best value comes first, and then the first that has it.
std::optional<Term> combineRising(FoldingBuilder &builder, Combiner combiner,
                                  ArrayRef<Term> terms) {
  SmallVector<int32_t> steps;
  for (const Term &term : terms) {
    LinearForm step = builder.form(term[1]).add(builder.form(terms[0][1]), -1);
    if (!step.isConstant() || !llvm::isInt<32>(step.constant) ||
        (!steps.empty() && step.constant <= steps.back()))
      return std::nullopt;
    steps.push_back(int32_t(step.constant));
  }
  bool isMax = combiner == Combiner::ArgMax;
  Value best = getBest(builder, isMax ? Combiner::Max : Combiner::Min, terms), first;
  auto asMinimum = [&](Value x) -> Value { return isMax ? builder.make<arith::NegFOp>(x) : x; };
  Value bound = best.getType().isF32() && terms.size() > 4
                    ? buildBoundAbove(builder, asMinimum(best))
                    : nullptr;
  auto attains = [&](Value x) -> Value {
    return bound ? builder.make<arith::CmpFOp>(arith::CmpFPredicate::ULT, asMinimum(x), bound)
                 : buildAttains(builder, builder.getLoc(), x, best);
  };
  for (auto [term, step] : llvm::reverse(llvm::zip(terms, steps))) {
    Value here = builder.constant(builder.getI32IntegerAttr(step));
    first = first ? builder.select(attains(term[0]), here, first) : here;
  }
  return Term{best,
              builder.add(terms[0][1], builder.make<arith::ExtSIOp>(builder.getI64Type(), first))};
}

Term combineInThread(FoldingBuilder &builder, Combiner combiner, SmallVector<Term> terms,
                     const Term &partial) {
  bool isFirst =
      combiner != Combiner::Sum &&
      llvm::all_of_zip(partial, getIdentities(combiner, ValueRange(partial).getTypes()),
                       [](Value value, Attribute identity) {
                         Attribute constant;
                         return matchPattern(value, m_Constant(&constant)) && constant == identity;
                       });
  if (combiner == Combiner::ArgMax || combiner == Combiner::ArgMin)
    if (std::optional<Term> best = combineRising(builder, combiner, terms))
      terms = {*best};
  if (combiner == Combiner::Moments) {
    if (!isFirst)
      terms.push_back(partial);
    return combineTerms(builder, combiner, terms);
  }
  Term total = combineAll(builder, combiner, terms);
  return isFirst ? total : combine(builder, combiner, partial, total);
}

/// How many of `steps` differ from the first only along the fastest axis.
size_t countFirstRow(ArrayRef<Position> steps) {
  if (steps.size() == 1)
    return 1;
  size_t axis = llvm::mismatch(steps[0], steps[1]).first - steps[0].begin();
  return 1 + llvm::count_if(steps.drop_front(), [&](Position step) {
           step[axis] = 0;
           return step == steps[0];
         });
}

/// Adds each product by one FMA. Few sums get several chains each, to keep the adders busy.
void accumulateProducts(Unroller &unroller, ArrayRef<SignedProduct> products,
                        ArrayRef<Position> steps, Value partial, Value result) {
  FoldingBuilder &builder = unroller.builder;
  const SmallVector<Position> &registers = unroller.getRegisters(result);
  size_t chains = registers.size() <= 4 ? llvm::divideCeil(steps.size(), 16) : 1;
  SmallVector<SmallVector<Term>> sums(registers.size());
  for (auto [reg, sum] : llvm::zip(registers, sums))
    sum.assign(chains, {registers.size() <= 4 ? Value() : unroller.get(partial, reg)});
  for (auto [number, step] : llvm::enumerate(steps))
    for (const SignedProduct &product : products)
      for (auto [reg, sum] : llvm::zip(registers, sums)) {
        Value lhs = unroller.get(product.lhs, reg + step),
              rhs = unroller.get(product.rhs, reg + step);
        lhs = product.negated ? builder.make<arith::NegFOp>(lhs) : lhs;
        Value &total = sum[number % chains][0];
        total = total ? math::FmaOp::create(builder, lhs, rhs, total).getResult()
                      : builder.make<arith::MulFOp>(lhs, rhs);
      }
  for (auto [reg, sum] : llvm::zip(registers, sums))
    unroller.set(result, reg,
                 registers.size() <= 4
                     ? combineInThread(builder, Combiner::Sum, sum, {unroller.get(partial, reg)})[0]
                     : sum[0][0]);
}

} // namespace

void unrollAccumulate(Unroller &unroller, AccumulateOp op) {
  size_t first = 0;
  for (Combiner combiner : unpackCombiners(op.getKindsAttr())) {
    size_t width = getCombinerWidth(combiner);
    ValueRange terms = op.getTerms().slice(first, width),
               partials = op.getPartials().slice(first, width);
    ValueRange results = op.getResults().slice(first, width);
    first += width;
    Position along(getShape(terms[0]));
    for (auto [size, kept] : llvm::zip(along, getShape(results[0])))
      size /= kept;
    SmallVector<Position> steps = getLayout(terms[0]).getRegisters(along);

    SmallVector<SignedProduct> products = getProducts(terms[0]);
    if (combiner == Combiner::Sum && !products.empty() &&
        isa<FloatType>(getElementTypeOrSelf(terms[0]))) {
      accumulateProducts(unroller, products, steps, partials[0], results[0]);
      continue;
    }
    auto getTerm = [&](ValueRange tiles, const Position &reg) {
      return llvm::map_to_vector<2>(tiles, [&](Value tile) { return unroller.get(tile, reg); });
    };
    const SmallVector<Position> &registers = unroller.getRegisters(results[0]);
    auto totals =
        llvm::map_to_vector(registers, [&](const Position &reg) { return getTerm(partials, reg); });
    // Many results advance together, a few steps at a time, so that they share what those load.
    size_t batch = registers.size() > 16 ? 1 : steps.size();
    // A window's rows are combined on their own, since the results above and below it have them
    // too.
    if (size_t row = countFirstRow(steps); width == 1 && registers.size() > 1 && row < steps.size())
      batch = row;
    for (ArrayRef<Position> rest = steps; !rest.empty(); rest = rest.drop_front(batch))
      for (auto [reg, total] : llvm::zip(registers, totals))
        total = combineInThread(
            unroller.builder, combiner,
            llvm::map_to_vector(rest.take_front(batch),
                                [&](const Position &step) { return getTerm(terms, reg + step); }),
            total);
    for (auto [reg, total] : llvm::zip(registers, totals))
      for (auto [result, value] : llvm::zip(results, total))
        unroller.set(result, reg, value);
  }
}

Term combineTerms(FoldingBuilder &builder, Combiner combiner, ArrayRef<Term> terms) {
  if (combiner == Combiner::Moments)
    return Term(combineMoments(builder, builder.getLoc(), llvm::to_vector_of<ValueRange>(terms)));
  return combineAll(builder, combiner, terms);
}

} // namespace mlir::isaac
