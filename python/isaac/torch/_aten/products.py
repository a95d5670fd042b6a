"""Matrix products."""

from collections.abc import Callable
from typing import Any

import torch

from isaac.torch._aten.table import translates
from isaac.torch._indices import Index, reduce
from isaac.torch._sizes import Unsupported
from isaac.torch._source import Source
from isaac.torch._values import Tensor, literal, operand


def factor(k: Source, read: Callable[..., str], dtype: torch.dtype, setting: Any) -> Callable[..., str]:
    """An operand of a product, in TF32 where PyTorch's `setting` allows it that."""
    if dtype == torch.float32 and k.device.type == "cuda" and setting.fp32_precision == "tf32":
        return lambda *i: f"tf32({read(*i)})"
    return read


def _let(k: Source, a: Tensor, b: Tensor, finish: Callable[..., str]) -> Tensor:
    left, right = (factor(k, x, x.dtype, torch.backends.cuda.matmul) for x in (a, b))

    def body(*i: Index) -> str:
        *batch, m, n = i
        return finish(
            reduce("sum", a.shape[-1:], lambda r: f"{left(*batch, m, r)} * {right(*batch, r, n)}", names="k"), i
        )

    return k.let(body, names="bmn"[-a.rank :])


@translates("mm bmm _int_mm")
def multiply(k: Source, a: Tensor, b: Tensor, *_: Any) -> Tensor:
    return _let(k, a, b, lambda total, i: total)


@translates("addmm baddbmm")
def multiply_and_add(k: Source, c: Tensor, a: Tensor, b: Tensor, *_: Any, beta: Any, alpha: Any) -> Tensor:
    def scaled(scale: Any, term: str) -> str:
        return term if scale == 1 else f"{term} * {literal(scale, k.dtype)}"

    def finish(total: str, i: tuple[Index, ...]) -> str:
        return scaled(alpha, total) + ("" if beta == 0 else f" + {scaled(beta, operand(c, k.dtype, i))}")

    return _let(k, a, b, finish)


@translates("_grouped_mm")
def multiply_groups(k: Source, a: Tensor, b: Tensor, ends: Tensor | None, bias: Tensor | None, _: Any) -> Tensor:
    """`ends` divides the rows of a matrix `a`, the columns of a matrix `b`, or else the depth of both."""
    if bias is not None:
        raise Unsupported("a bias")
    if ends is None:
        return multiply(k, a, b)
    size = b.shape[1] if a.rank == 3 else a.shape[0] if b.rank == 3 else b.shape[0]
    group = k.let(
        lambda i: reduce("sum", ends.shape, lambda e: f"i32({ends(e)} <= {i})"), [size], torch.int32, label="group"
    )
    left, right = k.padded(a), k.padded(b)

    def body(*i: Index) -> str:
        *outer, m, n = i
        own = [Index.opaque(group(n if a.rank == 3 else m))]
        return reduce(
            "sum",
            a.shape[-1:],
            lambda r: f"{left(*own[: a.rank - 2], m, r)} * {right(*own[: b.rank - 2], r, n)}",
            lambda r: [f"{group(r)} == {e}" for e in outer],
            names="k",
        )

    return k.let(body, names="emn"[-len(k.shape) :])
