#include "Transforms/Program/Indices.h"

#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"

namespace mlir::isaac {
namespace {

constexpr int64_t maxUnrolledTerms = 4;

/// Whether `reduce` subtracts its index `tap` from one of its results' indices.
bool isSubtracted(IndexAnalysis &analysis, ReduceOp reduce, Value tap) {
  SmallVector<Value> outer = getEnclosingIndices(reduce);
  return llvm::any_of(reduce.getBlock(), [&](Operation &op) {
    if (!isa<arith::AddIOp, arith::SubIOp>(op) || !op.getResult(0).getType().isInteger(64))
      return false;
    LinearForm form = analysis.getForm(op.getResult(0));
    return form.terms.lookup(tap) < 0 &&
           llvm::any_of(outer, [&](Value index) { return form.terms.lookup(index) > 0; });
  });
}

} // namespace

void reverseTaps(KernelOp kernel) {
  kernel.walk([](ReduceOp reduce) {
    auto filter = reduce.getTerms().front().getDefiningOp<arith::SelectOp>();
    // A depthwise filter is no contraction, but may become one.
    if (!Contraction::match(reduce) &&
        (reduce.getIndices().size() < 2 ||
         getProducts(filter ? filter.getTrueValue() : reduce.getTerms().front()).empty()))
      return;
    IndexAnalysis analysis;
    auto taps = llvm::filter_to_vector(reduce.getIndices(), [&](Value index) {
      return matchInteger(getIndexExtent(index)) && isSubtracted(analysis, reduce, index);
    });
    auto builder = ImplicitLocOpBuilder::atBlockBegin(reduce.getLoc(), &reduce.getBlock());
    for (Value tap : taps) {
      Value last =
          arith::ConstantIntOp::create(builder, *matchInteger(getIndexExtent(tap)) - 1, 64);
      auto reversed = arith::SubIOp::create(builder, last, tap);
      tap.replaceAllUsesExcept(reversed, reversed);
    }
  });
}

bool unrollShortSums(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  bool changed = false;
  for (MapOp map : kernel.getOps<MapOp>()) {
    ReduceOp reduce = getReduction(map);
    if (!reduce || reduce.getExtents().size() != 1 || reduce.getNumResults() != 1 ||
        reduce.getCombiners().front() != Combiner::Sum || !isa<FloatType>(reduce.getType(0)))
      continue;
    int64_t count = matchInteger(reduce.getExtents().front()).value_or(0);
    if (count < 1 || count > maxUnrolledTerms || llvm::none_of(map->getUsers(), [&](auto *user) {
          return isa<ReduceOp>(user->getParentOp()) &&
                 getEnclosingIndices(user).size() > map.getIndices().size() &&
                 map.getIndices().size() > 1;
        }))
      continue;
    builder.setInsertionPoint(reduce);
    builder.setLoc(reduce.getLoc());
    Value total = builder.zero(reduce.getType(0));
    for (int64_t term : llvm::seq(count)) {
      Cloner cloner(builder, reduce.getIndices(), builder.index(term));
      cloner.mapping.map(getInputs(reduce), getInputs(reduce));
      total = builder.make<arith::AddFOp>(total, cloner.clone(reduce.getTerms().front()));
    }
    reduce.getResult(0).replaceAllUsesWith(total);
    changed = true;
  }
  eraseDeadOps(kernel);
  return changed;
}

} // namespace mlir::isaac
