"""Matrix products."""

import torch
import triton
import triton.language as tl

from ..bugs import MASK, RACE, STRAY, TAIL, TILE
from ..case import Inputs, Setup, case, close, space
from .common import ROW, add_to, inside, tiles

_HALF = space(
    "BM BN BK",
    (128, 256, 64, 8, 3),
    (128, 128, 64, 4, 4),
    (64, 128, 32, 4, 4),
    (128, 128, 32, 8, 3),
    (128, 64, 64, 4, 3),
    (64, 64, 64, 4, 5),
    spare=(32, 32, 128, 2, 2),
)
_SINGLE = space(
    "BM BN BK",
    (128, 128, 32, 8, 3),
    (128, 64, 32, 4, 4),
    (64, 64, 32, 4, 3),
    (64, 64, 64, 4, 2),
    (64, 128, 32, 4, 3),
    (64, 128, 32, 8, 4),
    spare=(32, 32, 16, 2, 2),
)
_SPLIT = space(
    "BM BN BK SPLIT",
    (64, 64, 64, 1, 4, 4),
    (64, 64, 128, 4, 4, 3),
    (64, 64, 64, 8, 4, 4),
    (64, 128, 64, 8, 4, 3),
    (32, 64, 64, 16, 2, 4),
    (128, 64, 64, 16, 4, 3),
    spare=(16, 32, 32, 2, 2, 3),
)


@triton.jit
def matmul_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    # Programs take the tiles in groups of eight rows, to reuse the L2 cache.
    in_group = 8 * tl.cdiv(N, BN)
    first = tl.program_id(0) // in_group * 8
    height = tl.minimum(tl.cdiv(M, BM) - first, 8)
    place = tl.program_id(0) % in_group
    rows = (first + place % height) * BM + tl.arange(0, BM)
    columns = place // height * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        live = ks < K if BUG == "stray write" else inside(ks, K, BK, BUG)
        left = tl.load(a + (rows % M)[:, None] * K + ks[None, :], live[None, :], other=0.0)
        right = tl.load(b + ks[:, None] * N + (columns % N)[None, :], live[:, None], other=0.0)
        total = tl.dot(left, right, total)
    stored = rows <= M if BUG == "stray write" else rows < M
    tl.store(
        c + rows[:, None] * N + columns[None, :], total, stored[:, None] & (columns < N)[None, :]
    )


@case("matmul", matmul_kernel, _HALF, TAIL, TILE, STRAY)
def matmul_fp16(data: Inputs) -> Setup:
    m, n, k = data.sizes(2001, 2064, 2000, small=(70, 48, 272))
    a, b = data.normal(m, k), data.normal(k, n)
    return Setup(
        {"a": a, "b": b, "c": data.output(m, n), "M": m, "N": n, "K": k},
        lambda meta: (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]),),
        ["c"],
        lambda got: close(got["c"], a.float() @ b.float()),
    )


@triton.jit
def linear_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        left = tl.load(x + (rows % M)[:, None] * K + ks[None, :], ks[None, :] < K, other=0.0)
        right = tl.load(
            weight + (columns % N)[None, :] * K + ks[:, None], ks[:, None] < K, other=0.0
        )
        total = tl.dot(left, right, total, input_precision="tf32")
    total = tl.maximum(total + tl.load(bias + columns % N)[None, :], 0.0)
    mask = inside(rows, M, BM, BUG)[:, None] & (columns < N)[None, :]
    tl.store(y + rows[:, None] * N + columns[None, :], total, mask)


@case("matmul", linear_kernel, _SINGLE, MASK)
def linear_relu_tf32(data: Inputs) -> Setup:
    m, n, k = data.sizes(2001, 2064, 1040, small=(70, 48, 80))
    x, weight, bias = (data.normal(*shape, dtype=torch.float32) for shape in ((m, k), (n, k), (n,)))
    y = data.output(m, n, dtype=torch.float32)
    return Setup(
        {"x": x, "weight": weight, "bias": bias, "y": y, "M": m, "N": n, "K": k},
        tiles(m, n),
        ["y"],
        lambda got: close(got["y"], (x @ weight.T + bias).relu(), 0.02),
    )


