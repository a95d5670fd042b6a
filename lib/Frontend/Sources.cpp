#include "Frontend/Sources.h"

#include "Library/StockFiles.h"

namespace mlir::isaac::frontend {

LogicalResult FileScope::define(const FileSyntax &syntax) {
  for (const FunctionSyntax &function : syntax.functions)
    if (!functions.try_emplace(function.name.text, &function).second)
      return file.error(function.name.position)
             << "the function '" << function.name.text << "' is already defined";
  for (const KernelSyntax &kernel : syntax.kernels)
    if (!kernels.try_emplace(kernel.name.text, &kernel).second)
      return file.error(kernel.name.position)
             << "the kernel '" << kernel.name.text << "' is already defined";
  return success();
}

std::optional<Sources::Callee> Sources::findKernel(FileScope &from, StringRef name) {
  if (const KernelSyntax *kernel = from.kernels.lookup(name))
    return Callee{&from, kernel};
  for (auto [fileName, text] : ::isaac::stockFiles().subspan(stock.size())) {
    SourceFile file(text, StringAttr::get(own.file.getContext(), fileName));
    Stock &added = stock.emplace_back(FileScope{file, fileName});
    if (failed(parse(file, added.syntax)) || failed(added.scope.define(added.syntax)))
      return std::nullopt;
  }
  for (Stock &file : stock)
    if (const KernelSyntax *kernel = file.scope.kernels.lookup(name))
      return Callee{&file.scope, kernel};
  return std::nullopt;
}

} // namespace mlir::isaac::frontend
