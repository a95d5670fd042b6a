// Each condition in a reduction is tried both ways. If one outcome makes every term the identity,
// the other is a filter, and the terms are what remains under it.

#include "Transforms/Program/Filters.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Program/PlainConditions.h"
#include "dialect/Combiner.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {
namespace {

/// Keeps the time linear in the length of a term.
constexpr size_t maxConditions = 16;

/// The constant that a value has under an assumption, if it has one.
struct Outcome {
  bool isZero() const {
    return constant &&
           (matchPattern(constant, m_Zero()) || matchPattern(constant, m_AnyZeroFloat()));
  }
  bool isMinusInfinity() const { return constant && matchPattern(constant, m_NegInfFloat()); }

  Attribute constant;
  /// It takes an infinity or a NaN beside it for finite, which is allowed only in a weight.
  bool isLoose = false;
  /// The operand that the constant comes from.
  OpOperand *source = nullptr;
};

/// The values in a reduction where `condition` has the given `outcome`.
class Assumption {
public:
  Assumption(ReduceOp reduce, Value condition, bool outcome) {
    outcomes[condition] = {BoolAttr::get(reduce.getContext(), outcome)};
    for (Operation &op : reduce.getBlock())
      if (op.getNumResults() == 1 && op.getResult(0) != condition)
        if (Outcome found = evaluate(&op); found.constant)
          outcomes[op.getResult(0)] = found;
  }

  Outcome get(Value value) const {
    Outcome outcome = outcomes.lookup(value);
    if (!outcome.constant)
      matchPattern(value, m_Constant(&outcome.constant));
    return outcome;
  }

private:
  Outcome evaluate(Operation *op) const;
  Outcome choose(arith::SelectOp choice) const;
  /// What follows from this operand alone.
  Outcome follow(OpOperand &operand) const;

  DenseMap<Value, Outcome> outcomes;
};

Outcome Assumption::evaluate(Operation *op) const {
  if (auto choice = dyn_cast<arith::SelectOp>(op))
    return choose(choice);
  for (OpOperand &operand : op->getOpOperands())
    if (outcomes.contains(operand.get()))
      if (Outcome found = follow(operand); found.constant)
        return found;
  return {};
}

Outcome Assumption::choose(arith::SelectOp choice) const {
  Outcome ifTrue = get(choice.getTrueValue()), ifFalse = get(choice.getFalseValue());
  ifTrue.source = &choice.getTrueValueMutable(), ifFalse.source = &choice.getFalseValueMutable();
  if (Outcome condition = get(choice.getCondition()); condition.constant)
    return condition.isZero() ? ifFalse : ifTrue;
  if (ifTrue.constant != ifFalse.constant)
    return {};
  return ifTrue.isLoose ? ifTrue : ifFalse;
}

Outcome Assumption::follow(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  Type type = op->getResult(0).getType();
  Outcome known = get(operand.get());
  bool isFirst = operand.getOperandNumber() == 0;
  APFloat other(0.0);
  bool isScaling = isa<arith::MulFOp>(op) || (isa<arith::DivFOp>(op) && isFirst);
  bool isByConstant = isScaling && matchPattern(op->getOperand(isFirst), m_ConstantFloat(&other)) &&
                      other.isFiniteNonZero();
  Attribute zero = Builder(op).getZeroAttr(type);
  if (known.isZero()) {
    bool stays = isa<arith::ExtFOp, arith::TruncFOp, arith::NegFOp, arith::ExtUIOp, arith::ExtSIOp,
                     arith::UIToFPOp, arith::SIToFPOp, arith::MulIOp>(op) ||
                 isTf32(op->getResult(0)) || isByConstant || (isScaling && known.isLoose);
    return stays ? Outcome{zero, known.isLoose, &operand} : Outcome();
  }
  if (!known.isMinusInfinity())
    return {};
  if (isa<math::ExpOp, math::Exp2Op>(op))
    return {zero, /*isLoose=*/true, &operand};
  bool adds = isa<arith::AddFOp>(op) || (isa<arith::SubFOp>(op) && isFirst);
  if (!adds && !isa<arith::ExtFOp, arith::TruncFOp>(op) && !(isByConstant && !other.isNegative()))
    return {};
  return {FloatAttr::get(type, -INFINITY), known.isLoose || adds, &operand};
}

/// Whether the results of `map` shift the exponents of weights, and aren't outputs themselves.
bool shiftsWeights(MapOp map) {
  bool shifts = false;
  for (Operation *user : map->getUsers()) {
    if (!isa<ReadOp>(user))
      return false;
    if (auto reader = dyn_cast<MapOp>(user->getParentOp()))
      for (Value element : getElements(reader))
        if (stripConversions(element).getDefiningOp() == user)
          return false;
    SetVector<Operation *> slice;
    getForwardSlice(user, &slice);
    shifts |= llvm::any_of(slice, llvm::IsaPred<math::ExpOp, math::Exp2Op>);
  }
  return shifts;
}

class FilterFinder {
public:
  FilterFinder(FoldingBuilder &builder, ReduceOp reduce)
      : builder(builder), reduce(reduce), terms(reduce.getTerms()), onIndex(reduce.getIndices()),
        identities(getIdentities(reduce.getCombiners(), reduce.getResultTypes())) {}

