// Which values the host keeps in tables, and which it computes afresh at each use.
#ifndef ISAAC_CONVERSION_TOLOOPS_REUSE_H
#define ISAAC_CONVERSION_TOLOOPS_REUSE_H

#include "Conversion/ToLoops/Filters.h"

namespace mlir::isaac::loops {

/// Has a cell for each value of `indices`. A cell holds a state, and then the results of `op` or a
/// row: a count, and entries from which `op` finds its results.
struct Table {
  Operation *op;
  SmallVector<Value> indices;
  /// A row has an entry for each value of these, up to `capacity`, and one more.
  SmallVector<Value> rowExtents;
  int64_t entryBytes = 0;
  int64_t capacity = INT64_MAX;

  /// The size of the state and of each result in a cell that has no row.
  int64_t getSlotBytes() const;
  /// The size of a cell, but for any entries.
  int64_t getCellBytes() const {
    return entryBytes ? 2 * int64_t{sizeof(int64_t)} : getSlotBytes() * (1 + op->getNumResults());
  }
};

/// A table goes to each map and each reduction that is costly and would be evaluated more than once
/// for the same indices. That bounds both the time and the size of the inlined code. Scans, keyed
/// reductions and ranks have tables of rows.
class Reuse {
public:
  explicit Reuse(KernelOp kernel);

  ArrayRef<Table> getTables() const { return tables; }
  const Table *findResults(Operation *op) const { return find(results, op); }
  const Table *findRow(Operation *op) const { return find(rows, op); }
  const Visit &getVisit(Operation *scope) const { return visits.at(scope); }
  /// Whether the code of a map is copied to each read of it.
  bool isInlined(MapOp map) const { return inlinedSizes.contains(map); }

private:
  using Numbers = DenseMap<Operation *, size_t>;

  const Table *find(const Numbers &numbers, Operation *op) const;
  void add(Numbers &numbers, Table table);

  /// Each gives the cost of one evaluation, once the tables that it uses are filled.
  double measure(Block &block);
  double measureMap(MapOp map);
  double measureScope(IndexScope scope);
  void planRow(IndexScope scope);

  IndexAnalysis analysis;
  SmallVector<Table> tables;
  Numbers results, rows;
  DenseMap<Operation *, Visit> visits;
  DenseMap<Operation *, double> mapCosts, inlinedSizes;
};

} // namespace mlir::isaac::loops

#endif // ISAAC_CONVERSION_TOLOOPS_REUSE_H
