// Frees a sum from waiting for a maximum.
//
// With `top = max(x[j] for j)`, a term `g[j] * exp(x[j] - y)` is `g[j] * weight(x[j])`, times
// `exp(top - y)`. That and any other factor that waits for `top` but is the same for all terms
// leave the sum. What stays needs no other reduction, so a softmax's maximum, its sum and the
// products that it weighs are siblings, which `joinWeighedFolds` gives one loop.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Folds.h"
#include "Transforms/Program/OnePass.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

namespace mlir::isaac {
namespace {

bool isNever(Value value) { return matchPattern(value, m_NegInfFloat()); }

/// The operand that `op` multiplies or divides by a positive constant, or null.
OpOperand *findScaled(Operation *op) {
  if (!isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op))
    return nullptr;
  for (unsigned number : llvm::seq(isa<arith::MulFOp>(op) ? 2U : 1U))
    if (APFloat scale(0.0); matchPattern(op->getOperand(1 - number), m_ConstantFloat(&scale)) &&
                            scale.isNormal() && !scale.isNegative())
      return &op->getOpOperand(number);
  return nullptr;
}

double getScale(OpOperand *scaled) {
  APFloat scale(0.0);
  matchPattern(scaled->getOwner()->getOperand(1 - scaled->getOperandNumber()),
               m_ConstantFloat(&scale));
  return isa<arith::DivFOp>(scaled->getOwner()) ? 1 / scale.convertToDouble()
                                                : scale.convertToDouble();
}

/// Does to `value` what its owner does to `operand`.
Value redo(FoldingBuilder &builder, Cloner &cloner, OpOperand *operand, Value value) {
  return builder.remake(operand->getOwner(),
                        llvm::map_to_vector(operand->getOwner()->getOpOperands(), [&](auto &each) {
                          return &each == operand ? value : cloner.clone(each.get());
                        }));
}

Value negate(FoldingBuilder &builder, Value condition) {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (test && test.getLhs().getType().isInteger(64))
    return builder.compare(arith::invertPredicate(test.getPredicate()), test.getLhs(),
                           test.getRhs());
  return builder.make<arith::XOrIOp>(condition, builder.constant(builder.getBoolAttr(true)));
}

/// A value as a `core`, scaled by positive constants, and -inf unless some conditions hold. Neither
/// changes which core is the largest.
struct Exponent {
  Exponent(FoldingBuilder &builder, Value value) : core(value) {
    while (peelScale() || peelChoice(builder, core, core) || peelAddend(builder))
      continue;
  }

  Value buildMasked(FoldingBuilder &builder) const {
    return builder.select(builder.conjoinAll(conditions.getArrayRef()), core,
                          builder.number(core.getType(), -INFINITY));
  }

  /// What the scales make of `value`.
  Value scale(FoldingBuilder &builder, Value value) const {
    Cloner cloner(builder);
    for (OpOperand *scaled : llvm::reverse(scalings))
      value = redo(builder, cloner, scaled, value);
    return value;
  }

  Value core;
  SetVector<Value> conditions;
  /// From the outermost in.
  SmallVector<OpOperand *> scalings;

private:
  bool peelScale() {
    OpOperand *scaled = findScaled(core.getDefiningOp());
    if (scaled)
      core = scalings.emplace_back(scaled)->get();
    return scaled;
  }

  bool peelChoice(FoldingBuilder &builder, Value value, Value &kept) {
    auto choice = value.getDefiningOp<arith::SelectOp>();
    if (!choice || isNever(choice.getTrueValue()) == isNever(choice.getFalseValue()))
      return false;
    bool isKeptIfTrue = isNever(choice.getFalseValue());
    conditions.insert_range(getConjuncts(isKeptIfTrue ? choice.getCondition()
                                                      : negate(builder, choice.getCondition())));
    kept = isKeptIfTrue ? choice.getTrueValue() : choice.getFalseValue();
    return true;
  }

