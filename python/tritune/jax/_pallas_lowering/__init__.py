"""Turns a Pallas kernel into the Python source of a Triton kernel.

A jaxpr is a list of equations, each of which applies a primitive. `writer.RULES` has a rule for
each primitive, which writes the Triton statements for it. The modules that are imported here fill
that table. Nothing in this package imports Triton.
"""

from . import control, dot, elementwise, memory, reductions, shapes, special  # noqa: F401
from .kernel import Lowered, lower

__all__ = ["Lowered", "lower"]
