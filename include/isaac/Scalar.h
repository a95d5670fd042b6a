#ifndef ISAAC_SCALAR_H
#define ISAAC_SCALAR_H

#include "isaac/ElementType.h"
#include "isaac/Export.h"

#include <complex>
#include <variant>

namespace isaac {

/// A number on the host, wide enough for every element type. A `u64` is the `int64_t` with its
/// bits.
using Scalar = std::variant<bool, int64_t, double, std::complex<double>>;

/// Writes `value` as one element of `type`, rounding as the language's casts do. Returns false,
/// and writes nothing, for an integer out of range, a float given to an integer or a bool, and a
/// complex number given to a real.
[[nodiscard]] ISAAC_API bool storeElement(const Scalar &value, ElementType type, void *element);

/// Reads one element of `type`, exactly.
ISAAC_API Scalar loadElement(ElementType type, const void *element);

} // namespace isaac

#endif // ISAAC_SCALAR_H
