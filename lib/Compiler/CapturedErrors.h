// Keeps what LLVM would print off the user's standard error.

#ifndef ISAAC_COMPILER_CAPTUREDERRORS_H
#define ISAAC_COMPILER_CAPTUREDERRORS_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <string>

namespace isaac {

/// Runs `action`, and returns what this thread wrote to `llvm::errs()` meanwhile.
std::string captureErrors(llvm::function_ref<void()> action);

} // namespace isaac

#endif // ISAAC_COMPILER_CAPTUREDERRORS_H
