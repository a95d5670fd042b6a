#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/Weight.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Passes.h"
#include "Transforms/Program/DecodedProducts.h"
#include "Transforms/Program/IntegerFactors.h"
#include "Transforms/Program/MultiplyAdds.h"
#include "Transforms/Program/OnePass.h"
#include "Transforms/Program/Products.h"
#include "Transforms/Program/Roundings.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_RECOGNIZE
#include "Transforms/Passes.h.inc"

namespace {

/// A loop in which one product weighs another needs the 16-bit tensor cores, even for a single row.
bool isInChain(MapOp map) {
  return getWeight(getReduction(map)) || llvm::any_of(map->getUsers(), [](Operation *user) {
           auto reader = user->getParentOfType<ReduceOp>();
           return reader && getWeight(reader) && hasProduct(reader);
         });
}

struct RecognizePass : impl::RecognizeBase<RecognizePass> {
  using RecognizeBase::RecognizeBase;

  static void raiseProducts(KernelOp kernel, const ::isaac::Gpu &gpu) {
    DenseSet<Operation *> coarse = findCoarseReductions(kernel);
    FoldingBuilder builder(&kernel.getBody()->front());
    // A sum of blocks takes in the sum that it reads, and so comes first.
    auto maps = llvm::to_vector(kernel.getOps<MapOp>());
    for (MapOp map : llvm::reverse(maps)) {
      ReduceOp reduce = getReduction(map);
      if (!reduce)
        continue;
      builder.setLoc(reduce.getLoc());
      convertFactorsApart(builder, reduce);
      bool isChained = isInChain(map);
      RaiseOptions options{.allowsFp8 = gpu.hasWgmma && coarse.contains(reduce) && !isChained,
                           .mayBeVector = (gpu.hasWgmma && decodesMatrix(reduce)) || isChained};
      std::optional<SumOfProducts> sum =
          SumOfProducts::match(reduce, {.mayBeVector = options.mayBeVector});
      if (!sum ||
          !(raiseExactProducts(builder, *sum, options) || raiseShiftedProducts(builder, *sum)))
        raiseBlockScaledProducts(builder, reduce, options);
    }
  }

  void runOnOperation() override {
    FailureOr<::isaac::Gpu> gpu = ::isaac::getGpu(getOperation());
    if (failed(gpu))
      return signalPassFailure();
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (online) {
        for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
          weighExponentials(map);
        FoldingBuilder builder(&kernel.getBody()->front());
        for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
          mergeSumOfSquares(builder, map);
        eraseDeadOps(kernel);
      }
      if (products)
        raiseProducts(kernel, *gpu);
      eraseDeadOps(kernel);
      fuseMultiplyAdds(kernel);
      markApproximations(kernel);
    }
  }
};

} // namespace
} // namespace mlir::isaac
