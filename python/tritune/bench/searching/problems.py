"""The kernels and spaces that are searched."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from ... import ConfigSpace
from ..libraries.workloads import grouped_matmul
from ..workloads import attention

_SIDES = [16, 32, 64, 128, 256]
_POLICIES = ["", "evict_first", "evict_last"]


class Problem(NamedTuple):
    kernel: Any
    space: ConfigSpace
    grid: Callable[[dict[str, Any]], tuple[int, ...]]
    arguments: tuple[Any, ...]
    output: torch.Tensor
    reference: Callable[[], torch.Tensor]


@triton.jit(do_not_specialize=["m"])
def flexible_matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BAND: tl.constexpr = 8,
    UNROLL: tl.constexpr = 1,
    EVICT_A: tl.constexpr = "",
    EVICT_B: tl.constexpr = "",
) -> None:
    """With its defaults, it does what grouped_matmul does."""
    in_band = BAND * tl.cdiv(n, BN)
    top, place = tl.program_id(0) // in_band * BAND, tl.program_id(0) % in_band
    height = min(tl.cdiv(m, BM) - top, BAND)
    rows = (top + place % height) * BM + tl.arange(0, BM)
    cols = place // height * BN + tl.arange(0, BN)
    left = a + (rows % m)[:, None] * k + tl.arange(0, BK)[None, :]
    right = b + tl.arange(0, BK)[:, None] * n + cols[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in tl.range(0, k, BK, loop_unroll_factor=UNROLL):
        x, y = tl.load(left, eviction_policy=EVICT_A), tl.load(right, eviction_policy=EVICT_B)
        total = tl.dot(x, y, total)
        left, right = left + BK, right + BK * n
    tl.store(c + rows[:, None] * n + cols[None, :], total.to(tl.float16), rows[:, None] < m)


def _normal(*shape: int) -> torch.Tensor:
    return torch.empty(*shape, dtype=torch.float16, device="cuda").normal_()


def _matmul(kernel: Any, space: ConfigSpace, m: int, size: int) -> Problem:
    a, b, c = _normal(m, size), _normal(size, size), _normal(m, size)

    def grid(meta: dict[str, Any]) -> tuple[int]:
        return (triton.cdiv(m, meta["BM"]) * (size // meta["BN"]),)

    return Problem(kernel, space, grid, (a, b, c, m, size, size), c, lambda: a @ b)


def _attention(space: ConfigSpace, heads: int, length: int) -> Problem:
    q, k, v, out = (_normal(heads, length, 64) for _ in range(4))

    def grid(meta: dict[str, Any]) -> tuple[int, int]:
        return length // meta["BM"], heads

    def reference() -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    return Problem(attention, space, grid, (q, k, v, out, length, 64), out, reference)


def make(name: str, small: bool) -> Problem:
    """A small problem has two configs."""
    size = 64 if small else 4096
    options: dict[str, Any] = {"num_warps": [2, 4, 8], "num_stages": [2, 3, 4, 5]}
    tiles: dict[str, Any] = {"BM": _SIDES, "BN": _SIDES[1:], "BK": _SIDES[1:]}
    if name == "attention":
        tiles = {"BM": _SIDES, "BN": _SIDES}
        options["num_stages"] = [1, 2, 3, 4, 5]
    if name == "huge":
        tiles |= {"BAND": [1, 2, 4, 8, 16, 32], "UNROLL": [1, 2]}
        tiles |= {"EVICT_A": _POLICIES, "EVICT_B": _POLICIES}
    if small:
        tiles, options = {key: values[0] for key, values in tiles.items()}, {"num_warps": [2, 4]}
    space = ConfigSpace(tiles, **options)
    if name == "attention":
        return _attention(space, 1 if small else 32, size // 2)
    kernel = flexible_matmul if name == "huge" else grouped_matmul
    return _matmul(kernel, space, 16 if name == "decode" else size, size)
