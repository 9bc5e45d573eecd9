"""Reductions, most of which leave a partial result for each block."""

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close
from .common import FLAT, ROW, TILES, blocks, inside, tiles


@triton.jit
def block_squares_kernel(
    x: tl.tensor, partial: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, BUG: tl.constexpr = None
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, inside(at, n, BLOCK, BUG), other=0.0).to(tl.float32)
    if BUG == "clobbered input":
        tl.store(x + at, values * values, at < n)
    tl.store(partial + tl.program_id(0), tl.sum(values * values))


@case("partial sums", block_squares_kernel, FLAT, TAIL, CLOBBER)
def gradient_norm(data: Inputs) -> Setup:
    (n,) = data.sizes(24_000_080, small=(1104,))
    x = data.normal(n)

    def check(got: Named) -> bool:
        squares = torch.nn.functional.pad(x.float().square(), (0, -n % got["BLOCK"]))
        right = squares.view(-1, got["BLOCK"]).sum(1)
        return close(got["partial"][: len(right)], right, 0.001)

    partial = data.output(triton.cdiv(n, 256), dtype=torch.float32)
    return Setup({"x": x, "partial": partial, "n": n}, blocks(n), ["partial"], check)


@triton.jit
def column_sums_kernel(
    x: tl.tensor,
    partial: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    mask = inside(rows, M, BM, BUG)[:, None] & (columns < N)[None, :]
    values = tl.load(x + rows[:, None] * N + columns[None, :], mask, other=0.0).to(tl.float32)
    tl.store(partial + tl.program_id(0) * N + columns, tl.sum(values, 0), columns < N)


@case("partial sums", column_sums_kernel, TILES, MASK)
def bias_gradient(data: Inputs) -> Setup:
    m, n = data.sizes(6005, 4112, small=(37, 48))
    x = data.normal(m, n)
    return Setup(
        {"x": x, "partial": data.zeros(triton.cdiv(m, 8), n), "M": m, "N": n},
        tiles(m, n),
        ["partial"],
        lambda got: close(got["partial"].sum(0), x.float().sum(0), 0.001),
        {"reset_to_zero": ["partial"]},
    )


@triton.jit
def argmax_kernel(
    x: tl.tensor, indexes: tl.tensor, N: tl.tensor, BLOCK: tl.constexpr, BUG: tl.constexpr = None
) -> None:
    row = tl.program_id(0)
    tops, places = tl.full((BLOCK,), float("-inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row * N + at, inside(at, N, BLOCK, BUG), other=float("-inf"))
        places = tl.where(values > tops, at, places)
        tops = tl.maximum(tops, values)
    tl.store(indexes + row, tl.min(tl.where(tops == tl.max(tops), places, N)))


@case("reduction", argmax_kernel, ROW, TILE)
def argmax(data: Inputs) -> Setup:
    m, n = data.sizes(3001, 5136, small=(12, 1280))
    x = data.normal(m, n, dtype=torch.float32)
    return Setup(
        {"x": x, "indexes": data.zeros(m, dtype=torch.int64), "N": n},
        lambda meta: (m,),
        ["indexes"],
        lambda got: bool((got["indexes"] == x.argmax(1)).all()),
    )
