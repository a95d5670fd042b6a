#ifndef ISAAC_COMPILER_CANONICALTEXT_H
#define ISAAC_COMPILER_CANONICALTEXT_H

#include "Frontend/Lexer.h"
#include "mlir/IR/BuiltinAttributes.h"

#include <string>

namespace mlir::isaac {

/// The tokens of one kernel and of the functions that it uses, from a file that parses. Comments,
/// spacing and the rest of the file don't change it. Users' tuning results are stored under its
/// hash, so its form must not change. After them come the kernels that it `calls`, which are named
/// as in the frontend's attribute.
std::string canonicalText(ArrayRef<frontend::Token> tokens, StringRef kernel, ArrayAttr calls);

} // namespace mlir::isaac

#endif // ISAAC_COMPILER_CANONICALTEXT_H
