#include "Transforms/Program/WideSubscripts.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/FoldingBuilder.h"

namespace mlir::isaac {

constexpr int64_t modest = int64_t(1) << 56;

/// Whether `condition` says that `subscript` is at least 0 or, given an `extent`, below that.
static bool isBound(Value condition, Value subscript, Value extent) {
  using enum arith::CmpIPredicate;
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (!comparison || comparison.getLhs() != subscript)
    return false;
  std::optional<int64_t> limit = matchInteger(comparison.getRhs());
  return extent ? comparison.getPredicate() == slt &&
                      (comparison.getRhs() == extent || (limit && limit == matchInteger(extent)))
                : comparison.getPredicate() == sge && limit == 0;
}

static void clampSubscript(FoldingBuilder &builder, ReadOp read, OpOperand &subscript,
                           Value extent) {
  IndexAnalysis &analysis = builder.analysis;
  LinearForm rest = builder.form(subscript.get());
  auto *wide = llvm::find_if(rest.terms, [&](auto term) {
    return term.second == 1 && !analysis.getRange(term.first).isWithin(-modest, modest);
  });
  if (wide == rest.terms.end())
    return;
  Value atom = wide->first;
  rest.terms.erase(wide);
  SmallVector<Value> conditions = getConjuncts(read.getMask());
  for (Value limit : {Value(), extent}) {
    auto *bound = llvm::find_if(conditions,
                                [&](Value each) { return isBound(each, subscript.get(), limit); });
    if (bound == conditions.end())
      return;
    conditions.erase(bound);
  }
  Interval others = analysis.getRange(rest), size = analysis.getRange(extent);
  if (!others.isWithin(-modest, modest) || size.max > modest)
    return;
  builder.setInsertionPoint(read);
  atom = builder.min(builder.max(atom, builder.index(-1 - others.max)),
                     builder.index(size.max - others.min));
  subscript.set(builder.materialize(rest.add(builder.form(atom))));
  conditions.push_back(builder.isWithin(subscript.get(), extent));
  read.getMaskMutable().assign(builder.conjoinAll(conditions));
}

/// Past the range of the index that it is compared with, all values of a bound do alike.
static void clampBound(FoldingBuilder &builder, arith::CmpIOp comparison) {
  using enum arith::CmpIPredicate;
  if (!comparison.getLhs().getType().isInteger(64) ||
      !llvm::is_contained({slt, sle, sgt, sge}, comparison.getPredicate()))
    return;
  for (unsigned side : {0, 1}) {
    SmallVector<Value> operands = comparison.getOperands();
    Value index = operands[1 - side], &bound = operands[side];
    Interval range = builder.analysis.getRange(index);
    if (!range.isWithin(-modest, modest) ||
        builder.analysis.getRange(bound).isWithin(-modest, modest) ||
        llvm::none_of(builder.form(index).terms.keys(),
                      [&](Value atom) { return isWalker(atom) && !Dependences(atom).get(bound); }))
      continue;
    builder.setInsertionPoint(comparison);
    bound =
        builder.min(builder.max(bound, builder.index(range.min - 1)), builder.index(range.max + 1));
    return comparison.replaceAllUsesWith(
        builder.compare(comparison.getPredicate(), operands[0], operands[1]));
  }
}

void clampWideSubscripts(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  SmallVector<ReadOp> masked;
  kernel.walk([&](ReadOp read) {
    if (read.getMask())
      masked.push_back(read);
  });
  for (ReadOp read : masked)
    for (auto [dimension, extent] : llvm::enumerate(getArrayExtents(read.getArray())))
      clampSubscript(builder, read, read.getSubscriptsMutable()[dimension], extent);
  SmallVector<arith::CmpIOp> comparisons;
  kernel.walk([&](arith::CmpIOp comparison) { comparisons.push_back(comparison); });
  for (arith::CmpIOp comparison : comparisons)
    clampBound(builder, comparison);
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