  /// Says whether it changed anything.
  bool run();

private:
  /// Those of choices and of 0/1 factors, outermost first.
  SmallVector<Value> getConditions();
  bool dropsEveryTerm(const Assumption &assumption);
  /// Takes one more condition out of the terms, if there is one.
  bool takeCondition();
  void assumeInTerms(Value condition, bool outcome);
  Value buildDroppedWeight(const Assumption &assumption, Value value);
  bool keepsATerm();

  FoldingBuilder &builder;
  ReduceOp reduce;
  SmallVector<Value> terms;
  Dependences onIndex;
  SmallVector<TypedAttr> identities;
  Value filter;
  /// For each result, zero or the NaN that the dropped terms have whatever lies behind the mask.
  SmallVector<Value> dropped;
};

SmallVector<Value> FilterFinder::getConditions() {
  SetVector<Value> seen(terms.begin(), terms.end());
  SetVector<Value, SmallVector<Value>> conditions;
  for (size_t next = 0; next < seen.size() && conditions.size() < maxConditions; ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (!op || op->getBlock() != &reduce.getBlock() || isa<ReadOp>(op) || !op->getNumOperands())
      continue;
    bool decides = isa<arith::SelectOp, arith::ExtUIOp, arith::UIToFPOp>(op) &&
                   op->getOperand(0).getType().isInteger(1);
    if (decides)
      conditions.insert(op->getOperand(0));
    seen.insert_range(op->getOperands().drop_front(decides));
  }
  return conditions.takeVector();
}

bool FilterFinder::dropsEveryTerm(const Assumption &assumption) {
  return llvm::all_of_zip(terms, identities, [&](Value term, TypedAttr identity) {
    Outcome outcome = assumption.get(term);
    if (outcome.isZero())
      return Outcome{identity}.isZero();
    return outcome.constant == identity &&
           (!outcome.isLoose || shiftsWeights(reduce->getParentOfType<MapOp>()));
  });
}

/// Reads keep their masks, since the terms are still computed where the filter fails.
void FilterFinder::assumeInTerms(Value condition, bool outcome) {
  Cloner cloner(builder);
  Dependences onCondition(condition);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(reduce.getBlock()))) {
    if (op->getNumResults() != 1)
      continue;
    Value result = op->getResult(0);
    if (result == condition || isa<ReadOp>(op) || !onCondition.get(result)) {
      cloner.mapping.map(result, result);
      continue;
    }
    SmallVector<Value> operands = cloner.clone(op->getOperands());
    llvm::replace(operands, condition, builder.constant(builder.getBoolAttr(outcome)));
    // What an additive mask leaves. The sign of a zero shows in no weight.
    auto *nothing = llvm::find_if(operands, isZero);
    cloner.mapping.map(result, isa<arith::AddFOp>(op) && nothing != operands.end()
                                   ? operands[nothing == operands.begin()]
                                   : builder.remake(op, operands));
  }
  terms = cloner.clone(terms);
}

