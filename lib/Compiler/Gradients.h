// The source of a program's gradients. Faults are thrown as CompileError.
#ifndef ISAAC_COMPILER_GRADIENTS_H
#define ISAAC_COMPILER_GRADIENTS_H

#include "Compiler/Compiler.h"

namespace isaac {

bool hasProducts(const Program &program);

std::string gradientSource(const Program &program, const std::vector<std::string> &inputs,
                           const std::vector<std::string> &results);

/// Of the forward kernel and the backward one.
std::pair<std::string, std::string> splitGradientSources(const Program &program,
                                                         const Problem &problem,
                                                         const std::vector<std::string> &inputs,
                                                         const std::vector<std::string> &results);

} // namespace isaac

#endif // ISAAC_COMPILER_GRADIENTS_H
