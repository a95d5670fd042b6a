#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Indexed/Passes.h"
#include "Transforms/Indexed/Primitives.h"
#include "Transforms/Indexed/Rewrites.h"
#include "dialect/Combiner.h"
#include "dialect/Contains.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_INDEX
#include "Transforms/Indexed/Passes.h.inc"

double countMost(IndexAnalysis &analysis, ValueRange indices) {
  double count = 1;
  for (Value index : indices)
    count *= double(analysis.getRange(getIndexExtent(index)).max);
  return count;
}

Value multiplyExtents(FoldingBuilder &builder, ValueRange indices) {
  Value count = builder.index(1);
  for (Value index : indices)
    count = builder.mul(count, getIndexExtent(index));
  return count;
}

Values getExtents(ValueRange indices) { return llvm::map_to_vector(indices, getIndexExtent); }

Values unflatten(FoldingBuilder &builder, Value number, ValueRange extents) {
  Values radices = extents;
  std::ranges::reverse(radices);
  Values digits = builder.getDigits(number, radices);
  std::ranges::reverse(digits);
  return digits;
}

Values filterIndices(ValueRange indices, ValueRange values, bool used) {
  Dependences dependences(indices);
  SourceSet set = dependences.get(values);
  Values kept;
  for (auto [number, index] : llvm::enumerate(indices))
    if ((number >= Dependences::maxSources || (set >> number & 1)) == used)
      kept.push_back(index);
  return kept;
}

Value orTrue(FoldingBuilder &builder, Value mask) {
  return mask ? mask : builder.constant(builder.getBoolAttr(true));
}

void fillScope(FoldingBuilder &builder, Operation *scope,
               function_ref<Values(ValueRange)> buildYielded) {
  OpBuilder::InsertionGuard restore(builder);
  Block &block = scope->getRegion(0).front();
  builder.setInsertionPointToEnd(&block);
  YieldOp::create(builder, buildYielded(block.getArguments()));
}

Values keepTerms(FoldingBuilder &builder, Value condition, ValueRange terms,
                 ArrayRef<Combiner> combiners) {
  Values kept;
  for (auto [term, identity] : llvm::zip(terms, getIdentities(combiners, terms.getTypes())))
    kept.push_back(builder.select(condition, term, builder.constant(identity)));
  return kept;
}

namespace {

/// Gives `rewrite` each such op, inner ones first, and a builder before it.
template <typename Op>
void rewriteEach(KernelOp kernel, function_ref<void(FoldingBuilder &, Op)> rewrite) {
  SmallVector<Op> ops;
  kernel.walk([&](Op op) { ops.push_back(op); });
  if (ops.empty())
    return;
  FoldingBuilder builder(&kernel.getBody()->front());
  for (Op op : ops) {
    builder.setInsertionPoint(op);
    builder.setLoc(op.getLoc());
    rewrite(builder, op);
  }
  eraseDeadOps(kernel);
}

bool isOwnReduction(ReduceOp reduce) {
  return isa<MapOp>(reduce->getParentOp()) && !reduce.getGuard() && !hasProduct(reduce) &&
         reduce.getOps<IndexScope>().empty();
}

struct IndexPass : impl::IndexBase<IndexPass> {
  using IndexBase::IndexBase;

  void runOnOperation() override {
    if (waste < 0 || rows < 0 || rows > 1024 || group < 0 || group == 1 || group > 4096) {
      getOperation().emitError(
          "'waste' must be 0 or more, 'rows' 0 to 1024, and 'group' 0 or 2 to 4096");
      return signalPassFailure();
    }
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (containsOp<IndexScope>(kernel, [](IndexScope scope) {
            return !isa<MapOp, ReduceOp>(*scope) &&
                   (!isa<MapOp>(scope->getParentOp()) ||
                    !scope.getBlock().getOps<IndexScope>().empty());
          })) {
        kernel.emitError("isaac-index runs after isaac-normalize and before isaac-fuse");
        return signalPassFailure();
      }
      rewriteEach<RankOp>(kernel,
                          [&](auto &builder, auto rank) { narrowRank(builder, rank, group); });
      rewriteEach<ScatterOp>(kernel, resolveScatter);
      rewriteEach<ReduceOp>(kernel, [&](FoldingBuilder &builder, ReduceOp reduce) {
        if (isOwnReduction(reduce) && !rewriteKeyed(&builder, reduce, waste))
          rewriteScan(&builder, reduce, waste);
      });
      rewriteGrouped(kernel, {waste, rows, gather}, /*rewrites=*/true);
      // Reductions by one key have sorted it alike.
      mergeEqualOps(kernel);
    }
  }
};

} // namespace

void exposeIndexing(KernelOp kernel) {
  rewriteEach<RankOp>(kernel, extractRank);
  rewriteEach<ScatterOp>(kernel, gatherScatter);
  rewriteEach<ReduceOp>(kernel, solveEqualities);
}

SmallVector<std::string> proposeIndexing(ModuleOp module) {
  // Up to this waste, a plain loop or a product with zeros and ones may still be the fastest.
  constexpr int64_t bearableWaste = 128;
  const int64_t usualWaste = IndexOptions().waste;
  bool hasGroups = false;
  auto rewritesAny = [&](int64_t waste) {
    bool groups = containsOp<KernelOp>(module, [&](KernelOp kernel) {
      return rewriteGrouped(kernel, {waste}, /*rewrites=*/false);
    });
    hasGroups |= groups;
    return groups || containsOp<ReduceOp>(module, [&](ReduceOp reduce) {
             return isOwnReduction(reduce) &&
                    (rewriteKeyed(nullptr, reduce, waste) || rewriteScan(nullptr, reduce, waste));
           });
  };
  bool hasPrimitive = containsOp<MapOp>(module, [](MapOp map) { return bool(getPrimitive(map)); });
  if (!rewritesAny(usualWaste) && !hasPrimitive)
    return {""};
  SmallVector<std::string> passes{"isaac-index"};
  if (hasGroups)
    passes.emplace_back("isaac-index{gather=true}");
  if (containsOp<RankOp>(module) && containsOp<ReduceOp>(module))
    passes.emplace_back("isaac-index{group=256}");
  passes.push_back(hasPrimitive || rewritesAny(bearableWaste)
                       ? "isaac-index{waste=" + std::to_string(bearableWaste) + "}"
                       : "");
  return passes;
}

} // namespace mlir::isaac
