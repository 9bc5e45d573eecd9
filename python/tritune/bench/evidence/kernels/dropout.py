"""Dropout, with a stream of random numbers that depends on the block and one that does not."""

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, STRAY, TAIL
from ..case import Inputs, Named, Setup, case, close
from .common import FLAT, blocks, inside

_RATE = 0.25


def _setup(data: Inputs) -> Setup:
    (n,) = data.sizes(12_000_016, small=(1104,))
    x = data.normal(n)

    def check(got: Named) -> bool:
        kept = got["keep"].float()
        as_often = abs(float(kept.mean()) - (1 - _RATE)) < 3 * n**-0.5
        return as_often and close(got["y"], x * kept / (1 - _RATE))

    keep = data.zeros(n, dtype=torch.int8)
    arguments = {"x": x, "y": data.output(n), "keep": keep, "n": n, "rate": _RATE, "seed": 1234}
    return Setup(arguments, blocks(n), ["y", "keep"], check)


@triton.jit
def block_dropout_kernel(
    x: tl.tensor,
    y: tl.tensor,
    keep: tl.tensor,
    n: tl.tensor,
    rate: tl.tensor,
    seed: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    kept = tl.rand(seed + tl.program_id(0), tl.arange(0, BLOCK)) >= rate
    tl.store(y + at, tl.where(kept, tl.load(x + at, live) / (1 - rate), 0.0), live)
    tl.store(keep + at, kept.to(tl.int8), live)


@case("dropout", block_dropout_kernel, FLAT, TAIL, STRAY)
def dropout_seeded_by_block(data: Inputs) -> Setup:
    return _setup(data)


@triton.jit
def element_dropout_kernel(
    x: tl.tensor,
    y: tl.tensor,
    keep: tl.tensor,
    n: tl.tensor,
    rate: tl.tensor,
    seed: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    kept = tl.rand(seed, at) >= rate
    dropped = tl.where(kept, tl.load(x + at, live) / (1 - rate), 0.0)
    if BUG == "clobbered input":
        tl.store(x + at, dropped, live)
    tl.store(y + at, dropped, live)
    tl.store(keep + at, kept.to(tl.int8), live)


@case("dropout", element_dropout_kernel, FLAT, MASK, CLOBBER)
def dropout_seeded_by_element(data: Inputs) -> Setup:
    return _setup(data)