  /// A mask of 0 and -inf may be added instead.
  bool peelAddend(FoldingBuilder &builder) {
    auto sum = core.getDefiningOp<arith::AddFOp>();
    for (unsigned number : llvm::seq(sum ? 2U : 0U)) {
      auto choice = stripConversions(sum->getOperand(number)).getDefiningOp<arith::SelectOp>();
      if (Value zero; choice && (isZero(choice.getTrueValue()) || isZero(choice.getFalseValue())) &&
                      peelChoice(builder, choice, zero)) {
        core = sum->getOperand(1 - number);
        return true;
      }
    }
    return false;
  }
};

/// The reduction of a map that is just one such.
ReduceOp getOnly(MapOp map, Combiner combiner) {
  ReduceOp reduce = getReduction(map);
  return reduce && reduce.getCombiners() == SmallVector{combiner} &&
                 isa<FloatType>(reduce.getType(0)) && map.getNumResults() == 1
             ? reduce
             : nullptr;
}

/// Whether `op` reads the results of `source`, perhaps by way of other maps.
bool waitsFor(Operation *op, MapOp source) {
  SetVector<Operation *> slice;
  slice.insert(op);
  for (size_t next = 0; next < slice.size(); ++next)
    for (Value input : getInputs(slice[next]))
      if (auto map = input.getDefiningOp<MapOp>(); map && !map->isBeforeInBlock(source))
        slice.insert(map);
  return slice.contains(source);
}

/// Rewrites one sum that waits for the maximum which `top` reads.
class Weigher {
public:
  Weigher(FoldingBuilder &builder, ReduceOp sum, ReadOp top)
      : builder(builder), sum(sum), map(sum->getParentOfType<MapOp>()), top(top),
        maxima(top.getArray().getDefiningOp<MapOp>()), onTerm(sum.getIndices()) {
    for (ReadOp read : sum.getOps<ReadOp>())
      if (waitsFor(read, maxima))
        onTop.addSource(read, 0);
  }

  LogicalResult run();

private:
  LogicalResult findPath();
  bool isAtLeastTop(Value value);
  bool isAtLeastOne(Value value);
  Value buildTerm(ValueRange indices);
  Value buildHasTerms();

  FoldingBuilder &builder;
  ReduceOp sum;
  MapOp map;
  ReadOp top;
  MapOp maxima;
  Dependences onTerm, onTop;

