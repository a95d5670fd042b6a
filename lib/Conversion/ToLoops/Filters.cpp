#include "Conversion/ToLoops/Filters.h"

#include "Transforms/Analysis/Dependences.h"
#include "dialect/Combiner.h"
#include "dialect/IndexedOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac::loops {
namespace {

using enum arith::CmpIPredicate;

/// Fewer terms are quicker to try than to search.
constexpr int64_t termsWorthSearch = 16;

class VisitPlanner {
public:
  VisitPlanner(IndexScope scope, IndexAnalysis &analysis)
      : scope(scope), analysis(analysis), outer(getEnclosingIndices(scope)) {
    SmallVector<Value> indices(scope.getIndices());
    inner = llvm::maskTrailingOnes<SourceSet>(indices.size());
    llvm::append_range(indices, outer);
    dependences = Dependences(indices);
  }

  Visit plan() {
    if (auto scatter = dyn_cast<ScatterOp>(scope.getOperation())) {
      for (auto [subscript, place] : llvm::zip(scatter.getSubscripts(), scatter.getPlace()))
        addComparison(subscript, eq, place);
    } else {
      readFilter(cast<ReduceOp>(scope.getOperation()));
    }
    planKeys();
    for (unsigned index = 0; index < scope.getIndices().size(); ++index)
      if (visit.keys.empty() && !visit.scanned && !visit.terms.empty())
        planScan(index);
    return std::move(visit);
  }

private:
  struct Conjunct {
    Condition condition;
    /// The one limit that says the same, if there is one.
    std::optional<Limit> limit;
  };

  /// Takes off each choice between the terms and the identity.
  void readFilter(ReduceOp reduce) {
    SmallVector<TypedAttr> identities =
        getIdentities(reduce.getCombiners(), reduce.getResultTypes());
    visit.terms = reduce.getTerms();
    while (auto first = visit.terms[0].getDefiningOp<arith::SelectOp>()) {
      auto dropsWhere = [&](bool outcome) {
        return llvm::all_of(llvm::zip(visit.terms, identities), [&](auto pair) {
          auto choice = std::get<0>(pair).template getDefiningOp<arith::SelectOp>();
          Attribute constant;
          return choice && choice.getCondition() == first.getCondition() &&
                 matchPattern(choice->getOperand(outcome ? 1 : 2), m_Constant(&constant)) &&
                 constant == std::get<1>(pair);
        });
      };
      bool holds = dropsWhere(false);
      if (!holds && !dropsWhere(true))
        break;
      addCondition({first.getCondition(), holds});
      for (Value &term : visit.terms)
        term = term.getDefiningOp()->getOperand(holds ? 1 : 2);
    }
    // A count is a sum of its condition.
    auto count = visit.terms[0].getDefiningOp<arith::ExtUIOp>();
    if (count && count.getIn().getType().isInteger(1) &&
        reduce.getCombiners() == SmallVector{Combiner::Sum})
      addCondition({count.getIn(), true});
  }

  void addCondition(Condition condition) {
    if (!seen.insert({condition.value, condition.holds}).second)
      return;
    Operation *op = condition.value.getDefiningOp();
    if (isa_and_nonnull<arith::XOrIOp>(op) && matchInteger(op->getOperand(1)) == 1)
      return addCondition({op->getOperand(0), !condition.holds});
    if (condition.holds ? isa_and_nonnull<arith::AndIOp>(op) : isa_and_nonnull<arith::OrIOp>(op)) {
      addCondition({op->getOperand(0), condition.holds});
      return addCondition({op->getOperand(1), condition.holds});
    }
    Conjunct &conjunct = conjuncts.emplace_back(condition);
    auto comparison = dyn_cast_or_null<arith::CmpIOp>(op);
    if (!comparison || comparison.getLhs().getType().isInteger(1))
      return;
    arith::CmpIPredicate predicate = comparison.getPredicate();
    if (addComparison(comparison.getLhs(),
                      condition.holds ? predicate : arith::invertPredicate(predicate),
                      comparison.getRhs()))
      conjunct.limit = visit.limits.back();
  }

  /// Returns whether it became one limit that says the same.
  bool addComparison(Value moving, arith::CmpIPredicate predicate, Value fixed) {
    bool isBelow = predicate == slt || predicate == sle;
    bool isAbove = predicate == sgt || predicate == sge;
    SourceSet indices = dependences.get(moving) & inner;
    if (dependences.get(fixed) & inner) {
      if (indices || (!isBelow && !isAbove && predicate != eq))
        return false;
      if (predicate != eq)
        predicate = isBelow ? (predicate == slt ? sgt : sge) : (predicate == sgt ? slt : sle);
      return addComparison(fixed, predicate, moving);
    }
    if (predicate == eq && indices) {
      bool isPinned = addComparison(moving, sle, fixed) && addComparison(moving, sge, fixed);
      pinned |= isPinned ? indices : 0;
      equalities.push_back({moving, fixed});
      return false;
    }
    if (!indices || (!isBelow && !isAbove))
      return false;
    if (std::optional<int> slope =
            llvm::has_single_bit(indices) ? findSlope(moving) : std::nullopt) {
      auto index = static_cast<unsigned>(llvm::countr_zero(indices));
      if (!isa<BlockArgument>(moving) && !isLong(indices))
        return false;
      visit.limits.push_back({index, moving, predicate, fixed, isBelow == (*slope >= 0)});
      return true;
    }
    // So `abs(i - j) < w` gives two limits.
    Operation *op = moving.getDefiningOp();
    if (isBelow ? isa<arith::MaxSIOp>(op) : isa<arith::MinSIOp>(op))
      for (Value operand : op->getOperands())
        if (findSlope(operand))
          addComparison(operand, predicate, fixed);
    return false;
  }