/// `value` under the assumption, less all that varies from term to term.
Value FilterFinder::buildDroppedWeight(const Assumption &assumption, Value value) {
  Outcome outcome = assumption.get(value);
  if (!outcome.isLoose)
    return builder.constant(cast<TypedAttr>(outcome.constant));
  Operation *op = value.getDefiningOp();
  Cloner cloner(builder);
  cloner.keepsInBounds = true;
  cloner.mapping.map(outcome.source->get(), buildDroppedWeight(assumption, outcome.source->get()));
  if (isa<arith::SelectOp>(op) || llvm::any_of(op->getOpOperands(), [&](OpOperand &other) {
        return &other != outcome.source && onIndex.get(other.get());
      }))
    return cloner.clone(outcome.source->get());
  return cloner.clone(value);
}

bool FilterFinder::takeCondition() {
  for (Value condition : getConditions())
    for (bool drops : {false, true}) {
      Assumption assumption(reduce, condition, drops);
      if (!dropsEveryTerm(assumption))
        continue;
      builder.setInsertionPoint(reduce);
      for (auto [term, weight] : llvm::zip(terms, dropped))
        if (Outcome outcome = assumption.get(term); outcome.isLoose && outcome.isZero())
          weight = buildDroppedWeight(assumption, term);
      builder.setInsertionPoint(&reduce.getBlock().back());
      filter = builder.conjoin(filter, buildPlainCondition(builder, reduce, condition, !drops));
      assumeInTerms(condition, !drops);
      return true;
    }
  return false;
}

/// Tries the first term, and those on a diagonal.
bool FilterFinder::keepsATerm() {
  if (!filter || reduce.getIndices().size() != 1)
    return !filter;
  SmallVector<Value> places = getEnclosingIndices(reduce);
  places.push_back(builder.index(0));
  return llvm::any_of(places, [&](Value place) {
    return builder.analysis.isLess(place, reduce.getExtents()[0]) &&
           matchInteger(Cloner(builder, reduce.getIndices(), place).clone(filter)) == 1;
  });
}

bool FilterFinder::run() {
  builder.setLoc(reduce.getLoc());
  dropped.resize(terms.size());
  size_t taken = 0;
  while (taken < maxConditions && takeCondition())
    ++taken;
  if (taken == 0 || (taken == 1 && filter && filter == getFilter(reduce)))
    return false;
  for (auto [number, term, identity] : llvm::enumerate(terms, identities))
    reduce.getBlock().back().setOperand(number,
                                        builder.select(filter, term, builder.constant(identity)));

  // A row with nothing but masked terms has the maximum -inf, which makes its weights NaN.
  if (keepsATerm())
    return true;
  builder.setInsertionPointAfter(reduce);
  Value hasTerms;
  for (Value extent : reduce.getExtents())
    hasTerms = builder.conjoin(hasTerms, builder.less(builder.index(0), extent));
  for (auto [result, weight] : llvm::zip(reduce.getResults(), dropped))
    if (weight && !isZero(weight)) {
      Value sum = builder.make<arith::AddFOp>(
          result, builder.select(hasTerms, weight, builder.zero(weight.getType())));
      result.replaceAllUsesExcept(sum, sum.getDefiningOp());
    }
  return true;
}

/// Writes each `where(c, 0, x)` that is left as `where(not c, x, 0)`.
void putZerosLast(FoldingBuilder &builder, ReduceOp reduce) {
  for (arith::SelectOp choice : llvm::to_vector(reduce.getOps<arith::SelectOp>()))
    if (choice.getType().isFloat() && isZero(choice.getTrueValue()) && !choice->use_empty()) {
      builder.setInsertionPoint(choice);
      choice.replaceAllUsesWith(builder.select(
          buildPlainCondition(builder, reduce, choice.getCondition(), /*outcome=*/false),
          choice.getFalseValue(), choice.getTrueValue()));
    }
}

} // namespace

bool exposeFilters(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  bool changed = false;
  for (MapOp map : kernel.getOps<MapOp>()) {
    ReduceOp reduce = getReduction(map);
    if (!reduce)
      continue;
    // The term of an `any` is its filter.
    if (reduce.getCombiners() == SmallVector{Combiner::Any}) {
      builder.setInsertionPoint(&reduce.getBlock().back());
      reduce.getBlock().back().setOperand(
          0, buildPlainCondition(builder, reduce, reduce.getTerms()[0], /*outcome=*/true));
    } else {
      changed |= FilterFinder(builder, reduce).run();
      putZerosLast(builder, reduce);
    }
  }
  eraseDeadOps(kernel);
  return changed;
}

} // namespace mlir::isaac
