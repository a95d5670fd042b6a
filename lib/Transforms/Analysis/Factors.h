// The terms of a sum as sets of factors, whatever their order and grouping in the source.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_FACTORS_H
#define ISAAC_TRANSFORMS_ANALYSIS_FACTORS_H

#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Magnitude.h"

namespace mlir::isaac {

/// Bit `i` stands for factor `i`.
using FactorSet = uint64_t;

struct Factor {
  enum Kind : uint8_t { Times, Over, Negation };

  /// Null for a negation.
  Value value;
  Kind kind = Times;
  SourceSet indices = 0;
  /// Of what it multiplies by.
  Magnitude magnitude;
  /// How many products the source has around it.
  unsigned depth = 0;
};

/// `where(k <= m, 2 * a[m, k] * b[k, n], 0) / s[n]` has the factors 2, `a`, `b` and over `s`, and
/// the filter `k <= m`. A zero that meets another factor of the summed indices is no filter, since
/// that factor may be NaN, so such a `where` stays one factor.
class Factors {
public:
  /// The sets number the indices around `reduce`, and then its own. They must be fewer than 64.
  explicit Factors(ReduceOp reduce);

  struct Term {
    FactorSet factors = 0;
    /// Outside any of them the term is zero.
    SmallVector<Value> filters;
  };
  /// Finds the factors of `term`, at most `most` of them.
  Term add(Value term, unsigned most);
  /// Takes the two operands of `product` as they stand.
  std::array<FactorSet, 2> addOperands(Value product);

  const Factor &operator[](size_t number) const { return factors[number]; }
  size_t size() const { return factors.size(); }
  FactorSet filter(FactorSet set, function_ref<bool(const Factor &)> keeps) const;
  /// Those of `set` that have none of `indices`.
  FactorSet without(FactorSet set, SourceSet indices) const {
    return filter(set, [&](const Factor &factor) { return !(factor.indices & indices); });
  }
  /// The factors of `set`, put together where they have the same indices.
  SmallVector<FactorSet> groupByIndices(FactorSet set) const;
  SourceSet getIndices(FactorSet set) const;
  SourceSet getIndices(Value value) const { return dependences.get(value); }
  /// The values that `indices` take together, where a run-time extent counts as a large one.
  double countPoints(SourceSet indices) const;
  Magnitude getMagnitude(FactorSet set) const;
  /// The source's own product of just these factors, or null.
  Value getWritten(FactorSet set) const { return written.lookup(set); }

  mutable ReduceOp reduce;
  SmallVector<Value> indices;
  SourceSet summed = 0;

private:
  FactorSet addFactor(Value value, Factor::Kind kind, unsigned depth);
  /// Without `filters`, a choice is one factor.
  FactorSet open(Value value, unsigned depth, unsigned &room, SmallVector<Value> *filters);

  SmallVector<Factor> factors;
  DenseMap<FactorSet, Value> written;
  mutable Dependences dependences;
  mutable IndexAnalysis analysis;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_FACTORS_H