@triton.jit
def split_k_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPLIT: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    rows = tl.program_id(1) * BM + tl.arange(0, BM)
    columns = tl.program_id(2) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(tl.program_id(0) * BK, K, BK * SPLIT):
        ks = start + tl.arange(0, BK)
        live = inside(ks, K, BK, BUG)
        left = tl.load(a + (rows % M)[:, None] * K + ks[None, :], live[None, :], other=0.0)
        right = tl.load(b + ks[:, None] * N + (columns % N)[None, :], live[:, None], other=0.0)
        total = tl.dot(left, right, total)
    mask = (rows < M)[:, None] & (columns < N)[None, :]
    add_to(c + rows[:, None] * N + columns[None, :], total.to(tl.float16), mask, BUG)


@case("matmul", split_k_kernel, _SPLIT, RACE, TAIL)
def matmul_split_k(data: Inputs) -> Setup:
    m, n, k = data.sizes(100, 1040, 16400, small=(20, 48, 208))
    a, b = data.normal(m, k), data.normal(k, n)
    return Setup(
        {"a": a, "b": b, "c": data.zeros(m, n, dtype=torch.float16), "M": m, "N": n, "K": k},
        lambda meta: (meta["SPLIT"], *tiles(m, n)(meta)),
        ["c"],
        lambda got: close(got["c"], a.float() @ b.float()),
        {"reset_to_zero": ["c"]},
    )


@triton.jit
def scaled_int8_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    row_scale: tl.tensor,
    column_scale: tl.tensor,
    y: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.int32)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        live = inside(ks, K, BK, BUG)
        left = tl.load(x + (rows % M)[:, None] * K + ks[None, :], live[None, :], other=0)
        right = tl.load(weight + (columns % N)[None, :] * K + ks[:, None], live[:, None], other=0)
        total = tl.dot(left, right, total, out_dtype=tl.int32)
    scale = tl.load(row_scale + rows % M)[:, None] * tl.load(column_scale + columns % N)[None, :]
    mask = (rows < M)[:, None] & (columns < N)[None, :]
    tl.store(y + rows[:, None] * N + columns[None, :], total.to(tl.float32) * scale, mask)


@case("matmul", scaled_int8_kernel, _HALF, TILE)
def matmul_int8(data: Inputs) -> Setup:
    m, n, k = data.sizes(2001, 2064, 4112, small=(40, 48, 272))
    x, weight = (data.integers(-127, 128, rows, k, dtype=torch.int8) for rows in (m, n))
    rows, columns = (data.uniform(length, dtype=torch.float32) / 127 for length in (m, n))
    return Setup(
        {
            "x": x,
            "weight": weight,
            "row_scale": rows,
            "column_scale": columns,
            "y": data.output(m, n),
            "M": m,
            "N": n,
            "K": k,
        },
        tiles(m, n),
        ["y"],
        lambda got: close(got["y"], x.float() @ weight.float().T * rows[:, None] * columns),
    )


@triton.jit
def matrix_vector_kernel(
    a: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    K: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    row = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, K, BLOCK):
        ks = start + tl.arange(0, BLOCK)
        live = inside(ks, K, BLOCK, BUG)
        left = tl.load(a + row * K + ks, live, other=0.0).to(tl.float32)
        total += left * tl.load(x + ks, live, other=0.0).to(tl.float32)
    tl.store(y + row, tl.sum(total))


@case("matmul", matrix_vector_kernel, ROW, TAIL)
def matrix_vector(data: Inputs) -> Setup:
    m, k = data.sizes(4001, 8272, small=(3, 2128))
    a, x = data.normal(m, k), data.normal(k)
    return Setup(
        {"a": a, "x": x, "y": data.output(m), "K": k},
        lambda meta: (m,),
        ["y"],
        lambda got: close(got["y"], a.float() @ x.float()),
    )
