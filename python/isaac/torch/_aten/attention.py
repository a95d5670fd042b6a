"""Every backend of `scaled_dot_product_attention`, as one formula. The backward pass keeps a log-sum, and no score."""

from collections.abc import Callable
from typing import Any

import torch

from isaac.torch._aten.factories import uniform
from isaac.torch._aten.table import translates
from isaac.torch._indices import Index, reduce, where
from isaac.torch._sizes import Shape, Unsupported, at_most, quotient
from isaac.torch._source import Source
from isaac.torch._values import Tensor, cast, literal, wide


class Attention:
    def __init__(self, k: Source, qkv: Any, bias: Tensor | None, chance: float, is_causal: bool, scale: Any) -> None:
        self.k, self.bias, self.chance, self.is_causal = k, bias, chance, is_causal
        self.query, self.key, self.value = qkv
        self.dtype, depth = self.query.dtype, self.query.shape[-1]
        self.sharing = quotient(self.query.shape[1], self.key.shape[1]) if self.query.rank == 4 else None
        if self.sharing is None or self.key.shape[1] != self.value.shape[1] or chance == 1:
            raise Unsupported("these heads")
        self.shape: Shape = (*self.query.shape[:3], self.key.shape[2])
        if scale is None and isinstance(depth, int):
            scale = depth**-0.5
        self.scale = f"rsqrt({literal(depth, self.dtype)})" if scale is None else literal(scale, self.dtype)
        #: How far past its own position a causal query sees.
        self.lead = 0

    def _let(
        self, label: str, body: Callable[..., str], shape: Shape, names: str = "bhij", narrow: bool = False
    ) -> Tensor:
        return self.k.let(body, shape, self.dtype if narrow else wide(self.dtype), label=label, names=names)

    def _pairs(self, left: Tensor, right: Tensor) -> Callable[..., str]:
        """The product of each query's row with each key's."""
        return lambda b, h, i, j: reduce(
            "sum", left.shape[-1:], lambda d: f"{left(b, h, i, d)} * {right(b, h // self.sharing, j, d)}", names="d"
        )

    def _over_keys(self, kind: str, term: Callable[[Index], str]) -> str:
        return reduce(kind, self.shape[-1:], term, names="j")

    def _scores(self) -> Tensor:
        def body(b: Index, h: Index, i: Index, j: Index) -> str:
            score = f"{self._pairs(self.query, self.key)(b, h, i, j)} * {self.scale}"
            score += f" + {self.bias(b, h, i, j)}" if self.bias else ""
            return where([f"{j} <= {i + self.lead}"] * self.is_causal, score, "-inf")

        return self._let("s", body, self.shape)

    def _dropped(self, seed: str, read: Callable[..., str]) -> Callable[..., str]:
        if not self.chance:
            return read
        draw, least, gain = uniform(seed, self.shape), literal(self.chance, torch.float32), 1 / (1 - self.chance)
        return lambda *i: f"where({draw(*i)} >= {least}, {read(*i)} * {literal(gain, self.dtype)}, 0)"

    def _narrow(self, expression: str) -> str:
        return expression if self.dtype == wide(self.dtype) else cast(self.dtype, expression)

    def forward(self, seed_at: int | None) -> list[Tensor | None]:
        """The output and the log-sum, and the seed in its place among the results."""
        k, s, rows = self.k, self._scores(), self.shape[:3]
        seed = k.seed() if self.chance else ""
        best = self._let("m", lambda *i: self._over_keys("max", lambda j: s(*i, j)), rows)
        e = self._let("e", lambda *i: f"exp({s(*i)} - {best(*i[:3])})", self.shape)
        total = self._let("total", lambda *i: self._over_keys("sum", lambda j: e(*i, j)), rows)
        weight = self._dropped(seed, e)

        def sees_any(*i: Index) -> list[str]:
            return [f"{best(*i)} != -inf"] if self.bias or not at_most(0, self.lead) else []

        def output(b: Index, h: Index, i: Index, d: Index) -> str:
            def term(j: Index) -> str:
                return f"{self._narrow(weight(b, h, i, j))} * {self.value(b, h // self.sharing, j, d)}"

            return where(sees_any(b, h, i), f"{self._over_keys('sum', term)} / {total(b, h, i)}", "0")

        results: list[Tensor | None] = [self._let("attention", output, k.shape, "bhid", narrow=True)]
        level = self._let("level", lambda *i: where(sees_any(*i), f"{best(*i)} + log({total(*i)})", "inf"), rows)
        # Some backends round the number of rows up.
        kept = k.operation.results[1]
        is_padded = kept and len(kept[0]) == 3 and kept[0] != rows
        results += [self._let("level", k.padded(level), kept[0]) if is_padded else level]
        results += [None] * (len(k.operation.results) - 2)
        if seed and seed_at is None:
            raise Unsupported("dropout without a place for its seed")
        if seed and seed_at:
            shape, dtype = k.operation.results[seed_at]
            results[seed_at] = Tensor(shape, dtype, lambda *_: cast(dtype, seed))
        return results

    def backward(self, dy: Tensor, y: Tensor, level: Tensor, state: Tensor | None = None) -> list[Tensor]:
        """The gradients of the query, the key, the value and the bias."""
        if self.chance and not (state and self.k.is_input(state)):
            # Under a checkpoint, PyTorch runs the forward pass itself, with its own random numbers.
            raise Unsupported("dropout that is computed again")
        seed = cast(torch.int64, state(*[0] * state.rank)) if self.chance and state else ""
        s, spare = self._scores(), [0] * (level.rank - 3)
        p = self._let("p", lambda *i: f"exp({s(*i)} - {level(*i[:3], *spare)})", self.shape)
        along = self._let(
            "along",
            lambda *i: reduce("sum", y.shape[-1:], lambda d: f"{dy(*i, d)} * {y(*i, d)}", names="d"),
            self.shape[:3],
        )
        dp = self._dropped(seed, self._let("dp", self._pairs(dy, self.value), self.shape))
        ds = self._let("ds", lambda *i: f"{p(*i)} * ({dp(*i)} - {along(*i[:3])})", self.shape, narrow=True)
        weight = self._dropped(seed, p)

        def dq(b: Index, h: Index, i: Index, d: Index) -> str:
            total = self._over_keys("sum", lambda j: f"{ds(b, h, i, j)} * {self.key(b, h // self.sharing, j, d)}")
            return f"{total} * {self.scale}"

        def over_queries(left: Callable[..., str], right: Tensor, then: str = "") -> Callable[..., str]:
            def body(b: Index, g: Index, j: Index, d: Index) -> str:
                def term(r: Index, i: Index) -> str:
                    return f"{left(b, g * self.sharing + r, i, j)} * {right(b, g * self.sharing + r, i, d)}"

                return reduce("sum", [self.sharing, self.shape[2]], term, names="ri") + then

            return body

        dv = over_queries(lambda *i: self._narrow(weight(*i)), dy)
        return [
            self._let("dq", dq, self.query.shape, "bhid", narrow=True),
            self._let("dk", over_queries(ds, self.query, f" * {self.scale}"), self.key.shape, "bhjd", narrow=True),
            self._let("dv", dv, self.value.shape, "bhjd", narrow=True),
            ds,
        ]

    def aligned_at_end(self) -> "Attention":
        """FlashAttention's last query sees the last key, where the others' first sees the first."""
        self.lead = self.shape[3] - self.shape[2] if self.is_causal else 0
        return self


