"""ATen's operators in the language. Each module here fills a part of the table."""

from isaac.torch._aten import (
    attention,
    convolution,
    factories,
    gathers,
    movement,
    norms,
    pointwise,
    pooling,
    products,
    reductions,
    scatters,
    views,
)
from isaac.torch._aten.table import TRANSLATIONS

__all__ = [
    "TRANSLATIONS",
    "attention",
    "convolution",
    "factories",
    "gathers",
    "movement",
    "norms",
    "pointwise",
    "pooling",
    "products",
    "reductions",
    "scatters",
    "views",
]
