#include "Frontend/Importer.h"

#include "Frontend/KernelImporter.h"

namespace mlir::isaac::frontend {
namespace {

GenericKernelOp createKernel(OpBuilder &builder, Location loc, StringRef name,
                             ArrayRef<Token> typeVariables) {
  auto names = llvm::map_to_vector(typeVariables, [](const Token &token) { return token.text; });
  auto kernel = GenericKernelOp::create(builder, loc, name,
                                        names.empty() ? nullptr : builder.getStrArrayAttr(names));
  kernel.getRegion().emplaceBlock();
  return kernel;
}

} // namespace

LogicalResult importFile(const SourceFile &file, const FileSyntax &syntax, ModuleOp module) {
  Sources sources(file);
  if (failed(sources.getOwn().define(syntax)))
    return failure();

  OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
  for (const KernelSyntax &kernel : syntax.kernels) {
    GenericKernelOp op = createKernel(builder, file.locate(kernel.name.position), kernel.name.text,
                                      kernel.typeVariables);
    if (failed(KernelImporter(sources, op).importKernel(kernel)))
      return failure();
  }

  // Callers usually follow what they call, so going backwards inlines each body fewer times.
  for (const FunctionSyntax &function : llvm::reverse(syntax.functions)) {
    if (sources.getOwn().inlined.contains(&function))
      continue;
    OpBuilder detached(module.getContext());
    OwningOpRef<GenericKernelOp> scratch =
        createKernel(detached, module.getLoc(), function.name.text, {});
    if (failed(KernelImporter(sources, *scratch).checkFunction(function)))
      return failure();
  }
  return success();
}

} // namespace mlir::isaac::frontend