  /// 1 if `value` never falls as the scope's indices rise, -1 if it never rises, and 0 for both.
  std::optional<int> findSlope(Value value) {
    if (!(dependences.get(value) & inner))
      return 0;
    if (isa<BlockArgument>(value))
      return 1;
    if (auto known = slopes.find(value); known != slopes.end())
      return known->second;
    std::optional<int> slope = computeSlope(value.getDefiningOp());
    return slopes[value] = slope;
  }

  std::optional<int> computeSlope(Operation *op) {
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp,
             arith::ShRSIOp, FloorDivOp>(op) ||
        !op->getResult(0).getType().isInteger(64))
      return std::nullopt;
    // The range of what may wrap is the whole type's.
    Interval range = analysis.getRange(op->getResult(0));
    std::optional<int> a = findSlope(op->getOperand(0)), b = findSlope(op->getOperand(1));
    if (!a || !b || (range.min == Interval().min && range.max == Interval().max))
      return std::nullopt;
    if (isa<arith::MulIOp, arith::ShRSIOp, FloorDivOp>(op)) {
      bool scalesRight = *a == 0 && isa<arith::MulIOp>(op);
      Interval factor = analysis.getRange(op->getOperand(scalesRight ? 0 : 1));
      if ((!scalesRight && *b != 0) || (factor.min < 0 && factor.max > 0))
        return std::nullopt;
      return (*a + *b) * (factor.min < 0 ? -1 : 1);
    }
    int right = isa<arith::SubIOp>(op) ? -*b : *b;
    return *a * right < 0 ? std::nullopt : std::optional(*a != 0 ? *a : right);
  }

  bool isLong(SourceSet indices) {
    double terms = 1;
    for (int64_t index : getMembers(indices))
      terms *= double(analysis.getRange(scope.getExtents()[index]).max);
    return terms >= termsWorthSearch;
  }

  /// Whether a row that depends on `sources` would serve more than one result.
  bool takeRow(SourceSet sources) {
    if (!(dependences.get(scope->getResult(0)) & ~sources))
      return false;
    for (int64_t source : getMembers(sources & ~inner))
      visit.rowIndices.push_back(outer[source - scope.getIndices().size()]);
    return true;
  }

  void planKeys() {
    SourceSet keyed = 0, sources = 0;
    for (Key key : equalities)
      if (SourceSet indices = dependences.get(key.own) & inner; indices & ~pinned)
        keyed |= indices;
    llvm::erase_if(equalities, [&](Key key) { return dependences.get(key.own) & inner & ~keyed; });
    for (Key key : equalities)
      sources |= dependences.get(key.own);
    if (!keyed || !isLong(keyed) || !takeRow(sources))
      return;
    visit.keys = equalities;
    llvm::append_range(visit.keyed, getMembers(keyed));
  }

  void planScan(unsigned index) {
    SmallVector<Limit> limits;
    SmallVector<Condition> rest;
    SourceSet sources = dependences.get(visit.terms);
    for (const Conjunct &conjunct : conjuncts) {
      if (conjunct.limit && conjunct.limit->index == index) {
        limits.push_back(*conjunct.limit);
      } else {
        rest.push_back(conjunct.condition);
        sources |= dependences.get(conjunct.condition.value);
      }
    }
    // A limit that is the same for a whole row is one of its conditions.
    auto isShared = [&](const Limit &limit) {
      return !(dependences.get({limit.moving, limit.fixed}) & ~inner & ~sources);
    };
    for (const Conjunct &conjunct : conjuncts)
      if (conjunct.limit && conjunct.limit->index == index && isShared(*conjunct.limit))
        rest.push_back(conjunct.condition);
    llvm::erase_if(limits, isShared);
    if (limits.empty() || !isLong(SourceSet(1) << index) ||
        !llvm::all_equal(llvm::map_range(limits, [](Limit limit) { return limit.isUpper; })) ||
        !takeRow(sources))
      return;
    visit.scanned = index;
    visit.limits = std::move(limits);
    visit.rest = std::move(rest);
  }

  IndexScope scope;
  IndexAnalysis &analysis;
  SmallVector<Value> outer;
  /// The scope's own indices come first.
  Dependences dependences;
  SourceSet inner = 0;
  /// The indices that an equality limits on both sides.
  SourceSet pinned = 0;
  SmallVector<Conjunct> conjuncts;
  SmallVector<Key> equalities;
  DenseSet<std::pair<Value, unsigned>> seen;
  DenseMap<Value, std::optional<int>> slopes;
  Visit visit;
};

} // namespace

Visit planVisit(IndexScope scope, IndexAnalysis &analysis) {
  if (getEnclosingIndices(scope).size() + scope.getIndices().size() > Dependences::maxSources)
    return {};
  return VisitPlanner(scope, analysis).plan();
}

} // namespace mlir::isaac::loops
