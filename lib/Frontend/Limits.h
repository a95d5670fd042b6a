// What a source file may hold. docs/language.md states the same numbers.

#ifndef ISAAC_FRONTEND_LIMITS_H
#define ISAAC_FRONTEND_LIMITS_H

#include <cstddef>

namespace mlir::isaac::limits {

constexpr size_t sourceBytes = size_t{1} << 24;
constexpr size_t kernelParameters = 4096;
constexpr size_t functionParameters = 256;
/// Of a kernel, with its calls inlined.
constexpr size_t statements = 65'536;
/// Kernels that are being inlined into each other.
constexpr size_t callDepth = 64;
constexpr size_t rank = 16;
/// Indices in scope at once: a statement's and those of the reductions around a term.
constexpr size_t indices = 32;
/// Levels of an expression tree, with its functions inlined. This bounds every recursion over one.
constexpr size_t nesting = 1000;
/// Terms of a whole file, with its functions and calls inlined.
constexpr size_t terms = 2'000'000;
/// Terms of one extent or requirement.
constexpr size_t extentTerms = 500;

} // namespace mlir::isaac::limits

#endif // ISAAC_FRONTEND_LIMITS_H
