// The definitions that a source may use: its own, and the stock kernels.

#ifndef ISAAC_FRONTEND_SOURCES_H
#define ISAAC_FRONTEND_SOURCES_H

#include "Frontend/Syntax.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::isaac::frontend {

/// What the kernels of a file share.
struct FileScope {
  /// Takes in the definitions of `syntax`, and reports a name that two have.
  LogicalResult define(const FileSyntax &syntax);

  SourceFile file;
  /// Empty for the user's file.
  StringRef stockName;
  llvm::StringMap<const FunctionSyntax *> functions;
  llvm::StringMap<const KernelSyntax *> kernels;
  /// The functions whose bodies have been inlined, and so checked.
  DenseSet<const FunctionSyntax *> inlined;
};

class Sources {
public:
  struct Callee {
    FileScope *scope;
    const KernelSyntax *syntax;
  };

  explicit Sources(const SourceFile &file) : own{file} {}

  FileScope &getOwn() { return own; }
  /// The kernel of that name in `from`, else the stock one.
  std::optional<Callee> findKernel(FileScope &from, StringRef name);

  /// How many have been imported.
  size_t terms = 0;

private:
  struct Stock {
    FileScope scope;
    FileSyntax syntax;
  };

  FileScope own;
  /// Parsed when a name is first looked for.
  std::deque<Stock> stock;
};

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_SOURCES_H