  /// The operands that lead from the term to the exponential, less those whose ops leave the sum.
  SmallVector<OpOperand *> path, hoisted;
  /// Without which the term is zero.
  SmallVector<Value> conditions;
  /// The exponential is `2 ** (rate * difference)`.
  arith::SubFOp difference;
  double rate = 1;
  /// Whether a cast on the path loses small values, which a factor above 1 would have kept.
  bool losesRange = false;
  /// The maximum of what the difference subtracts from, given that of `maxima`.
  std::optional<Exponent> unscaled;
};

/// A sum of weights includes that of the maximum.
bool Weigher::isAtLeastOne(Value value) {
  if (auto total = value.getDefiningOp<arith::AddFOp>())
    return llvm::any_of(total.getOperands(), [&](Value each) { return isAtLeastOne(each); }) &&
           llvm::all_of(total.getOperands(), [&](Value each) {
             return isAtLeastOne(each) || each.getDefiningOp<math::ExpOp>();
           });
  auto read = value.getDefiningOp<ReadOp>();
  auto totals = read ? read.getArray().getDefiningOp<MapOp>() : nullptr;
  ReduceOp reduce = totals ? getOnly(totals, Combiner::Sum) : nullptr;
  return reduce && reduce.getTerms().front().getDefiningOp<WeightOp>();
}

bool Weigher::isAtLeastTop(Value value) {
  Operation *op = value.getDefiningOp();
  auto isAbove = [&](Value each) { return isAtLeastTop(each); };
  if (isa_and_nonnull<arith::SelectOp>(op))
    return llvm::all_of(op->getOperands().drop_front(), isAbove);
  if (isa_and_nonnull<arith::MaximumFOp>(op))
    return llvm::any_of(op->getOperands(), isAbove);
  if (isa_and_nonnull<arith::AddFOp>(op))
    return llvm::any_of(op->getOperands(), isAbove) &&
           llvm::any_of(op->getOperands(), [&](Value x) {
             return x.getDefiningOp<math::LogOp>() &&
                    isAtLeastOne(x.getDefiningOp()->getOperand(0));
           });
  return op == top;
}

LogicalResult Weigher::findPath() {
  auto waits = [&](Value value) { return onTop.get(value) != 0; };
  Operation *op = sum.getTerms().front().getDefiningOp();
  while (op && !isa<math::ExpOp, math::Exp2Op>(op)) {
    auto *next = llvm::find_if(op->getOpOperands(), [&](OpOperand &operand) {
      return waits(operand.get()) && onTerm.get(operand.get());
    });
    if (next == op->getOpOperands().end())
      return failure();
    auto choice = dyn_cast<arith::SelectOp>(op);
    bool scales = isa<arith::MulFOp>(op) || (isa<arith::DivFOp>(op) && !next->getOperandNumber());
    Value other = scales ? op->getOperand(1 - next->getOperandNumber()) : nullptr;
    if (choice && next == &choice.getTrueValueMutable() && isZero(choice.getFalseValue()))
      conditions.append(getConjuncts(choice.getCondition()));
    else if (isa<arith::TruncFOp>(op))
      losesRange |= !op->getResult(0).getType().isBF16() && !op->getResult(0).getType().isF32();
    else if (!scales && !isa<arith::ExtFOp, arith::NegFOp>(op))
      return failure();

    bool leaves = scales && waits(other);
    if (leaves && (onTerm.get(other) || other.getType() != sum.getType(0)))
      return failure();
    if (leaves && losesRange) {
      auto inverse = other.getDefiningOp<arith::DivFOp>();
      bool isInverse = inverse && matchPattern(inverse.getLhs(), m_OneFloat());
      if (isa<arith::DivFOp>(op) ? !isAtLeastOne(other)
                                 : !isInverse || !isAtLeastOne(inverse.getRhs()))
        return failure();
    }
    (leaves ? hoisted : path).push_back(next);
    op = next->get().getDefiningOp();
  }
  if (!op || op->getResult(0).getType() != sum.getType(0))
    return failure();

  rate = isa<math::ExpOp>(op) ? std::numbers::log2e : 1;
  op = op->getOperand(0).getDefiningOp();
  for (; OpOperand *scaled = findScaled(op); op = scaled->get().getDefiningOp())
    rate *= getScale(scaled);
  difference = dyn_cast_or_null<arith::SubFOp>(op);
  return success(difference && !waits(difference.getLhs()) && onTerm.get(difference.getLhs()) &&
                 !onTerm.get(difference.getRhs()) &&
                 Dependences(top.getResult()).get(difference.getRhs()));
}

/// Null unless the maximum is of the exponents of all the terms that count.
Value Weigher::buildTerm(ValueRange indices) {
  ReduceOp max = getReduction(maxima);
  Cloner ofSum(builder, sum.getIndices(), indices), ofMax(builder, max.getIndices(), indices);
  ofMax.mapping.map(maxima.getIndices(), ofSum.clone(top.getSubscripts()));
  // The builder gives equal formulas the same value.
  Exponent own(builder, ofSum.clone(difference.getLhs())),
      theirs(builder, ofMax.clone(max.getTerms().front()));
  SmallVector<Value> kept = ofSum.clone(conditions);
  auto isKept = [&](Value each) {
    return own.conditions.contains(each) || llvm::is_contained(kept, each);
  };
  if (own.core != theirs.core || !llvm::all_of(theirs.conditions, isKept) ||
      !llvm::all_of(own.conditions, [&](Value each) { return theirs.conditions.contains(each); }))
    return nullptr;

  auto scales = llvm::map_to_vector(own.scalings, getScale);
  if (scales != llvm::map_to_vector(theirs.scalings, getScale)) {
    if (!theirs.scalings.empty())
      return nullptr;
    unscaled = own;
  }
  double whole = rate;
  for (double scale : scales)
    whole *= scale;
  if (!std::isnormal(float(whole)))
    return nullptr;

  Value term = builder.make<WeightOp>(theirs.buildMasked(builder), APFloat(whole));
  for (OpOperand *operand : llvm::reverse(path))
    term = redo(builder, ofSum, operand, term);
  return term;
}

/// Whether any term meets the conditions. Null if one always does.
Value Weigher::buildHasTerms() {
  auto buildAny = [&](Cloner &cloner) {
    return buildReduce(
        builder, Combiner::Any, sum.getExtents(), builder.getI1Type(), [&](ValueRange indices) {
          cloner.mapping.map(sum.getIndices(), indices);
          Value all = builder.conjoinAll(cloner.clone(conditions));
          return SmallVector{all ? all : builder.constant(builder.getBoolAttr(true))};
        });
  };
  Value hasTerms;
  for (Value extent : sum.getExtents())
    hasTerms = builder.conjoin(hasTerms, builder.less(builder.index(0), extent));
  if (conditions.empty())
    return hasTerms;

  Cloner inPlace(builder), outside(builder);
  if (ReduceOp any = buildAny(inPlace);
      getFilterBounds(builder.analysis, any).size() == getConjuncts(any.getTerms()[0]).size()) {
    auto [first, end] = cloneKeptRange(builder, outside, any);
    return builder.conjoin(builder.less(first, end), {});
  }
  auto used =
      llvm::map_to_vector(getMembers(Dependences(map.getIndices()).get(conditions)),
                          [&](int64_t number) -> Value { return map.getIndices()[number]; });
  MapOp flags = buildMap(builder, llvm::map_to_vector(used, getIndexExtent), [&](auto indices) {
    Cloner cloner(builder, used, indices);
    return SmallVector<Value>(buildAny(cloner).getResults());
  });
  return builder.read(flags.getResult(0), used);
}

LogicalResult Weigher::run() {
  if (failed(findPath()))
    return failure();
  builder.setInsertionPoint(sum);
  builder.setLoc(sum.getLoc());
  Value zero = builder.zero(sum.getType(0)), term;
  ReduceOp weighed =
      buildReduce(builder, Combiner::Sum, sum.getExtents(), zero.getType(), [&](auto indices) {
        term = buildTerm(indices);
        return SmallVector{term ? term : zero};
      });
  if (!term)
    return failure();

  Cloner cloner(builder);
  Value best = cloner.clone(top.getResult()), level = cloner.clone(difference.getRhs());
  best = unscaled ? unscaled->scale(builder, best) : best;
  if (best != level && losesRange && (unscaled || !isAtLeastTop(difference.getRhs())))
    return failure();

  // Where the maximum is infinite the source's sum is NaN, as `top - top` is, unless it is empty.
  Value result =
      builder.make<arith::AddFOp>(weighed.getResult(0), builder.make<arith::SubFOp>(best, best));
  if (best != level)
    result = builder.make<arith::MulFOp>(
        result,
        builder.make<math::Exp2Op>(builder.make<arith::MulFOp>(
            builder.make<arith::SubFOp>(best, level), builder.number(zero.getType(), rate))));
  for (OpOperand *operand : llvm::reverse(hoisted))
    result = redo(builder, cloner, operand, result);
  sum.getResult(0).replaceAllUsesWith(builder.select(buildHasTerms(), result, zero));
  return success();
}

/// Whether `read` takes a different element for each value of some of its map's indices.
bool isAtOwnIndices(ReadOp read, MapOp map) {
  DenseSet<Value> seen;
  return !read.getMask() &&
         llvm::all_of_zip(read.getSubscripts(), getArrayExtents(read.getArray()),
                          [&](Value subscript, Value extent) {
                            return llvm::is_contained(map.getIndices(), subscript) &&
                                   getIndexExtent(subscript) == extent &&
                                   seen.insert(subscript).second;
                          });
}

/// Gives the loop of a map its own copy of a read that is made before it.
void sinkIntoLoop(Operation *read) {
  auto map = dyn_cast<MapOp>(read->getParentOp());
  ReduceOp reduce = map && isa<ReadOp>(read) ? getReduction(map) : nullptr;
  auto isInside = [&](OpOperand &use) { return reduce->isProperAncestor(use.getOwner()); };
  if (!reduce || llvm::none_of(read->getUses(), isInside))
    return;
  read->replaceUsesWithIf(OpBuilder::atBlockBegin(&reduce.getBlock()).clone(*read)->getResults(),
                          isInside);
  if (read->use_empty())
    read->erase();
}

/// Gives the maximum the term that its weights have.
void unscale(FoldingBuilder &builder, ReduceOp max) {
  builder.setInsertionPoint(max);
  std::optional<Exponent> exponent;
  ReduceOp plain = buildReduce(
      builder, Combiner::Max, max.getExtents(), max.getResultTypes(), [&](ValueRange indices) {
        Value term = Cloner(builder, max.getIndices(), indices).clone(max.getTerms().front());
        return SmallVector{exponent.emplace(builder, term).buildMasked(builder)};
      });
  max.getResult(0).replaceAllUsesWith(exponent->scale(builder, plain.getResult(0)));
}

} // namespace

