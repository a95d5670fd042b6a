// Any bytes must give either a diagnostic or a kernel that verifies, before and after specializing.
#include "Execution/Problem.h"
#include "Frontend/Frontend.h"
#include "Transforms/Specialize/Passes.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/xxhash.h"

#include <random>

namespace mlir::isaac {
namespace {

using ::isaac::Problem;

Problem drawProblem(const ::isaac::Signature &signature, std::mt19937_64 &random) {
  constexpr std::array<Problem::Value, 6> extents = {
      {{0, 0, 1}, {1, 1, 1}, {7, 7, 1}, {64, 64, 1}, {0, 1000, 1}, {8, int64_t{1} << 40, 8}}};
  Problem problem;
  for (const std::string &variable : signature.typeVariables)
    problem.types[variable] =
        static_cast<::isaac::ElementType>(random() % ::isaac::numElementTypes);
  for (const ::isaac::Signature::Symbol &symbol : signature.symbols)
    problem.symbols[symbol.name] = extents[random() % extents.size()];
  return problem;
}

void compile(StringRef source) {
  // A context keeps every location that it has seen, so each input gets its own.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  std::string errors;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { errors += renderDiagnostic(diagnostic, source); });
  auto check = [&](bool succeeded, ModuleOp module) {
    if (succeeded ? failed(verify(module)) || !errors.empty() : errors.empty())
      llvm::report_fatal_error("the result and the diagnostics disagree: " + Twine(errors));
    return succeeded;
  };

  OwningOpRef<ModuleOp> module = importSource(source, "fuzz.isaac", context);
  if (!check(static_cast<bool>(module), *module) || module->getBody()->empty())
    return;
  ::isaac::Signature signature = readSignature(cast<GenericKernelOp>(module->getBody()->back()))
                                     .value_or(::isaac::Signature());
  std::mt19937_64 random(llvm::xxh3_64bits(source));
  PassManager passes(&context);
  passes.enableVerifier(false);
  passes.addPass(createSpecialize({signature.name, drawProblem(signature, random).str()}));
  check(succeeded(passes.run(*module)), *module);
}

} // namespace
} // namespace mlir::isaac

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)

/// LLVM's allocators poison memory in its headers, and its uninstrumented libraries never unpoison.
extern "C" const char *__asan_default_options() { return "allow_user_poisoning=0"; }

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  mlir::isaac::compile({data, size});
  return 0;
}

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
