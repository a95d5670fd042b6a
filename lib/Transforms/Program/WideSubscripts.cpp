#include "Transforms/Program/WideSubscripts.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/FoldingBuilder.h"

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
  eraseDeadOps(kernel);
}

} // namespace mlir::isaac
