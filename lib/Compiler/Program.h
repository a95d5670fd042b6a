#ifndef ISAAC_COMPILER_PROGRAM_H
#define ISAAC_COMPILER_PROGRAM_H

#include "Execution/Problem.h"
#include "Execution/Signature.h"

#include <memory>

namespace isaac {

/// One kernel of a source file.
struct Program {
  Signature signature;
  /// The whole file, which is imported afresh for each compilation.
  std::shared_ptr<const std::string> source;
  std::string fileName;
  /// Equal for two programs only if they mean the same.
  std::string canonicalText;
  /// Whether it is a region of another, whose source is then its specialised IR.
  bool isRegion = false;
  /// The only one that it takes, if it was written as specialised IR.
  std::optional<Problem> problem;
};

/// Whether a source of this name is in the dialect, and not in the language.
inline bool isDialectFile(std::string_view fileName) { return fileName.ends_with(".mlir"); }

} // namespace isaac

#endif // ISAAC_COMPILER_PROGRAM_H
