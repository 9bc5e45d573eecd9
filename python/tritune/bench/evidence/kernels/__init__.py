"""The benchmark's own kernels. Each takes a constexpr BUG, which right configs leave unset."""

from ..case import Case
from . import (
    atomics,
    attention,
    dropout,
    layout,
    matmul,
    norms,
    paged,
    quantizing,
    reductions,
    scans,
    softmax,
    updates,
)

_MODULES = (
    attention,
    matmul,
    norms,
    softmax,
    scans,
    reductions,
    atomics,
    dropout,
    quantizing,
    updates,
    paged,
    layout,
)
CASES = {
    each.name: each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, Case)
}
