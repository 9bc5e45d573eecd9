"""Changes of layout."""

import torch
import triton
import triton.language as tl

from ..bugs import STRAY
from ..case import Inputs, Setup, case
from .common import TILES, inside, tiles


@triton.jit
def transpose_kernel(
    x: tl.tensor,
    y: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    mask = (rows < M)[:, None] & (columns < N)[None, :]
    values = tl.load(x + rows[:, None] * N + columns[None, :], mask, other=0.0)
    mask = inside(columns, N, BN, BUG)[:, None] & (rows < M)[None, :]
    tl.store(y + columns[:, None] * M + rows[None, :], tl.trans(values), mask)


@case("layout", transpose_kernel, TILES, STRAY)
def transpose(data: Inputs) -> Setup:
    m, n = data.sizes(4016, 4112, small=(16, 80))
    x = data.normal(m, n)
    return Setup(
        {"x": x, "y": data.output(n, m), "M": m, "N": n},
        tiles(m, n),
        ["y"],
        lambda got: bool(torch.equal(got["y"], x.T)),
    )
