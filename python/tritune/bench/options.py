"""What a run of the benchmark was asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    sections: Sequence[str]
    workloads: Sequence[str]
    peers: bool = True
    quick: bool = False
    child_seconds: float = 180
    seconds: float = math.inf
    kernels: Sequence[str] = ()
    """Shell patterns that select the kernels of `evidence` and `search`; none for all."""
    runs: Sequence[str] = ()
    """Patterns that select the runs of `libraries`; none for all."""
    overlap: bool = False
    """Whether Triton's runs in `libraries` share the machine."""
