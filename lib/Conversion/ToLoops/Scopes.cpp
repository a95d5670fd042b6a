// The loops of reductions, scatters and ranks.
#include "Conversion/ToLoops/FunctionEmitter.h"
#include "Conversion/ToLoops/ToLoops.h"
#include "Transforms/Analysis/Dependences.h"
#include "dialect/Combiner.h"

namespace mlir::isaac::loops {
namespace {

using enum arith::CmpIPredicate;

/// A sum of `f32`s is taken in `f64`.
Type getSumType(Type type) { return type.isF32() ? Float64Type::get(type.getContext()) : type; }

/// The types in which the terms of `reduce` are combined.
SmallVector<Type> getTotalTypes(ReduceOp reduce) {
  SmallVector<Type> types(reduce.getResultTypes());
  size_t first = 0;
  for (Combiner combiner : reduce.getCombiners()) {
    if (combiner == Combiner::Sum)
      types[first] = getSumType(types[first]);
    first += getCombinerWidth(combiner);
  }
  return types;
}

/// Writes one scope into the function at work.
class ScopeEmitter {
public:
  ScopeEmitter(FunctionEmitter &b, KernelState &state, IndexScope scope)
      : b(b), state(state), scope(scope), visit(state.reuse.getVisit(scope)), i64(b.getI64Type()) {}

  Values emitReduce(ReduceOp reduce) {
    Values totals;
    for (TypedAttr identity : getIdentities(reduce.getCombiners(), getTotalTypes(reduce)))
      totals.push_back(b.make<arith::ConstantOp>(identity));
    if (visit.scanned)
      totals = emitScan(reduce, *visit.scanned, totals);
    else
      totals = visitTerms(totals, [&](ValueRange carried) {
        return combine(reduce, carried, b.emitBlock(scope.getBlock()));
      });
    return resizeResults(totals);
  }

  /// It carries the values, and then the number of the last point that names the place.
  Values emitScatter(ScatterOp scatter) {
    Values totals;
    for (Type type : scatter.getValues().getTypes())
      totals.push_back(
          b.make<arith::ConstantOp>(b.getZeroAttr(scatter.getAdd() ? getSumType(type) : type)));
    totals.push_back(b.constant(-1));
    totals = visitTerms(totals, [&](ValueRange carried) {
      Values values = b.emitBlock(scope.getBlock());
      Value counts = b.lookup(scatter.getMask());
      for (auto [subscript, place] : llvm::zip_equal(scatter.getSubscripts(), scatter.getPlace()))
        counts = b.make<arith::AndIOp>(counts, b.equal(b.lookup(subscript), b.lookup(place)));
      Value point = b.flatten(scope.getIndices());
      if (!scatter.getAdd())
        counts = b.make<arith::AndIOp>(counts, b.less(carried.back(), point));
      values.resize(carried.size());
      values.back() = point;
      if (scatter.getAdd())
        for (auto [value, total] : llvm::zip(values, carried.drop_back()))
          value = b.add(total, b.resize(value, total.getType()));
      for (auto [value, total] : llvm::zip_equal(values, carried))
        value = b.select(counts, value, total);
      return values;
    });
    totals.back() = b.less(b.constant(-1), totals.back());
    return resizeResults(totals);
  }

