"""A few numbers that stand for a tensor, so that results can be compared through the JSON.

Each element is added, with a random sign, to one of the numbers. The distance between two sketches
then estimates that between their tensors, to about a tenth.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_LENGTH = 64

Sketches = Mapping[str, Sequence[float]]


def sketch(tensor: Any) -> list[float]:
    length = math.ceil(tensor.numel() / _LENGTH) * _LENGTH
    values = tensor.new_zeros(length).double()
    values[: tensor.numel()] = tensor.detach().flatten()
    # A hash of the index gives the same signs on every device and under every PyTorch.
    mixed = values.new_ones(length).long().cumsum(0)
    for multiplier in (0x7FEB352D, 0x46CA68B1, 0x2C1B3C6D):
        mixed = (mixed ^ mixed >> 15) * multiplier & 0xFFFFFFFF
    sums = (values * (1 - 2 * (mixed >> 31))).view(-1, _LENGTH).sum(0)
    return [float(f"{each:.7g}") for each in sums.tolist()]


def _distance(ours: Sequence[float], theirs: Sequence[float]) -> float:
    apart, size = math.dist(ours, theirs), math.hypot(*theirs)
    if not math.isfinite(apart):
        return math.inf
    return apart / size if size else math.inf if apart else 0


def farthest(ours: Sketches, theirs: Sketches) -> tuple[float, str]:
    """The largest relative distance of a tensor from its namesake, and its name."""
    return max(
        (_distance(ours[name], theirs[name]) if name in ours and name in theirs else math.inf, name)
        for name in {*ours, *theirs}
    )
