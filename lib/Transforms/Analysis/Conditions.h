// Masks as conjunctions, and comparisons of indices in one normal form.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_CONDITIONS_H
#define ISAAC_TRANSFORMS_ANALYSIS_CONDITIONS_H

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac {

/// The conditions that `mask` is the `and` of. A null mask has none.
SmallVector<Value> getConjuncts(Value mask);
/// Conditions without which `value` is zero, from at most `budget` ops back.
SmallVector<Value> getSupport(Value value, unsigned budget = 16);

/// The range of `sum`, less the ends where all of `values` are zero.
Interval getSupportedRange(IndexAnalysis &analysis, const LinearForm &sum, ValueRange values);

/// A form that is negative exactly where `lhs < rhs + slack`, unless that could wrap. Its constant
/// is rounded as far as the other terms' divisor allows, so the elements of an aligned vector get
/// equal forms.
std::optional<LinearForm> getLessForm(IndexAnalysis &analysis, Value lhs, Value rhs,
                                      int64_t slack = 0);

/// The same for a signed comparison.
std::optional<LinearForm> getConditionForm(IndexAnalysis &analysis, Value condition);

/// The forms for `0 <= subscript` and `subscript < extent`, where they can't wrap.
SmallVector<LinearForm, 2> getBoundsForms(IndexAnalysis &analysis, Value subscript, Value extent);

bool isSameForm(const LinearForm &lhs, const LinearForm &rhs);

/// Whether `condition` has one of these `forms`.
bool hasFormAmong(IndexAnalysis &analysis, Value condition, ArrayRef<LinearForm> forms);

/// Whether the conditions `stronger` have every conjunct of `weaker`, or the same with a tighter
/// bound.
bool implies(IndexAnalysis &analysis, ArrayRef<Value> stronger, Value weaker);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_CONDITIONS_H
