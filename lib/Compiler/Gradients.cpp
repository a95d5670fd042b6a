#include "Compiler/Gradients.h"

#include "Compiler/LargeStack.h"
#include "Compiler/Session.h"
#include "Transforms/Gradient/Gradient.h"
#include "isaac/Error.h"

namespace isaac {

template <typename Derive>
static auto deriveFrom(const Program &program, Derive derive) {
  if (program.problem)
    throw CompileError("'" + program.signature.name + "' is specialised IR, which has no gradient");
  return onLargeStack([&] {
    Session session(program.source, program.fileName);
    return session.check(derive(
        session.module().lookupSymbol<mlir::isaac::GenericKernelOp>(program.signature.name)));
  });
}

bool hasProducts(const Program &program) {
  return !program.problem && deriveFrom(program, mlir::isaac::hasProducts);
}

std::string gradientSource(const Program &program, const std::vector<std::string> &inputs,
                           const std::vector<std::string> &results) {
  return deriveFrom(program, [&](mlir::isaac::GenericKernelOp kernel) {
    return deriveGradient(kernel, inputs, results);
  });
}

std::pair<std::string, std::string> splitGradientSources(const Program &program,
                                                         const Problem &problem,
                                                         const std::vector<std::string> &inputs,
                                                         const std::vector<std::string> &results) {
  return deriveFrom(program, [&](mlir::isaac::GenericKernelOp kernel) {
    return deriveSplitGradient(kernel, inputs, results, problem);
  });
}

} // namespace isaac
