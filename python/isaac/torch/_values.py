"""Tensors and numbers, as the text of expressions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from isaac._types import DTYPE_NAMES
from isaac.torch._indices import Index, flatten, unflatten
from isaac.torch._sizes import EXTENT, Shape, Size, Unsupported, product, quotient, text

_ELEMENTS = {getattr(torch, name): element for element, name in DTYPE_NAMES.items()}


def element(dtype: torch.dtype) -> str:
    if dtype not in _ELEMENTS:
        raise Unsupported(f"the type {dtype}")
    return _ELEMENTS[dtype]


def cast(dtype: torch.dtype, expression: str) -> str:
    return f"{element(dtype)}({expression})"


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type that the language computes in."""
    return dtype if dtype.itemsize >= 4 else torch.float32 if dtype.is_floating_point else torch.int32


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: Shape
    dtype: torch.dtype
    #: From an index for each dimension to an operand's text. It has no effects.
    read: Callable[..., str]
    #: The parameter or `let` that holds exactly this tensor, and its axes for each dimension.
    name: str | None = None
    factors: Sequence[Shape] = ()
    is_defined: bool = True
    #: For a tensor whose elements are a formula of its indices, that formula.
    formula: Callable[..., Index] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __call__(self, *indices: Index | Size) -> str:
        """Reads an element, broadcasting as PyTorch does."""
        return self.read(*self.broadcast(indices))

    def broadcast(self, indices: Sequence[Index | Size]) -> list[Index]:
        own = zip(indices[len(indices) - self.rank :], self.shape, strict=True)
        return [Index() if size == 1 else Index.of(index) for index, size in own]

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def view(self, shape: Sequence[Size], subscripts: Callable[..., Sequence[Index | Size]]) -> "Tensor":
        return Tensor(tuple(shape), self.dtype, lambda *i: self(*subscripts(*i)))

    def reshape(self, shape: Sequence[Size]) -> "Tensor":
        if tuple(shape) == self.shape:
            return self
        if self.name and _without_ones(shape) == _without_ones(self.shape) and (1,) not in self.factors:
            factors = filter(None, self.factors)
            return stored(self.name, [() if size == 1 else next(factors) for size in shape], self.dtype)
        runs = _matching_runs(self.shape, shape)
        return self.view(
            shape, lambda *i: [j for old, new in runs for j in unflatten(flatten(i[new], shape[new]), self.shape[old])]
        )


def _without_ones(shape: Sequence[Size]) -> list[Size]:
    return [size for size in shape if size != 1]


def _matching_runs(old: Sequence[Size], new: Sequence[Size]) -> list[tuple[slice, slice]]:
    """The shortest runs of dimensions that hold equally many elements in both shapes."""
    runs, i, j = [], 0, 0
    for end in range(1, len(old)):
        count = product(old[:end])
        match = next((stop for stop in range(j, len(new) + 1) if quotient(product(new[:stop]), count) == 1), None)
        if match is not None:
            runs.append((slice(i, end), slice(j, match)))
            i, j = end, match
    return [*runs, (slice(i, None), slice(j, None))]


def subscripted(name: str, factors: Sequence[Shape], indices: Sequence[Index]) -> str:
    subscripts = [str(part) for index, sizes in zip(indices, factors, strict=True) for part in unflatten(index, sizes)]
    return f"{name}[{', '.join(subscripts)}]"


def stored(name: str, factors: Sequence[Shape], dtype: torch.dtype) -> Tensor:
    shape = tuple(map(product, factors))
    is_dynamic = not all(isinstance(size, int) for size in shape)

    def read(*indices: Index) -> str:
        element = subscripted(name, factors, indices)
        # Conditions keep these in bounds, but the compiler's proof can't follow them through a product of extents.
        is_unproved = (is_dynamic or EXTENT.search(element)) and not all(map(Index.within, indices, shape))
        return f"pad({element}, {typed(0, dtype)})" if is_unproved else element

    return Tensor(shape, dtype, read, name, factors)


def filled(shape: Sequence[Size], dtype: torch.dtype, value: Any) -> Tensor:
    operand = typed(value, dtype)
    return Tensor(tuple(shape), dtype, lambda *_: operand)


def from_formula(shape: Sequence[Size], dtype: torch.dtype, formula: Callable[..., Index]) -> Tensor:
    return Tensor(tuple(shape), dtype, lambda *i: cast(dtype, str(formula(*i))), formula=formula)


def undefined(shape: Sequence[Size], dtype: torch.dtype) -> Tensor:
    """A tensor whose contents don't matter, and so aren't stored."""
    return Tensor(tuple(shape), dtype, filled(shape, dtype, 0).read, is_defined=False)


def literal(value: Any, dtype: torch.dtype) -> str:
    """A number for arithmetic in `dtype`, beside an operand of that type."""
    if isinstance(value, Tensor):
        return cast(wide(dtype), value())
    if isinstance(value, sympy.Expr):
        return cast(wide(dtype), text(value))
    if dtype == torch.bool:
        return "true" if value else "false"
    if dtype.is_complex:
        parts = (typed(part, dtype.to_real()) for part in (complex(value).real, complex(value).imag))
        return f"complex({', '.join(parts)})"
    if dtype == torch.float64:
        return f"f64({float(value)!r})"
    if dtype.is_floating_point:
        number = float(value)
        # The language refuses a literal that its type turns into infinity or 0.
        if abs(number) >= 2.0**128 - 2.0**103 or abs(number) <= 2.0**-150:
            number = math.copysign(math.inf if abs(number) > 1 else 0.0, number)
        return f"({number!r})" if math.copysign(1, number) < 0 else repr(number)
    limits = torch.iinfo(dtype)
    whole = (int(value) - limits.min) % (1 << limits.bits) + limits.min
    if whole >= 1 << 63:
        return f"u64({whole - (1 << 64)})"
    return f"({whole + 1} - 1)" if whole == -(1 << 63) else f"({whole})" if whole < 0 else str(whole)


def typed(value: Any, dtype: torch.dtype) -> str:
    """A number, rounded to `dtype`, that can stand alone."""
    if isinstance(value, Tensor):
        return cast(dtype, value())
    number = literal(value, dtype)
    return number if number in ("true", "false") or number.startswith(element(dtype) + "(") else cast(dtype, number)


def operand(value: Any, dtype: torch.dtype, indices: Sequence[Index]) -> str:
    """An element of a tensor, or a number, for arithmetic in `dtype`."""
    if not isinstance(value, Tensor):
        return literal(value, dtype)
    return value(*indices) if wide(value.dtype) == wide(dtype) else cast(wide(dtype), value(*indices))


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else Tensor(x.shape, dtype, lambda *i: cast(dtype, x(*i)))
