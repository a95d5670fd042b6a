"""ISAAC in PyTorch. `torch.compile(model, backend="isaac")` needs no import."""

from isaac.torch._custom_op import custom_op
from isaac.torch._export import export
from isaac.torch._options import FallbackWarning

__all__ = ["FallbackWarning", "custom_op", "export"]
