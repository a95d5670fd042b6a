"""Convolutions of any number of dimensions, and their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac.torch._aten.products import factor
from isaac.torch._aten.reductions import over
from isaac.torch._aten.table import translates
from isaac.torch._indices import Index, reduce, where
from isaac.torch._sizes import Shape, Size, Unsupported, quotient, text
from isaac.torch._source import Source
from isaac.torch._values import Tensor, typed


def per_side(values: Size | Sequence[Size], count: int) -> list[Size]:
    values = list(values) if isinstance(values, list | tuple) else [values]
    return values * count if len(values) == 1 else values


class Window:
    """Which elements of an input each place of an output sees."""

    def __init__(self, count: int, stride: Any, padding: Any, dilation: Any = 1) -> None:
        self.stride, self.padding, self.dilation = (per_side(values, count) for values in (stride, padding, dilation))

    def _sides(self, first: Sequence[Index], taps: Sequence[Index]) -> Any:
        return zip(first, taps, self.stride, self.padding, self.dilation, strict=True)

    def inputs(self, places: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
        return [p * stride + r * gap - padding for p, r, stride, padding, gap in self._sides(places, taps)]

    def places(self, inputs: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
        """Where each tap sees these inputs, if `reaches`."""
        return [(i + padding - r * gap).over(stride) for i, r, stride, padding, gap in self._sides(inputs, taps)]

    def reaches(self, inputs: Sequence[Index], taps: Sequence[Index]) -> list[str]:
        sides = self._sides(inputs, taps)
        return [f"{(i + pad - r * gap).operand} % {text(step)} == 0" for i, r, step, pad, gap in sides if step != 1]


class Convolution:
    """The three products of `y[n, k, p] = sum(x[n, c, p * stride + r] * w[k, c, r] for c, r)`."""

    def __init__(self, k: Source, weight: Shape, window: Window, groups: Size) -> None:
        self.k, self.window, self.groups = k, window, groups
        self.filters, self.channels, self.taps = quotient(weight[0], groups), weight[1], weight[2:]
        if self.filters is None or 0 in weight:
            raise Unsupported("these groups")
        self.places, self.tap_names = "opq"[-len(self.taps) :], "trs"[-len(self.taps) :]

    def _padded(self, x: Tensor) -> Callable[..., str]:
        return factor(self.k, self.k.padded(x), x.dtype, torch.backends.cudnn.conv)

    def _factor(self, x: Tensor) -> Callable[..., str]:
        return factor(self.k, x, x.dtype, torch.backends.cudnn.conv)

    def _split(self, index: Index, size: Size) -> tuple[Index, Index]:
        """A group, and a place in it."""
        return (Index(), index) if self.groups == 1 else divmod(index, size)

    def output(self, x: Tensor, w: Tensor, shape: Shape, bias: Tensor | None = None) -> Tensor:
        image, weight = self._padded(x), self._factor(w)

        def body(n: Index, f: Index, *p: Index) -> str:
            first = self._split(f, self.filters)[0] * self.channels

            def term(c: Index, *r: Index) -> str:
                return f"{image(n, first + c, *self.window.inputs(p, r))} * {weight(f, c, *r)}"

            total = reduce("sum", [self.channels, *self.taps], term, names="c" + self.tap_names)
            return f"{total} + {bias(f)}" if bias else total

        return self.k.let(body, shape, x.dtype, names="nk" + self.places)

    def input(self, y: Tensor, w: Tensor, shape: Shape, bias: Tensor | None = None) -> Tensor:
        if set(self.taps) == {1} and set(self.window.stride) != {1}:
            return self._spread_input(y, w, shape, bias)
        image, weight = self._padded(y), self._factor(w)

        def body(n: Index, c: Index, *i: Index) -> str:
            group, channel = self._split(c, self.channels)

            def term(f: Index, *r: Index) -> str:
                f += group * self.filters
                return f"{image(n, f, *self.window.places(i, r))} * {weight(f, channel, *r)}"

            sizes, names = [self.filters, *self.taps], "k" + self.tap_names
            total = reduce("sum", sizes, term, lambda _, *r: self.window.reaches(i, r), names)
            return f"{total} + {bias(c)}" if bias else total

        return self.k.let(body, shape, y.dtype, names="nc" + self.places)

    def _spread_input(self, y: Tensor, w: Tensor, shape: Shape, bias: Tensor | None) -> Tensor:
        """With one tap, the product is needed only at the places of `y`, between which a stride leaves gaps."""
        dense = Convolution(self.k, w.shape, Window(len(self.taps), 1, 0), self.groups)
        product = self.k.padded(dense.input(y, w, (*shape[:2], *y.shape[2:])))
        tap = [Index()] * len(self.taps)

        def body(n: Index, c: Index, *i: Index) -> str:
            value = where(self.window.reaches(i, tap), product(n, c, *self.window.places(i, tap)), typed(0, y.dtype))
            return f"{value} + {bias(c)}" if bias else value

        return self.k.let(body, shape, y.dtype, names="nc" + self.places)

    def weight(self, x: Tensor, y: Tensor, shape: Shape) -> Tensor:
        image, result = self._padded(x), self._factor(y)

        def body(f: Index, c: Index, *r: Index) -> str:
            c += self._split(f, self.filters)[0] * self.channels

            def term(n: Index, *p: Index) -> str:
                return f"{result(n, f, *p)} * {image(n, c, *self.window.inputs(p, r))}"

            return reduce("sum", [y.shape[0], *y.shape[2:]], term, names="n" + self.places)

        return self.k.let(body, shape, x.dtype, names="kc" + self.tap_names)


@translates("convolution")
def convolution(k: Source, x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    stride, padding, dilation, is_transposed, _, groups = geometry
    products = Convolution(k, w.shape, Window(w.rank - 2, stride, padding, dilation), groups)
    return (products.input if is_transposed else products.output)(x, w, k.shape, bias)


@translates("convolution_backward")
def backward(k: Source, dy: Tensor, x: Tensor, w: Tensor, _: Any, *geometry: Any) -> list[Tensor | None]:
    stride, padding, dilation, is_transposed, _, groups, wanted = geometry
    products = Convolution(k, w.shape, Window(w.rank - 2, stride, padding, dilation), groups)
    return [
        (products.output if is_transposed else products.input)(dy, w, x.shape) if wanted[0] else None,
        products.weight(*((dy, x) if is_transposed else (x, dy)), w.shape) if wanted[1] else None,
        over(k, "sum", dy.shape, [0, *range(2, dy.rank)], dy, dy.dtype) if wanted[2] else None,
    ]
