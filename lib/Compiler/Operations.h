// How much arithmetic a kernel asks for.

#ifndef ISAAC_COMPILER_OPERATIONS_H
#define ISAAC_COMPILER_OPERATIONS_H

#include <cstdint>
#include <map>

namespace isaac {

struct Problem;
struct Program;

/// What would do an operation fastest.
enum class Unit : uint8_t { Scalar, Tensor8, Tensor16, TensorTf32, F32, F64 };

/// The operations in the terms of a kernel's reductions, as its source writes them. The problem's
/// extents must be fixed.
std::map<Unit, double> countOperations(const Program &program, const Problem &problem);

} // namespace isaac

#endif // ISAAC_COMPILER_OPERATIONS_H