@translates("_scaled_dot_product_flash_attention_for_cpu")
def on_host(k: Source, *a: Any, attn_mask: Any, scale: Any) -> list[Tensor | None]:
    return Attention(k, a[:3], attn_mask, a[3], a[4], scale).forward(None)


@translates("_scaled_dot_product_flash_attention_for_cpu_backward")
def on_host_backward(k: Source, dy: Tensor, *a: Any, attn_mask: Any, scale: Any) -> list[Tensor]:
    return Attention(k, a[:3], attn_mask, a[5], a[6], scale).backward(dy, a[3], a[4])


@translates("_scaled_dot_product_flash_attention.default")
def flash(k: Source, *a: Any, scale: Any) -> list[Tensor | None]:
    _refuse_debug_mask(a[5])
    return Attention(k, a[:3], None, a[3], a[4], scale).aligned_at_end().forward(6)


@translates("_scaled_dot_product_flash_attention_backward")
def flash_backward(k: Source, dy: Tensor, *a: Any, scale: Any) -> list[Tensor]:
    return Attention(k, a[:3], None, a[9], a[10], scale).aligned_at_end().backward(dy, a[3], a[4], a[11])


@translates("_scaled_dot_product_efficient_attention")
def efficient(k: Source, *a: Any, scale: Any) -> list[Tensor | None]:
    return Attention(k, a[:3], a[3], a[5], a[6], scale).forward(2)


@translates("_scaled_dot_product_efficient_attention_backward")
def efficient_backward(k: Source, dy: Tensor, *a: Any, scale: Any) -> list[Tensor]:
    return Attention(k, a[:3], a[3], a[8], a[10], scale).backward(dy, a[4], a[5], a[6])


@translates("_scaled_dot_product_cudnn_attention")
def cudnn(k: Source, *a: Any, scale: Any) -> list[Tensor | None]:
    _refuse_debug_mask(a[7])
    return Attention(k, a[:3], a[3], a[5], a[6], scale).forward(6)


@translates("_scaled_dot_product_cudnn_attention_backward")
def cudnn_backward(k: Source, dy: Tensor, *a: Any, scale: Any) -> list[Tensor]:
    return Attention(k, a[:3], a[7], a[12], a[13], scale).backward(dy, a[3], a[4], a[5])


def _refuse_debug_mask(is_wanted: bool) -> None:
    if is_wanted:
        raise Unsupported("a mask for debugging")
