#include "Compiler/Registration.h"

#include "Conversion/Passes.h"
#include "Target/Ptx.h"
#include "Transforms/Gradient/Passes.h"
#include "Transforms/Indexed/Passes.h"
#include "Transforms/Passes.h"
#include "Transforms/Regions/Passes.h"
#include "Transforms/Specialize/Passes.h"
#include "dialect/Ops.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/Passes.h"

#include <mutex>

namespace isaac {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::isaac::IsaacDialect, mlir::arith::ArithDialect,
                  mlir::cf::ControlFlowDialect, mlir::math::MathDialect, mlir::scf::SCFDialect>();
  registerLlvmTranslations(registry);
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    mlir::registerCanonicalizerPass();
    mlir::registerCSEPass();
    mlir::isaac::registerGradientPasses();
    mlir::isaac::registerSpecializePasses();
    mlir::isaac::registerRegionsPasses();
    mlir::isaac::registerIndexedPasses();
    mlir::isaac::registerTransformsPasses();
    mlir::isaac::registerPipelines();
    mlir::isaac::registerConversionPasses();
  });
}

} // namespace isaac
