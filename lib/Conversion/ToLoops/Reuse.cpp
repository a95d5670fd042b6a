#include "Conversion/ToLoops/Reuse.h"

#include "Conversion/ToLoops/ToLoops.h"
#include "Transforms/Analysis/Dependences.h"
#include "dialect/IndexedOps.h"

namespace mlir::isaac::loops {
namespace {

// Costs count scalar ops. Cheaper values aren't worth memory, of which a map can need much more
// than the arguments do.
constexpr double costWorthTable = 500;
constexpr double unknownTripCount = 1000;

/// The indices around `scope` that `values` depend on.
SmallVector<Value> findIndices(IndexScope scope, ValueRange values) {
  SmallVector<Value> indices = getEnclosingIndices(scope), found;
  SourceSet used = Dependences(indices).get(values);
  for (auto [number, index] : llvm::enumerate(indices))
    if (number >= Dependences::maxSources || (used >> number & 1))
      found.push_back(index);
  return found;
}

bool isKnownToHost(Value value) { return matchInteger(value) || isHostValue(value); }

/// Whether one call may ask for an element of `map` more than once.
bool isReread(MapOp map) {
  if (!llvm::all_equal(map->getUsers()))
    return true;
  auto read = dyn_cast<ReadOp>(*map->user_begin());
  if (!read) // The two halves of a complex output come from one evaluation.
    return !llvm::all_equal(llvm::map_range(map->getUses(), [](OpOperand &use) {
      Value buffer = cast<ReturnOp>(use.getOwner()).getBuffers()[use.getOperandNumber()];
      return buffer.getDefiningOp()->getOperand(0);
    }));
  // A rank looks at its terms twice, and so does a scatter at its subscripts.
  return !isa<MapOp, ReduceOp>(read->getParentOp()) ||
         !llvm::all_of(getEnclosingIndices(read), [&](Value index) {
           return llvm::is_contained(read.getSubscripts(), index);
         });
}

} // namespace

int64_t Table::getSlotBytes() const {
  unsigned bits = 8;
  for (Type type : isa<MapOp>(op) ? TypeRange(op->getRegion(0).front().back().getOperandTypes())
                                  : TypeRange(op->getResultTypes()))
    bits = std::max(bits, type.getIntOrFloatBitWidth());
  return int64_t(llvm::PowerOf2Ceil(bits) / 8);
}

Reuse::Reuse(KernelOp kernel) { measure(*kernel.getBody()); }

const Table *Reuse::find(const Numbers &numbers, Operation *op) const {
  auto found = numbers.find(op);
  return found == numbers.end() ? nullptr : &tables[found->second];
}

void Reuse::add(Numbers &numbers, Table table) {
  numbers[table.op] = tables.size();
  tables.push_back(std::move(table));
}

double Reuse::measure(Block &block) {
  double cost = 0;
  for (Operation &op : block) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      cost += mapCosts.lookup(read.getArray().getDefiningOp());
    } else if (auto map = dyn_cast<MapOp>(op)) {
      double own = measureMap(map);
      mapCosts[map] = own;
    } else if (auto scope = dyn_cast<IndexScope>(op)) {
      cost += measureScope(scope);
    }
    ++cost;
  }
  return cost;
}

double Reuse::measureMap(MapOp map) {
  double cost = measure(map.getBlock());
  // A reduction with a table costs little to evaluate, but its code is inlined all the same.
  double size = 0;
  map.walk([&](Operation *op) {
    auto read = dyn_cast<ReadOp>(op);
    size += 1 + (read ? inlinedSizes.lookup(read.getArray().getDefiningOp()) : 0);
  });
  if (std::max(cost, size) >= costWorthTable && !map->use_empty() && isReread(map)) {
    add(results, {map, SmallVector<Value>(map.getIndices())});
    return 1;
  }
  // LLVM's time grows faster than a function's size.
  if (size < costWorthTable)
    inlinedSizes[map] = size;
  return cost;
}

void Reuse::planRow(IndexScope scope) {
  if (auto rank = dyn_cast<RankOp>(scope.getOperation())) {
    // A row is cut to half when it is full.
    constexpr int64_t fewest = 32, most = INT64_MAX / 4;
    int64_t kept = std::clamp(analysis.getRange(rank.getRank()).max, fewest, most) + 1;
    visits.try_emplace(scope);
    return add(rows, {scope, findIndices(scope, {rank.getTerm(), rank.getFilter()}),
                      SmallVector<Value>(rank.getExtents()), sizeof(Entry), 2 * kept});
  }
  const Visit &visit = visits[scope] = planVisit(scope, analysis);
  Table table{scope, visit.rowIndices, {}, sizeof(Entry)};
  for (unsigned index : visit.keyed)
    table.rowExtents.push_back(scope.getExtents()[index]);
  if (visit.scanned) {
    table.rowExtents.push_back(scope.getExtents()[*visit.scanned]);
    table.entryBytes = int64_t{sizeof(int64_t)} * scope->getNumResults();
  }
  if (!table.rowExtents.empty())
    add(rows, std::move(table));
}

double Reuse::measureScope(IndexScope scope) {
  double cost = measure(scope.getBlock());
  planRow(scope);
  for (Value extent : scope.getExtents()) {
    std::optional<int64_t> known = matchInteger(extent);
    cost *= known ? std::max(1.0, double(*known)) : unknownTripCount;
  }
  if (cost < costWorthTable)
    return cost;

  // A guard says only where the results are needed.
  SmallVector<Value> inputs = getInputs(scope);
  if (auto reduce = dyn_cast<ReduceOp>(scope.getOperation()); reduce && reduce.getGuard())
    inputs = reduce.getTerms();
  llvm::append_range(inputs, scope.getExtents());
  SmallVector<Value> indices = findIndices(scope, inputs);
  bool repeats =
      indices.size() < getEnclosingIndices(scope).size() || isa<KernelOp>(scope->getParentOp());
  if (!repeats ||
      !llvm::all_of(indices, [](Value index) { return isKnownToHost(getIndexExtent(index)); }))
    return cost;
  add(results, {scope, indices});
  return 1;
}

} // namespace mlir::isaac::loops
