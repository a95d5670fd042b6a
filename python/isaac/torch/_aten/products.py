"""Matrix products."""

from collections.abc import Callable
from typing import Any

import torch

from isaac.torch._aten.table import translates
from isaac.torch._indices import Index, reduce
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