  Values emitRank(RankOp rank) {
    int64_t capacity = state.reuse.findRow(scope)->capacity;
    Row row = b.obtainRow(scope, [&](Row fresh) {
      auto append = [&](Value index, ValueRange count) {
        b.bind(scope.getIndices()[0], index);
        Values yielded = b.emitBlock(scope.getBlock());
        storeEntry(fresh, count[0], buildRankKey(yielded[0]), index);
        Value more = b.add(count[0], b.resize(yielded[1], i64));
        // Only the better half of a full row can still be asked for.
        auto halve = [&] {
          b.sortEntries(fresh.entries, more);
          return Values{b.constant(capacity / 2)};
        };
        return b.buildIf(b.equal(more, b.constant(capacity)), i64, halve,
                         [&] { return Values{more}; });
      };
      Value count = b.buildLoop(b.constant(0), getExtent(0), b.constant(0), append)[0];
      b.sortEntries(fresh.entries, count);
      b.store(count, fresh.count);
    });
    Value wanted = b.lookup(rank.getRank());
    auto pick = [&] {
      Value index = loadEntry(row, wanted, offsetof(Entry, point));
      b.bind(scope.getIndices()[0], index);
      return Values{evaluate(rank.getTerm()), index};
    };
    auto giveNothing = [&] {
      TypedAttr least = getIdentities(Combiner::Max, rank.getValue().getType())[0];
      return Values{b.make<arith::ConstantOp>(least), b.constant(-1)};
    };
    return b.buildIf(b.make<arith::CmpIOp>(ult, wanted, b.load(i64, row.count)),
                     rank.getResultTypes(), pick, giveNothing);
  }

private:
  using Body = function_ref<Values(ValueRange)>;

  Value getExtent(unsigned index) { return b.lookup(scope.getExtents()[index]); }

  Values resizeResults(Values totals) {
    for (auto [total, type] : llvm::zip_equal(totals, scope->getResultTypes()))
      total = b.resize(total, type);
    return totals;
  }

  Value widen(Value integer) {
    return integer.getType() == i64 ? integer : b.make<arith::ExtSIOp>(i64, integer);
  }

  /// Emits only what `values` need of the scope's block, for the indices as they are now bound.
  Values evaluate(ValueRange values) {
    DenseSet<Operation *> needed;
    auto require = [&](ValueRange inputs) {
      for (Value input : inputs)
        needed.insert(input.getDefiningOp());
    };
    require(values);
    for (Operation &op : llvm::reverse(scope.getBlock()))
      if (needed.contains(&op))
        require(getInputs(&op));
    for (Operation &op : scope.getBlock())
      if (needed.contains(&op))
        b.emit(&op);
    return llvm::map_to_vector(values, [&](Value value) { return b.lookup(value); });
  }
  Value evaluate(Value value) { return evaluate(ValueRange(value))[0]; }

  Values combine(ReduceOp reduce, ValueRange totals, Values terms) {
    for (auto [term, total] : llvm::zip_equal(terms, totals))
      term = b.resize(term, total.getType());
    Values combined;
    for (Combiner combiner : reduce.getCombiners()) {
      size_t first = combined.size();
      unsigned width = getCombinerWidth(combiner);
      combined.append(buildCombination(b, b.getLoc(), combiner, totals.slice(first, width),
                                       ArrayRef(terms).slice(first, width)));
    }
    return combined;
  }

  /// The first number from `begin` up to `end` that `isBefore` fails for, or else `end`.
  Value bisect(Value begin, Value end, function_ref<Value(Value)> isBefore) {
    auto loop =
        scf::WhileOp::create(b, TypeRange{i64, i64}, ValueRange{begin, end}, nullptr, nullptr);
    OpBuilder::InsertionGuard restore(b);
    b.setInsertionPointToStart(loop.getBeforeBody());
    ValueRange ends = loop.getBeforeArguments();
    scf::ConditionOp::create(b, b.less(ends[0], ends[1]), ends);
    b.setInsertionPointToStart(loop.getAfterBody());
    ends = loop.getAfterArguments();
    Value middle = b.shiftRight(b.add(ends[0], ends[1]), 1), goesUp = isBefore(middle);
    scf::YieldOp::create(b, ValueRange{b.select(goesUp, b.add(middle, b.constant(1)), ends[0]),
                                       b.select(goesUp, ends[1], middle)});
    return loop.getResult(0);
  }

