// One module on its way through the compiler. This is where diagnostics become exceptions.
#ifndef ISAAC_COMPILER_SESSION_H
#define ISAAC_COMPILER_SESSION_H

#include "Compiler/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace isaac {

/// Every call that can fail throws CompileError, from outside MLIR's frames.
class Session {
public:
  /// Imports all the kernels of a source file.
  Session(std::shared_ptr<const std::string> source, const std::string &fileName);
  /// Imports one kernel, and specialises it.
  Session(const Program &program, const Problem &problem);

  mlir::ModuleOp module() { return region ? region : *owned; }
  /// Has `module` give, and the passes run on, a module inside the whole one, or again that one.
  void enter(mlir::ModuleOp inner) { region = inner; }

  /// Runs a pipeline of the compiler's own.
  void run(llvm::StringRef pipeline);
  /// Runs a pipeline that a user may have written.
  void runSchedule(llvm::StringRef schedule);

  /// Throws what has been reported, unless `result` is a success.
  void check(mlir::LogicalResult result);

  template <typename T>
  T check(mlir::FailureOr<T> result) {
    check(mlir::LogicalResult(result));
    return std::move(*result);
  }

  std::vector<std::string> takeRemarks() { return std::move(remarks); }

  /// If set, is given the name of each pass that is about to run.
  std::function<void(llvm::StringRef)> beforeEachPass;

private:
  explicit Session(std::shared_ptr<const std::string> text);

  void import(const std::string &fileName);
  void record(const mlir::Diagnostic &diagnostic);
  void run(mlir::PassManager &passes);

  std::shared_ptr<const std::string> source;
  std::string errors;
  std::vector<std::string> remarks;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> owned;
  mlir::ModuleOp region;
};

} // namespace isaac

#endif // ISAAC_COMPILER_SESSION_H
