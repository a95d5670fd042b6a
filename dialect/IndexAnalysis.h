// What can be known of integers: their linear form, range and divisors.

#ifndef ISAAC_DIALECT_INDEXANALYSIS_H
#define ISAAC_DIALECT_INDEXANALYSIS_H

#include "dialect/Ops.h"
#include "llvm/ADT/MapVector.h"

#include <limits>

namespace mlir::isaac {

/// Signed bounds, both included.
struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  bool isWithin(int64_t low, int64_t high) const { return low <= min && max <= high; }
};

/// `constant` plus a multiple of each atom. An atom is any i64 value that is not itself a sum.
/// Arithmetic on it wraps, as the IR's does.
struct LinearForm {
  llvm::SmallMapVector<Value, int64_t, 4> terms;
  int64_t constant = 0;

  /// Adds `factor` times `other`.
  LinearForm &add(const LinearForm &other, int64_t factor = 1);
  LinearForm &add(Value atom, int64_t factor);
  bool isConstant() const { return terms.empty(); }
};

/// Answers for scalars, and for all the elements of a tile at once. It remembers its answers, so it
/// must not outlive a value that it was asked about.
class IndexAnalysis {
public:
  /// An i64 as a sum. `x / c * c + x % c` comes back as `x`.
  LinearForm getForm(Value value);
  /// Replaces each `x / c * c + x % c` in `form` by `x`.
  void recombine(LinearForm &form);

  /// Holds for integers of any width. An `i1` is 0 or 1, so this also decides comparisons.
  Interval getRange(Value value);
  Interval getRange(const LinearForm &form);

  /// A number that divides the value. For 0 it is 0, which `std::gcd` takes as "any".
  int64_t getDivisor(Value value);
  int64_t getDivisor(const LinearForm &form);

  /// Whether `lhs < rhs` always holds. It knows that an index is below a run-time extent.
  bool isLess(Value lhs, Value rhs);

private:
  /// At least `form`, with the extents of its indices in their place.
  LinearForm getHighest(const LinearForm &form);
  LinearForm computeForm(Value value);
  Interval computeRange(Value value);
  Interval computeComparison(arith::CmpIOp comparison);
  int64_t computeDivisor(Value atom);

  DenseMap<Value, LinearForm> forms;
  DenseMap<Value, Interval> ranges;
  DenseMap<Value, int64_t> divisors;
};

/// The scalar or smaller tile that `value` repeats, or itself.
Value stripBroadcasts(Value value);

/// The loop that `value` counts the steps of, or null. Upstream's `getForInductionVarOwner` also
/// gives the loop for a value that it carries.
scf::ForOp getCountedLoop(Value value);

/// The value of an integer constant, or of a tile filled with one.
std::optional<int64_t> matchInteger(Value value);

} // namespace mlir::isaac

#endif // ISAAC_DIALECT_INDEXANALYSIS_H
