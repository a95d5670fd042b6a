#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Cloner.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Passes.h"
#include "Transforms/Program/OnePass.h"
#include "Transforms/Program/Products.h"
#include "dialect/TileOps.h"
#include "mlir/IR/Iterators.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_RECOGNIZE
#include "Transforms/Passes.h.inc"

namespace {

//===------------------------------------------------------------------------------------------===//
// Errors that rounding hides
//===------------------------------------------------------------------------------------------===//

/// Finds the values that are only ever rounded to 16 bits or fewer.
class Roundings {
public:
  /// With `throughAnything`, also by way of sums and functions, which may magnify an error.
  explicit Roundings(bool throughAnything) : throughAnything(throughAnything) {}

  bool hideErrorsOf(Value value) {
    if (auto known = hidden.find(value); known != hidden.end())
      return known->second;
    bool answer = llvm::all_of(value.getUses(), [&](OpOperand &use) { return hides(use); });
    return hidden[value] = answer;
  }

private:
  bool hides(OpOperand &use) {
    Operation *user = use.getOwner();
    // Exponentials are positive, so their sum has no more relative error than they have.
    auto reduce = dyn_cast<ReduceOp>(user->getParentOp());
    bool addsUp =
        reduce && use.get().getDefiningOp<math::ExpOp>() &&
        llvm::all_of(reduce.getCombiners(), [](Combiner c) { return c == Combiner::Sum; });
    if (isa<YieldOp>(user))
      return (throughAnything || addsUp || isa<MapOp>(user->getParentOp())) &&
             hideErrorsOf(user->getParentOp()->getResult(use.getOperandNumber()));
    if (user->getNumResults() != 1 || !isa<FloatType>(user->getResult(0).getType()))
      return false;
    if (isa<ReadOp>(user))
      return hideErrorsOf(user->getResult(0));
    bool keepsRelativeError = isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp,
                                  arith::MaximumFOp, arith::MinimumFOp>(user);
    return user->getResult(0).getType().getIntOrFloatBitWidth() <= 16 ||
           ((keepsRelativeError || throughAnything) && hideErrorsOf(user->getResult(0)));
  }

  bool throughAnything;
  DenseMap<Value, bool> hidden;
};

void markApproximate(KernelOp kernel) {
  Roundings roundings(/*throughAnything=*/false);
  // Users come first, so that the questions never recurse far.
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumResults() != 1 || !op->getResult(0).getType().isF32() ||
        !roundings.hideErrorsOf(op->getResult(0)))
      return;
    auto builtin = dyn_cast<BuiltinOp>(op);
    if (builtin && builtin.getFunction() != Builtin::Tf32)
      builtin.setApproximate(true);
    else if (isa<arith::DivFOp, math::ExpOp, math::TanhOp, math::RsqrtOp>(op))
      op->setAttr(cast<arith::ArithFastMathInterface>(op).getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op->getContext(), arith::FastMathFlags::afn));
  });
}

//===------------------------------------------------------------------------------------------===//
// Fused multiply-adds
//===------------------------------------------------------------------------------------------===//

/// Whether `sum` joins the products of a contraction, and is no part of their factors.
bool addsUpProducts(arith::AddFOp sum) {
  auto reduce = sum->getParentOfType<ReduceOp>();
  std::optional<Contraction> contraction = reduce ? Contraction::match(reduce) : std::nullopt;
  if (std::optional<Unraised> unraised =
          reduce && !contraction ? Unraised::match(reduce) : std::nullopt)
    contraction = unraised->contraction;
  Dependences onSum(sum.getResult());
  return contraction && !onSum.get(contraction->getFactors(/*left=*/true)) &&
         !onSum.get(contraction->getFactors(/*left=*/false));
}

/// Contracts by an addition's own operands alone, so that a formula has one value wherever it
/// stands. A subtraction is left: the residue of `x * s - max(x * s)` could overflow `exp`.
void contract(arith::AddFOp sum) {
  if (addsUpProducts(sum))
    return;
  for (auto [product, addend] :
       {std::pair(sum.getLhs(), sum.getRhs()), {sum.getRhs(), sum.getLhs()}})
    if (auto factors = product.getDefiningOp<arith::MulFOp>();
        factors && !addend.getDefiningOp<arith::NegFOp>()) {
      IRRewriter(sum).replaceOpWithNewOp<math::FmaOp>(sum, factors.getLhs(), factors.getRhs(),
                                                      addend);
      return;
    }
}

struct RecognizePass : impl::RecognizeBase<RecognizePass> {
  using RecognizeBase::RecognizeBase;

  void raiseProducts(KernelOp kernel, const ::isaac::Gpu &gpu) {
    Roundings roundings(/*throughAnything=*/true);
    FoldingBuilder builder(&kernel.getBody()->front());
    for (MapOp map : kernel.getOps<MapOp>()) {
      ReduceOp reduce = getReduction(map);
      if (std::optional<Unraised> sum = reduce ? Unraised::match(reduce) : std::nullopt)
        raiseExactProducts(builder, *sum,
                           gpu.hasWgmma && llvm::all_of(reduce.getResults(), [&](Value result) {
                             return roundings.hideErrorsOf(result);
                           }));
    }
  }

  void runOnOperation() override {
    FailureOr<::isaac::Gpu> gpu = ::isaac::getGpu(getOperation());
    if (failed(gpu))
      return signalPassFailure();
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (online) {
        FoldingBuilder builder(&kernel.getBody()->front());
        for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>())) {
          mergeSumOfExponentials(builder, map);
          mergeSumOfSquares(builder, map);
        }
        eraseDeadOps(kernel);
      }
      if (products)
        raiseProducts(kernel, *gpu);
      eraseDeadOps(kernel);
      kernel.walk(contract);
      eraseDeadOps(kernel);
      markApproximate(kernel);
    }
  }
};

} // namespace
} // namespace mlir::isaac
