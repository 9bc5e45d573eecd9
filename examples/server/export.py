"""Tunes the server's two kernels for 1 to 512 rows, and writes their bundles.

python export.py DIRECTORY
"""

import sys
from pathlib import Path

import torch
import triton
import triton.language as tl

import tritune

WIDTH = 2048  # as in CMakeLists.txt
SIZES = {"rows": range(1, 513)}
TILES = [(16, 32, 256, 4), (16, 64, 128, 4), (32, 64, 128, 4), (64, 32, 128, 4), (64, 64, 128, 4)]
TILES += [(64, 128, 64, 4), (128, 64, 64, 4), (128, 128, 64, 8)]


@tritune.autotune(
    [triton.Config({"BM": m, "BN": n, "BK": k}, num_warps=w, num_stages=4) for m, n, k, w in TILES],
    key=["rows"],
)
@triton.jit
def matmul(
    x, w, y, rows, WIDTH: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, WIDTH, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(x + row * WIDTH + k[None, :], row < rows, 0.0)
        total = tl.dot(left, tl.load(w + k[:, None] * WIDTH + column), total)
    tl.store(y + row * WIDTH + column, total, row < rows)


@tritune.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16)], key=[])
@triton.jit
def norm(y, out, epsilon, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    values = tl.load(y + at)
    tl.store(out + at, values * tl.rsqrt(tl.sum(values * values) / WIDTH + epsilon))


def random(rows, dtype=torch.float32):
    return torch.randn(rows, WIDTH, dtype=dtype, device="cuda")


def matmul_arguments(rows):
    x, w = random(rows, torch.bfloat16), random(WIDTH, torch.bfloat16)
    return {"x": x, "w": w, "y": random(rows), "rows": rows, "WIDTH": WIDTH}


def matmul_grid(meta):
    return triton.cdiv(meta["rows"], meta["BM"]), WIDTH // meta["BN"]


def norm_arguments(rows):
    return {"y": random(rows), "out": random(rows), "epsilon": 1e-6, "WIDTH": WIDTH}


def norm_grid(meta):
    return (meta["rows"],)


def export(folder):
    folder.mkdir(parents=True, exist_ok=True)
    tritune.export_bundle(
        folder / "matmul.bundle", matmul, matmul_arguments, grid=matmul_grid, sizes=SIZES
    )
    tritune.export_bundle(folder / "norm.bundle", norm, norm_arguments, grid=norm_grid, sizes=SIZES)


if __name__ == "__main__":
    export(Path(sys.argv[1]))
