"""How tensors may lie that only a backward pass sees."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

#: Allocates a tensor from its shape, `dtype` and `device`.
Layout: TypeAlias = Callable[..., Any]

_LONG_ROW, _TMA_BYTES, _LINE_BYTES = 256, 16, 128


def has_unaligned_rows(shape: Sequence[Any], dtype: torch.dtype) -> bool:
    """Whether it has long rows that wide accesses and TMA can't start at, as logits often do."""
    length = shape[-1] if len(shape) > 1 else 0
    return isinstance(length, int) and length >= _LONG_ROW and length * dtype.itemsize % _TMA_BYTES != 0


def has_few_channels(shape: Sequence[Any], dtype: torch.dtype) -> bool:
    """Whether a pixel is too short for wide accesses and TMA, as one of a photograph is."""
    return isinstance(shape[1], int) and shape[1] * dtype.itemsize < _TMA_BYTES


def padded_rows(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Any:
    strides = [1, shape[-1] + -shape[-1] % (_LINE_BYTES // dtype.itemsize)]
    for size in reversed(shape[1:-1]):
        strides.append(strides[-1] * size)
    return torch.empty_strided(shape, strides[::-1], dtype=dtype, device=device)


def channels_last(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Any:
    return torch.empty_permuted(shape, (0, 2, 3, 1), dtype=dtype, device=device)
