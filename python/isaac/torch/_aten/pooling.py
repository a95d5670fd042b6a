"""Pooling over two or three dimensions, and its gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac.torch._aten.convolution import Window, per_side
from isaac.torch._aten.table import translates
from isaac.torch._indices import Index, flatten, reduce, unflatten, where
from isaac.torch._sizes import Shape, Size, Unsupported, floor_divide, product, quotient, text
from isaac.torch._source import Source
from isaac.torch._values import Tensor


def _window(count: int, size: Any, stride: Any, padding: Any, dilation: Any = 1) -> tuple[list[int], Window]:
    return per_side(size, count), Window(count, stride or size, padding, dilation)


def _max_pool(count: int, k: Source, x: Tensor, *geometry: Any) -> tuple[Tensor, Tensor]:
    taps, window = _window(count, *geometry[:4])
    read = k.padded(x, -math.inf if x.dtype.is_floating_point else torch.iinfo(x.dtype).min)
    sides = x.shape[-count:]
    places = product(sides)
    integer = "i32" if isinstance(places, int) and places < 1 << 31 else "i64"

    def value(*i: Index) -> str:
        return reduce("max", taps, lambda *r: read(*i[:-count], *window.inputs(i[-count:], r)))

    best = k.let(value)

    def first_best(*i: Index) -> str:
        """With the maximum's own window, so that the two read it once."""

        def place(*r: Index) -> str:
            at = window.inputs(i[-count:], r)
            term, inside = read(*i[:-count], *at), [t for a, n in zip(at, sides, strict=True) for t in a.inside(n)]
            attains = f"({term} == {best(*i)} or {term} != {term})"
            return where([*inside, attains], f"{integer}({flatten(at, sides)})", f"{integer}({text(places)})")

        return reduce("min", taps, place)

    return best, k.let(first_best, dtype=torch.int64)


def _positions(k: Source, best_tap: Callable[..., str], inputs: Callable[..., list[Index]], sides: Shape) -> Tensor:
    """Where in its image each maximum lies."""
    tap = k.let(best_tap, dtype=torch.int64, label="tap")
    return k.let(lambda *i: f"i64({flatten(inputs(i, Index.opaque(tap(*i))), sides)})", dtype=torch.int64)


def _if_chosen(k: Source, dy: Tensor, positions: Tensor, sides: Shape) -> Callable[..., str]:
    """What an input gets of the gradient at a place."""
    gradient, chosen = k.padded(dy), k.padded(positions, -1)
    return lambda inputs, *at: where([f"{chosen(*at)} == {flatten(inputs, sides)}"], gradient(*at), "0")


