"""Small Triton kernels that several tests use."""

import triton
import triton.language as tl

BLOCKS = [triton.Config({"BLOCK": block}) for block in (128, 256, 1024)]


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + at, at < n, other=0)))


@triton.jit
def double_tiles(source, target, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS
    target.store([row, 0], source.load([row, 0]) * 2)


def set_tile_rows(args):
    for name in ("source", "target"):
        args[name].block_shape[0] = args["ROWS"]


TILES = [triton.Config({"ROWS": rows}, pre_hook=set_tile_rows) for rows in (8, 16, 32)]
