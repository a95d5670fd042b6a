#include "Target/Ptx.h"

#include "Target/Assembler.h"
#include "Target/Backends.h"
#include "Target/Libdevice.h"
#include "Target/ModuleGpu.h"
#include "Target/Optimize.h"

#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

namespace isaac {
namespace {

/// The oldest PTX that has every architecture of the table.
constexpr llvm::StringLiteral ptxVersion = "+ptx87";

std::unique_ptr<llvm::TargetMachine> createMachine(const Gpu &gpu) {
  llvm::Triple triple("nvptx64-nvidia-cuda");
  initializeBackends();
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, error);
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      triple, gpu.arch, ptxVersion, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

/// Inline PTX may hold an instruction that a warp must reach together, so LLVM may not copy it
/// into the arms of a branch.
void markInlinePtxConvergent(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction))
        if (call->isInlineAsm() && call->mayHaveSideEffects())
          call->setConvergent();
}

/// Without a handler, LLVM ends the process on an error.
struct ErrorCollector : llvm::DiagnosticHandler {
  explicit ErrorCollector(std::string &errors) : errors(errors) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &diagnostic) override {
    if (diagnostic.getSeverity() == llvm::DS_Error) {
      llvm::DiagnosticPrinterRawOStream printer(errors);
      diagnostic.print(printer);
      errors << "\n";
    }
    return true;
  }

  llvm::raw_string_ostream errors;
};

std::string emitPtx(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(ptx);
}

LogicalResult addLineInfo(ModuleOp module) {
  PassManager passes(module.getContext());
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass({LLVM::DIEmissionKind::DebugDirectivesOnly}));
  return passes.run(module);
}

} // namespace

void registerLlvmTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

FailureOr<std::string> translateToPtx(ModuleOp module) {
  FailureOr<Gpu> gpu = getGpu(module);
  if (failed(gpu) || (wantsLineInfo() && failed(addLineInfo(module))))
    return failure();
  std::string errors;
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<ErrorCollector>(errors));
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context, "isaac");
  if (!code)
    return failure();

  std::unique_ptr<llvm::TargetMachine> machine = createMachine(*gpu);
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  markInlinePtxConvergent(*code);
  if (llvm::Error error = linkLibdevice(*code))
    return emitError(module.getLoc()) << llvm::toString(std::move(error));
  optimize(*code, *machine);
  std::string ptx = emitPtx(*code, *machine);
  if (!errors.empty())
    return emitError(module.getLoc()) << StringRef(errors).rtrim();
  return ptx;
}

} // namespace isaac