  /// Where `limit` starts or ceases to hold.
  Value findEdge(const Limit &limit) {
    Value index = scope.getIndices()[limit.index], extent = getExtent(limit.index);
    Value fixed = evaluate(limit.fixed), zero = b.constant(0);
    if (limit.moving == index) {
      bool isPast = limit.predicate == sle || limit.predicate == sgt;
      Value edge = b.add(b.make<arith::MinSIOp>(fixed, extent), b.constant(isPast ? 1 : 0));
      return b.make<arith::MaxSIOp>(b.make<arith::MinSIOp>(edge, extent), zero);
    }
    return bisect(zero, extent, [&](Value middle) {
      b.bind(index, middle);
      return b.make<arith::CmpIOp>(limit.isUpper ? limit.predicate
                                                 : arith::invertPredicate(limit.predicate),
                                   evaluate(limit.moving), fixed);
    });
  }

  std::pair<Value, Value> findRange(unsigned index) {
    Value begin = b.constant(0), end = getExtent(index);
    for (const Limit &limit : visit.limits) {
      if (limit.index == index && limit.isUpper)
        end = b.make<arith::MinSIOp>(end, findEdge(limit));
      else if (limit.index == index)
        begin = b.make<arith::MaxSIOp>(begin, findEdge(limit));
    }
    return {begin, end};
  }

  /// Runs `body` for each value of the indices, within their ranges. Those with no range are bound.
  Values nest(ArrayRef<std::pair<Value, Value>> ranges, unsigned depth, ValueRange totals,
              Body body) {
    if (depth == ranges.size())
      return body(totals);
    auto [begin, end] = ranges[depth];
    if (!begin)
      return nest(ranges, depth + 1, totals, body);
    return b.buildLoop(begin, end, totals, [&](Value index, ValueRange carried) {
      b.bind(scope.getIndices()[depth], index);
      return nest(ranges, depth + 1, carried, body);
    });
  }

  Values visitTerms(ValueRange totals, Body body) {
    SmallVector<std::pair<Value, Value>> ranges(scope.getIndices().size());
    for (auto [index, range] : llvm::enumerate(ranges))
      if (!llvm::is_contained(visit.keyed, index))
        range = findRange(index);
    if (visit.keys.empty())
      return nest(ranges, 0, totals, body);

    Value count = b.constant(1);
    for (unsigned index : visit.keyed)
      count = b.mul(count, getExtent(index));
    Row row = b.obtainRow(scope, [&](Row fresh) {
      b.buildLoop(b.constant(0), count, {}, [&](Value point, ValueRange) {
        bindKeyed(point);
        storeEntry(fresh, point, hashKeys(&Key::own), point);
        return Values();
      });
      b.sortEntries(fresh.entries, count);
    });
    Value wanted = hashKeys(&Key::wanted);
    auto findFirst = [&](Value from, arith::CmpIPredicate isBefore) {
      return bisect(from, count, [&](Value middle) {
        return b.make<arith::CmpIOp>(isBefore, loadEntry(row, middle, offsetof(Entry, key)),
                                     wanted);
      });
    };
    Value begin = findFirst(b.constant(0), slt), end = findFirst(begin, sle);
    return b.buildLoop(begin, end, totals, [&](Value entry, ValueRange carried) {
      bindKeyed(loadEntry(row, entry, offsetof(Entry, point)));
      return nest(ranges, 0, carried, body);
    });
  }

  void bindKeyed(Value point) {
    for (unsigned index : llvm::reverse(ArrayRef(visit.keyed).drop_front())) {
      b.bind(scope.getIndices()[index], b.make<arith::RemUIOp>(point, getExtent(index)));
      point = b.make<arith::DivUIOp>(point, getExtent(index));
    }
    b.bind(scope.getIndices()[visit.keyed.front()], point);
  }

  /// Keys that share a hash cost only time.
  Value hashKeys(Value Key::*side) {
    constexpr auto goldenRatio = static_cast<int64_t>(0x9E3779B97F4A7C15);
    Value hash = b.constant(0);
    for (Value key : evaluate(llvm::map_to_vector(visit.keys, [&](Key key) { return key.*side; })))
      hash = b.add(b.mul(hash, b.constant(goldenRatio)), widen(key));
    return hash;
  }

