"""ISAAC in PyTorch."""

from isaac.torch._custom_op import custom_op

__all__ = ["custom_op"]
