"""Subscripts, as sums of multiples, and loops that split their indices so that no subscript has to divide.

A reshape of `[H, D]` to `[H * D]` reads `x[i // D, i % D]`. Dividing `i` asks its loop for a cut at `D`. The
loop then runs its body again with `i = i0 * D + i1`, which reads `x[i0, i1]`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from isaac.torch._sizes import Shape, Size, Unsupported, at_most, quotient, size_of, text

MAX_RANK = 16


@dataclass(eq=False)
class Atom:
    """A loop's index or any other operand, from 0 up to `size` if that is known."""

    text: str
    size: Size | None
    cut: Size | None = None


class Index:
    def __init__(self, terms: dict[Atom, Size] | None = None, offset: Size = 0) -> None:
        self.terms = {atom: size_of(factor) for atom, factor in (terms or {}).items() if factor != 0}
        self.offset = size_of(offset)

    @staticmethod
    def of(value: Index | Size) -> Index:
        return value if isinstance(value, Index) else Index(offset=value)

    @staticmethod
    def opaque(operand: str, size: Size | None = None) -> Index:
        return Index({Atom(operand, size): 1})

    def __add__(self, other: Index | Size) -> Index:
        other = Index.of(other)
        terms = self.terms | {atom: self.terms.get(atom, 0) + factor for atom, factor in other.terms.items()}
        return Index(terms, self.offset + other.offset)

    def __mul__(self, by: Size) -> Index:
        return Index({atom: factor * by for atom, factor in self.terms.items()}, self.offset * by)

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | Size) -> Index:
        return self + -Index.of(other)

    def __divmod__(self, divisor: Size) -> tuple[Index, Index]:
        high, low = self._separate(divisor)
        if low.within(divisor):
            return high, low
        if low.offset == 0:
            for atom, factor in low.terms.items():
                cut = quotient(divisor, factor)
                if cut and at_most(1, cut) and atom.size and quotient(atom.size, cut) not in (None, 1):
                    atom.cut = cut
        return high + low.over(divisor), Index.opaque(f"({low.operand} % {text(divisor)})", divisor)

    def __floordiv__(self, divisor: Size) -> Index:
        return self.__divmod__(divisor)[0]

    def over(self, divisor: Size, size: Size | None = None) -> Index:
        """The quotient as it is written, with no loop split for it. It is known to lie below `size`."""
        return self if divisor == 1 else Index.opaque(f"({self.operand} // {text(divisor)})", size)

    def _separate(self, divisor: Size) -> tuple[Index, Index]:
        """`high` and `low`, such that this is `high * divisor + low`."""
        high = {atom: whole for atom, factor in self.terms.items() if (whole := quotient(factor, divisor))}
        low = {atom: factor for atom, factor in self.terms.items() if atom not in high}
        if isinstance(self.offset, int) and isinstance(divisor, int):
            carry = self.offset // divisor
        else:
            carry = quotient(self.offset, divisor) or 0
        return Index(high, carry), Index(low, self.offset - carry * divisor)

    def within(self, size: Size) -> bool:
        """Whether `0 <= self < size` is known to hold."""
        least = most = self.offset
        for atom, factor in self.terms.items():
            if atom.size is not None and at_most(0, factor):
                most += factor * (atom.size - 1)
            elif atom.size is not None and at_most(factor, 0):
                least += factor * (atom.size - 1)
            else:
                return False
        return at_most(0, least) and at_most(most, size - 1)

    def below(self, bound: Size) -> str:
        """The condition `self < bound`, without the terms that can't decide it."""
        for factor in self.terms.values():
            if at_most(2, factor) and (whole := quotient(bound, factor)) is not None:
                high, low = self._separate(factor)
                if low.within(factor):
                    return high.below(whole)
        return f"{self} < {text(bound)}"

    def inside(self, size: Size) -> list[str]:
        """The conditions for `0 <= self < size`."""
        return [] if self.within(size) else [f"0 <= {self} < {text(size)}"]

    @property
    def operand(self) -> str:
        is_single = not self.terms or (self.offset == 0 and list(self.terms.values()) == [1])
        return str(self) if is_single else f"({self})"

    def __str__(self) -> str:
        parts = [(atom.text, factor) for atom, factor in self.terms.items()]
        words = []
        for name, factor in [*parts, ("", self.offset)] if self.offset != 0 or not parts else parts:
            is_negative = isinstance(factor, int) and factor < 0
            amount = text(-factor if is_negative else factor)
            words += [
                "-" if is_negative else "+",
                amount if not name else name if amount == "1" else f"{name} * {amount}",
            ]
        return ("-" if words[0] == "-" else "") + " ".join(words[1:])


def flatten(indices: Iterable[Index], sizes: Iterable[Size]) -> Index:
    """The position in row-major order."""
    position = Index()
    for index, size in zip(indices, sizes, strict=True):
        position = position * size + index
    return position


def unflatten(position: Index, sizes: Sequence[Size]) -> list[Index]:
    indices: list[Index] = []
    for size in reversed(sizes[1:]):
        position, index = divmod(position, size)
        indices.insert(0, index)
    return [position, *indices] if sizes else []


@dataclass
class Loop:
    """A body's text, with the indices that it runs over, and the factors into which they cut each dimension."""

    body: str
    atoms: list[Atom]
    factors: list[Shape]

    @property
    def bounds(self) -> str:
        return ", ".join(f"{atom.text} < {text(atom.size)}" for atom in self.atoms)


def loop(shape: Sequence[Size], names: str, body: Callable[..., str], split: bool = True) -> Loop:
    """Runs `body`, which must have no effects, on an index for each dimension. One of size 1 gets none."""
    if len(shape) > len(names):
        raise Unsupported(f"{len(shape)} indices")
    factors = [() if size == 1 else (size,) for size in shape]
    while True:
        groups = [
            [Atom(name + str(i) * (len(sizes) > 1), size) for i, size in enumerate(sizes)]
            for name, sizes in zip(names, factors, strict=False)
        ]
        indices = [flatten([Index({atom: 1}) for atom in group], [atom.size for atom in group]) for group in groups]
        result = Loop(body(*indices), [atom for group in groups for atom in group], factors)
        finer = [tuple(size for atom in group for size in _pieces(atom)) for group in groups]
        # A ninth piece would be named like a type, as `i8`.
        if not split or finer == factors or sum(map(len, finer)) > MAX_RANK - 4 or max(map(len, finer)) > 8:
            return result
        factors = finer


def _pieces(atom: Atom) -> Shape:
    return (atom.size,) if atom.cut is None else (quotient(atom.size, atom.cut), atom.cut)


def reduce(
    kind: str,
    shape: Sequence[Size],
    term: Callable[..., str],
    only: Callable[..., Iterable[str]] = lambda *_: (),
    names: str = "rstuvwxyz",
    split: bool = True,
) -> str:
    """A reduction's text. `only` gives the conditions under which a term counts."""

    def body(*indices: Index) -> str:
        conditions = " and ".join(only(*indices))
        return f"{term(*indices)} for @" + (conditions and f" if {conditions}")

    result = loop(shape, names, body, split)
    return f"{kind}({result.body.replace('@', result.bounds or f'{names[0]} < 1')})"


def where(conditions: Iterable[str], chosen: str, other: str) -> str:
    condition = " and ".join(conditions)
    return f"where({condition}, {chosen}, {other})" if condition else chosen