void weighExponentials(MapOp maxima) {
  ReduceOp max = getOnly(maxima, Combiner::Max);
  if (!max || getElements(maxima).front() != max.getResult(0))
    return;
  for (Operation *user : llvm::to_vector(maxima->getUsers()))
    sinkIntoLoop(user);
  llvm::MapVector<MapOp, ReadOp> readers;
  for (Operation *user : maxima->getUsers())
    if (auto sum = dyn_cast<ReduceOp>(user->getParentOp()))
      if (auto map = dyn_cast<MapOp>(sum->getParentOp());
          map && sum == getOnly(map, Combiner::Sum) && !getWeight(sum) &&
          llvm::equal(sum.getExtents(), max.getExtents()) &&
          isAtOwnIndices(cast<ReadOp>(user), map))
        readers[map] = cast<ReadOp>(user);

  // A total comes before the sums that it divides, which need to know what it is.
  auto ordered = readers.takeVector();
  llvm::sort(ordered, [](auto &a, auto &b) { return a.first->isBeforeInBlock(b.first); });
  bool isWeighed = false;
  for (auto [map, top] : ordered) {
    FoldingBuilder builder(map);
    isWeighed |= succeeded(Weigher(builder, getReduction(map), top).run());
    eraseDeadOps(map);
  }
  if (isWeighed) {
    FoldingBuilder builder(maxima);
    unscale(builder, max);
    eraseDeadOps(maxima);
  }
}

} // namespace mlir::isaac