  Value getEntryField(Row row, Value entry, size_t field) {
    return b.offset(b.offset(row.entries, entry, sizeof(Entry)), b.constant(int64_t(field)), 1);
  }
  Value loadEntry(Row row, Value entry, size_t field) {
    return b.load(i64, getEntryField(row, entry, field));
  }
  void storeEntry(Row row, Value entry, Value key, Value point) {
    b.store(key, getEntryField(row, entry, offsetof(Entry, key)));
    b.store(point, getEntryField(row, entry, offsetof(Entry, point)));
  }

  /// An integer that is least for the term that ranks first.
  Value buildRankKey(Value term) {
    Value all = b.constant(-1), largest = b.constant(INT64_MAX);
    if (term.getType().isInteger())
      return b.make<arith::XOrIOp>(widen(term), all);
    // The addition makes the two zeros one.
    Value bits = b.bitsOf(b.resize(b.add(term, b.real(term, 0)), b.getF64Type()));
    Value ordered =
        b.select(b.less(bits, b.constant(0)), b.make<arith::XOrIOp>(bits, largest), bits);
    return b.make<arith::XOrIOp>(b.select(b.isNan(term), largest, ordered), all);
  }

  /// Entry `e` of the row has the totals of the terms before `e`, or else of those from `e` on.
  Values emitScan(ReduceOp reduce, unsigned index, ValueRange identities) {
    bool isUpper = visit.limits.front().isUpper;
    Value extent = getExtent(index), one = b.constant(1);
    auto findTotal = [&](Row row, Value entry, size_t part) {
      Value first = b.mul(entry, b.constant(int64_t(identities.size())));
      return b.offset(row.entries, b.add(first, b.constant(int64_t(part))), sizeof(int64_t));
    };
    auto addTerm = [&](ValueRange totals) {
      Values inputs = visit.terms;
      for (Condition condition : visit.rest)
        inputs.push_back(condition.value);
      inputs = evaluate(inputs);
      Values combined = combine(reduce, totals, Values(ArrayRef(inputs).take_front(totals.size())));
      for (auto [condition, outcome] :
           llvm::zip(visit.rest, llvm::drop_begin(inputs, totals.size())))
        for (auto [value, total] : llvm::zip(combined, totals))
          value =
              condition.holds ? b.select(outcome, value, total) : b.select(outcome, total, value);
      return combined;
    };
    Row row = b.obtainRow(scope, [&](Row fresh) {
      SmallVector<std::pair<Value, Value>> ranges;
      for (Value other : scope.getExtents())
        ranges.emplace_back(ranges.size() == index ? Value() : b.constant(0), b.lookup(other));
      auto keep = [&](Value entry, ValueRange totals) {
        for (auto [part, total] : llvm::enumerate(totals))
          b.store(total, findTotal(fresh, entry, part));
      };
      keep(isUpper ? b.constant(0) : extent, identities);
      b.buildLoop(b.constant(0), extent, identities, [&](Value step, ValueRange carried) {
        Value term = isUpper ? step : b.sub(b.sub(extent, one), step);
        b.bind(scope.getIndices()[index], term);
        Values totals = nest(ranges, 0, carried, addTerm);
        keep(isUpper ? b.add(term, one) : term, totals);
        return totals;
      });
    });
    auto [begin, end] = findRange(index);
    Values totals;
    for (auto [part, type] : llvm::enumerate(identities.getTypes()))
      totals.push_back(b.load(type, findTotal(row, isUpper ? end : begin, part)));
    return totals;
  }

  FunctionEmitter &b;
  KernelState &state;
  IndexScope scope;
  const Visit &visit;
  Type i64;
};

} // namespace

Values FunctionEmitter::emitScope(IndexScope scope) {
  ScopeEmitter emitter(*this, state, scope);
  if (auto scatter = dyn_cast<ScatterOp>(scope.getOperation()))
    return emitter.emitScatter(scatter);
  if (auto rank = dyn_cast<RankOp>(scope.getOperation()))
    return emitter.emitRank(rank);
  return emitter.emitReduce(cast<ReduceOp>(scope.getOperation()));
}

} // namespace mlir::isaac::loops
