// What the language's conversions, operators and functions mean, as scalar code.

#ifndef ISAAC_TRANSFORMS_SPECIALIZE_NUMBERS_H
#define ISAAC_TRANSFORMS_SPECIALIZE_NUMBERS_H

#include "Frontend/Typing.h"
#include "Transforms/Specialize/KernelBuilder.h"

namespace mlir::isaac {

/// One value for a real number, and two for a complex one.
using Parts = SmallVector<Value, 2>;

/// The type of one part of an element in memory, where a `bool` is an `i8`.
Type getStoredType(MLIRContext *context, ElementType type);
/// The type of one part of a value of the computing type `type`, where a `bool` is an `i1`.
Type getPartType(MLIRContext *context, ElementType type);

/// A literal as a part of type `type`.
Value buildLiteral(KernelBuilder &builder, const Scalar &literal, Type type);
/// Converts between numbers of any width. An `i1` is unsigned, and a float doesn't become an
/// integer.
Value buildConversion(KernelBuilder &builder, Value value, Type type, bool fromUnsigned = false);
/// A number of the computing type `from` as the parts of an element of `type`, as a cast gives it.
Parts buildStore(KernelBuilder &builder, Parts number, ElementType from, ElementType type);
/// The parts of an element of `type`, in its computing type.
Parts buildLoad(KernelBuilder &builder, Parts element, ElementType type);

/// `function` of real operands of one computing type. An integer's exponent must be a constant.
Value buildReal(KernelBuilder &builder, Function function, ArrayRef<Value> operands);
/// `function` of operands that are all `u32` or all `u64`.
Value buildUnsigned(KernelBuilder &builder, Function function, ArrayRef<Value> operands);
/// Maps unsigned integers to signed ones of the same order, and back.
Value buildSignFlip(KernelBuilder &builder, Value value);
/// `function` of operands of one precision, of which at least one is complex.
Parts buildComplex(KernelBuilder &builder, Function function, ArrayRef<Parts> operands);

/// The value of a constant float that is a whole number from `-limit` to `limit`.
std::optional<int64_t> matchWholeFloat(Value value, int64_t limit);

/// `base` to the power `exponent`, which is 1 or more, by repeated squaring.
template <typename Number, typename Multiply>
Number raise(const Number &base, uint64_t exponent, Multiply multiply) {
  if (exponent == 1)
    return base;
  Number root = raise(base, exponent / 2, multiply);
  Number square = multiply(root, root);
  return exponent % 2 == 0 ? square : multiply(square, base);
}

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_SPECIALIZE_NUMBERS_H
