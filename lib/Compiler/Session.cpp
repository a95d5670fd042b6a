#include "Compiler/Session.h"

#include "Compiler/CapturedErrors.h"
#include "Compiler/Interface.h"
#include "Compiler/Registration.h"
#include "Frontend/Frontend.h"
#include "Transforms/Specialize/Passes.h"
#include "isaac/Error.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/Process.h"

namespace isaac {
namespace {

/// MLIR's pipeline parser recurses at each parenthesis.
constexpr size_t maxScheduleBytes = 1 << 20;
constexpr size_t maxScheduleParentheses = 256;

void parsePipeline(llvm::StringRef text, mlir::PassManager &passes) {
  std::string message;
  llvm::raw_string_ostream stream(message);
  bool isValid = false;
  // LLVM tells only standard error which value it couldn't parse.
  std::string printed = captureErrors(
      [&] { isValid = mlir::succeeded(mlir::parsePassPipeline(text, passes, stream)); });
  if (isValid)
    return;
  llvm::StringRef reason = llvm::StringRef(message).trim();
  reason.consume_front("<Pass-Options-Parser>: ");
  if (reason.starts_with("MLIR Textual PassPipeline Parser"))
    reason = reason.split("error: ").second;
  // That reads "PROGRAM: for the --NAME option: ...".
  llvm::StringRef option = llvm::StringRef(printed).split("for the --").second.split(' ').first;
  if (!option.empty())
    throw CompileError("invalid schedule: the option '" + option.str() +
                       "' has a value of the wrong kind: " + reason.str());
  throw CompileError("invalid schedule: " + reason.str());
}

/// The other passes have their fixed places before and after a schedule.
bool belongsInSchedule(llvm::StringRef pass) {
  return llvm::is_contained({"isaac-normalize", "isaac-index", "isaac-recognize", "isaac-rewrite",
                             "isaac-combine", "isaac-fuse", "isaac-tile", "isaac-assign-layouts",
                             "isaac-promote-shared", "isaac-pipeline", "canonicalize", "cse"},
                            pass);
}

struct PassObserver : mlir::PassInstrumentation {
  explicit PassObserver(llvm::function_ref<void(llvm::StringRef)> observe) : observe(observe) {}
  void runBeforePass(mlir::Pass *pass, mlir::Operation *) override { observe(pass->getArgument()); }

  llvm::function_ref<void(llvm::StringRef)> observe;
};

} // namespace

Session::Session(std::shared_ptr<const std::string> text) : source(std::move(text)) {
  registerPasses();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this](const mlir::Diagnostic &diagnostic) { record(diagnostic); });
}

Session::Session(std::shared_ptr<const std::string> text, const std::string &fileName)
    : Session(std::move(text)) {
  import(fileName);
}

void Session::import(const std::string &fileName) {
  owned = isDialectFile(fileName)
              ? mlir::parseSourceString<mlir::ModuleOp>(*source, &context, fileName)
              : mlir::isaac::importSource(*source, fileName, context);
  check(mlir::success(bool(owned)));
}

Session::Session(const Program &program, const Problem &problem) : Session(program.source) {
  if (program.isRegion) {
    owned =
        mlir::parseSourceString<mlir::ModuleOp>(*source, {&context, /*verifyAfterParse=*/false});
    check(mlir::success(bool(owned)));
    return;
  }
  import(program.fileName);
  for (auto kernel : llvm::make_early_inc_range(owned->getOps<mlir::isaac::KernelOp>())) {
    if (kernel.getName() == program.signature.name)
      check(mlir::isaac::adoptInterface(kernel));
    else
      kernel.erase();
  }
  if (program.problem) {
    for (auto other : llvm::make_early_inc_range(owned->getOps<mlir::isaac::GenericKernelOp>()))
      other.erase();
    return;
  }
  mlir::PassManager passes(&context);
  passes.addPass(mlir::isaac::createSpecialize({program.signature.name, problem.str()}));
  run(passes);
}

void Session::record(const mlir::Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
    errors +=
        llvm::StringRef(mlir::isaac::renderDiagnostic(diagnostic, *source)).rtrim().str() + "\n";
  else
    remarks.push_back(diagnostic.str());
}

void Session::check(mlir::LogicalResult result) {
  if (mlir::failed(result))
    throw CompileError(errors.empty() ? "the compiler failed without a reason"
                                      : llvm::StringRef(errors).rtrim().str());
}

void Session::run(mlir::PassManager &passes) {
  static const bool verifiesEachPass = llvm::sys::Process::GetEnv("ISAAC_VERIFY").has_value();
  passes.enableVerifier(verifiesEachPass);
  if (beforeEachPass)
    passes.addInstrumentation(std::make_unique<PassObserver>(beforeEachPass));
  check(passes.run(module()));
}

void Session::run(llvm::StringRef pipeline) {
  mlir::PassManager passes(&context, mlir::ModuleOp::getOperationName(),
                           mlir::PassManager::Nesting::Implicit);
  parsePipeline(pipeline, passes);
  run(passes);
}

void Session::runSchedule(llvm::StringRef schedule) {
  if (schedule.size() > maxScheduleBytes || schedule.count('(') > maxScheduleParentheses)
    throw CompileError("invalid schedule: it is too long");
  mlir::PassManager passes(&context, mlir::ModuleOp::getOperationName(),
                           mlir::PassManager::Nesting::Implicit);
  parsePipeline(schedule, passes);
  for (mlir::Pass &pass : passes.getPasses()) {
    if (pass.getArgument().empty())
      throw CompileError("invalid schedule: it must list its passes with nothing around them, "
                         "such as 'builtin.module(...)'");
    if (!belongsInSchedule(pass.getArgument()))
      throw CompileError("invalid schedule: '" + pass.getArgument().str() +
                         "' can't be part of one");
  }
  run(passes);
  check(mlir::verify(module()));
}

} // namespace isaac
