#include "Compiler/Tools.h"

#include "Compiler/Registration.h"
#include "Frontend/Frontend.h"
#include "Target/ModuleGpu.h"
#include "Target/Ptx.h"
#include "Transforms/Gradient/Gradient.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "llvm/Support/SourceMgr.h"

namespace isaac {
namespace {

/// LLVM gives up on some input, such as an instruction that the GPU lacks, by aborting.
void exitOnFatalErrors() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    llvm::errs() << "error: " << reason << "\n";
    std::_Exit(EXIT_FAILURE);
  });
}

mlir::OwningOpRef<mlir::Operation *> importFile(llvm::SourceMgr &files, mlir::MLIRContext *context,
                                                llvm::StringRef gpuName) {
  const llvm::MemoryBuffer *file = files.getMemoryBuffer(files.getMainFileID());
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::isaac::importSource(file->getBuffer(), file->getBufferIdentifier(), *context);
  if (module && !gpuName.empty()) {
    (*module)->setAttr(gpuAttributeName, mlir::StringAttr::get(context, gpuName));
    if (mlir::failed(getGpu(*module)))
      return nullptr;
  }
  return module;
}

mlir::LogicalResult printPtx(mlir::ModuleOp module, llvm::raw_ostream &output) {
  mlir::FailureOr<std::string> ptx = translateToPtx(module);
  if (mlir::succeeded(ptx))
    output << *ptx;
  return ptx;
}

mlir::LogicalResult printSource(mlir::ModuleOp module, llvm::raw_ostream &output) {
  for (auto kernel : module.getOps<mlir::isaac::GenericKernelOp>()) {
    mlir::FailureOr<std::string> source = mlir::isaac::exportSource(kernel);
    if (mlir::failed(source))
      return mlir::failure();
    output << *source;
  }
  return mlir::success();
}

} // namespace

int optMain(int argc, char **argv) {
  exitOnFatalErrors();
  registerPasses();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Runs ISAAC's passes\n", registry));
}

int translateMain(int argc, char **argv) {
  exitOnFatalErrors();
  llvm::cl::opt<std::string> gpu("arch", llvm::cl::desc("The GPU that an imported module is for"),
                                 llvm::cl::value_desc("sm_90a"));
  mlir::TranslateToMLIRRegistration importer(
      "import-isaac", "Import ISAAC source",
      [&](llvm::SourceMgr &files, mlir::MLIRContext *context) {
        return importFile(files, context, gpu);
      },
      registerDialects);
  mlir::TranslateFromMLIRRegistration printer(
      "export-isaac", "Print generic kernels as ISAAC source", printSource, registerDialects);
  mlir::TranslateFromMLIRRegistration exporter(
      "mlir-to-ptx", "Turn the llvm and nvvm dialects into PTX", printPtx, registerDialects);
  return mlir::asMainReturnCode(
      mlir::mlirTranslateMain(argc, argv, "Imports ISAAC source, and emits PTX\n"));
}

} // namespace isaac
