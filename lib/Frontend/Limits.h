// What a source file may hold. docs/language.md states the same numbers.

#ifndef ISAAC_FRONTEND_LIMITS_H
#define ISAAC_FRONTEND_LIMITS_H

#include <cstddef>

namespace mlir::isaac::limits {

constexpr size_t sourceBytes = size_t{1} << 20;
constexpr size_t parameters = 256;
constexpr size_t statements = 4096;
constexpr size_t rank = 16;
/// Indices in scope at once: a statement's and those of the reductions around a term.
constexpr size_t indices = 32;
/// Levels of an expression tree, with its functions inlined. This bounds every recursion over one.
constexpr size_t nesting = 1000;
/// Terms of a whole file, with its functions inlined.
constexpr size_t terms = 500'000;
/// Terms of one extent or requirement.
constexpr size_t extentTerms = 500;

} // namespace mlir::isaac::limits

#endif // ISAAC_FRONTEND_LIMITS_H