def _max_pool_backward(count: int, k: Source, dy: Tensor, x: Tensor, *geometry: Any) -> Tensor:
    taps, window = _window(count, *geometry[:4])
    share = _if_chosen(k, dy, geometry[-1], x.shape[-count:])
    reach = zip(taps, window.dilation, window.stride, strict=True)
    overlaps = [(size - 1) * gap // stride + 1 for size, gap, stride in reach]

    def body(*i: Index) -> str:
        last = window.places(i[-count:], [Index()] * count)

        def term(*back: Index) -> str:
            at = [*i[:-count], *(place - steps for place, steps in zip(last, back, strict=True))]
            return share(i[-count:], *at)

        return reduce("sum", overlaps, term)

    return k.let(body)


def _divisor(sides: Shape, taps: list[int], window: Window, options: Sequence[Any]) -> Callable[..., str]:
    """How many elements a place averages."""
    rounds_up, counts_padding, override = options

    def count(*places: Index) -> str:
        if override is not None or not (rounds_up or (any(window.padding) and not counts_padding)):
            return text(product(taps) if override is None else override)
        lengths = []
        starts = window.inputs(places, [Index()] * len(places))
        for start, length, size, padding in zip(starts, taps, sides, window.padding, strict=True):
            margin = padding if counts_padding else 0
            lengths.append(f"max(min({start + length}, {text(size + margin)}) - max({start}, {-margin}), 1)")
        return f"({' * '.join(lengths)})"

    return count


def _average_pool(count: int, k: Source, x: Tensor, *geometry: Any) -> Tensor:
    if not x.dtype.is_floating_point:
        raise Unsupported("an average of integers")
    taps, window = _window(count, *geometry[:3])
    read, divisor = k.padded(x), _divisor(x.shape[-count:], taps, window, geometry[3:])

    def body(*i: Index) -> str:
        total = reduce("sum", taps, lambda *r: read(*i[:-count], *window.inputs(i[-count:], r)))
        return f"{total} / {divisor(*i[-count:])}"

    return k.let(body)


def _average_pool_backward(count: int, k: Source, dy: Tensor, x: Tensor, *geometry: Any) -> Tensor:
    taps, window = _window(count, *geometry[:3])
    divisor = _divisor(x.shape[-count:], taps, window, geometry[3:])
    share = k.padded(k.let(lambda *i: f"{dy(*i)} / {divisor(*i[-count:])}", dy.shape, label="share", rounds=False))

    def body(*i: Index) -> str:
        at = i[-count:]
        return reduce(
            "sum", taps, lambda *r: share(*i[:-count], *window.places(at, r)), lambda *r: window.reaches(at, r)
        )

    return k.let(body)


class _Adaptive:
    """One side of an adaptive pool, whose place `p` covers the inputs from `p * n // m` to `(p + 1) * n / m`."""

    def __init__(self, inputs: Size, places: Size) -> None:
        self.inputs, self.places, self.even = inputs, places, quotient(inputs, places)
        self.reach = self.even or (1 if quotient(places, inputs) else floor_divide(inputs, places) + 2)

    def opposite(self) -> "_Adaptive":
        """The places that cover an input are the inputs that it would cover in this pool."""
        return _Adaptive(self.places, self.inputs)

    def start(self, place: Index) -> Index:
        scaled: Index = place * (self.even or self.inputs)
        return scaled if self.even else scaled.over(self.places)

    def length(self, place: Index) -> Index:
        end = ((place + 1) * self.inputs + (self.places - 1)).over(self.places)
        return Index.of(self.even) if self.even else end - self.start(place)

    def covers(self, place: Index, step: Index) -> list[str]:
        return [] if self.even or self.reach == 1 else [f"{step} < {self.length(place)}"]


def _starts(sides: Sequence[_Adaptive], places: Sequence[Index], steps: Sequence[Index]) -> list[Index]:
    return [side.start(place) + step for side, place, step in zip(sides, places, steps, strict=True)]


def _covered(sides: Sequence[_Adaptive], places: Sequence[Index], steps: Sequence[Index]) -> list[str]:
    return [test for side, place, step in zip(sides, places, steps, strict=True) for test in side.covers(place, step)]


def _over_window(kind: str, sides: Sequence[_Adaptive], read: Callable[..., str], i: Sequence[Index]) -> str:
    batch, places = i[: -len(sides)], i[-len(sides) :]
    reach = [side.reach for side in sides]
    return reduce(
        kind, reach, lambda *r: read(*batch, *_starts(sides, places, r)), lambda *r: _covered(sides, places, r)
    )


def _area(sides: Sequence[_Adaptive], places: Sequence[Index]) -> str:
    return "(" + " * ".join(side.length(place).operand for side, place in zip(sides, places, strict=True)) + ")"


def _adaptive_pool(count: int, k: Source, x: Tensor, _: Any) -> Tensor:
    sides, read = list(map(_Adaptive, x.shape[-count:], k.shape[-count:])), k.padded(x)
    return k.let(lambda *i: f"{_over_window('sum', sides, read, i)} / {_area(sides, i[-count:])}")


def _adaptive_pool_backward(count: int, k: Source, dy: Tensor, x: Tensor) -> Tensor:
    sides = list(map(_Adaptive, x.shape[-count:], dy.shape[-count:]))
    share = k.padded(k.let(lambda *i: f"{dy(*i)} / {_area(sides, i[-count:])}", dy.shape, label="share", rounds=False))
    opposite = [side.opposite() for side in sides]
    return k.let(lambda *i: _over_window("sum", opposite, share, i))


def _adaptive_max_pool(count: int, k: Source, x: Tensor, _: Any) -> tuple[Tensor, Tensor]:
    sides, read = list(map(_Adaptive, x.shape[-count:], k.shape[-count:])), k.padded(x)
    reach = [side.reach for side in sides]

    def inputs(i: Sequence[Index], tap: Index) -> list[Index]:
        return _starts(sides, i[-count:], unflatten(tap, reach))

    def best_tap(*i: Index) -> str:
        def inside(tap: Index) -> list[str]:
            return _covered(sides, i[-count:], unflatten(tap, reach))

        return reduce("argmax", [product(reach)], lambda tap: read(*i[:-count], *inputs(i, tap)), inside, split=False)

    return k.let(lambda *i: _over_window("max", sides, read, i)), _positions(k, best_tap, inputs, x.shape[-count:])


def _adaptive_max_pool_backward(count: int, k: Source, dy: Tensor, x: Tensor, at: Tensor) -> Tensor:
    opposite = [_Adaptive(*sizes).opposite() for sizes in zip(x.shape[-count:], dy.shape[-count:], strict=True)]
    share = _if_chosen(k, dy, at, x.shape[-count:])
    return k.let(lambda *i: _over_window("sum", opposite, functools.partial(share, i[-count:]), i))


_TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": _average_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_pool_backward,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_backward": _adaptive_max_pool_backward,
}
for _count in (2, 3):
    for _name, _translation in _TRANSLATIONS.items():
        translates(_name.format(_count))(functools.partial(_translation, _count))
