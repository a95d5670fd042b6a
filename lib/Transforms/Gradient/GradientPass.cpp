#include "Frontend/Frontend.h"
#include "Transforms/Gradient/Gradient.h"
#include "Transforms/Gradient/Passes.h"
#include "dialect/Ops.h"

namespace mlir::isaac {

#define GEN_PASS_DEF_GRADIENT
#include "Transforms/Gradient/Passes.h.inc"

namespace {

struct GradientPass : impl::GradientBase<GradientPass> {
  using Base::Base;

  void runOnOperation() override {
    for (GenericKernelOp kernel : llvm::to_vector(getOperation().getOps<GenericKernelOp>())) {
      FailureOr<std::string> source =
          problem.empty() ? deriveGradient(kernel, inputs, results) : split(kernel);
      OwningOpRef<ModuleOp> derived;
      if (succeeded(source))
        derived = importSource(*source, "<gradient>", getContext());
      if (!derived)
        return signalPassFailure();
      for (Operation &op : llvm::make_early_inc_range(*derived->getBody()))
        op.moveBefore(kernel);
      kernel.erase();
    }
  }

  FailureOr<std::string> split(GenericKernelOp kernel) {
    std::string fault;
    std::optional<::isaac::Problem> parsed = ::isaac::Problem::parse(problem.getValue(), fault);
    if (!parsed)
      return emitError(kernel.getLoc()) << fault;
    auto sources = deriveSplitGradient(kernel, inputs, results, *parsed);
    if (failed(sources))
      return failure();
    return sources->first + sources->second;
  }
};

} // namespace
} // namespace mlir::isaac
