"""Ordinary sources, whose names in the store must stay what release 0.1.0 made them."""

import enum
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritune import _triton

SCALE = tl.constexpr(3)


class Mode(enum.Enum):
    FAST = 1


class Sizes:
    BLOCK = tl.constexpr(64)

    def unused(self):
        return 1


class Pair(NamedTuple):
    first: torch.Tensor
    count: int


@triton.constexpr_function
def doubled(value):
    return 2 * value


@triton.jit
def helper(v, step: tl.constexpr = SCALE):
    return libdevice.exp(v).to(tl.float32) + step


@triton.jit
def ordinary(x, n, ANY: tl.constexpr):
    at = tl.program_id(0) * Sizes.BLOCK + tl.arange(0, doubled(32))
    tl.store(x + at, helper(tl.load(x + at, at < n)))


def names():
    x = torch.zeros(64)
    launches = [
        ((x, 5, 128), {}),
        ((x.half(), 1, tl.float16), {"num_warps": 8, "num_stages": 2}),
        ((x, 16, (helper, "relu", None, 1.5)), {}),
        ((x, 16, Mode.FAST), {}),
        ((Pair(x, 3), 16, True), {}),
    ]
    code, target = _triton.Code(ordinary), _triton.Target(90)
    target.digest = "any"
    sources = [_triton.specialize(code, target, *launch).source for launch in launches]
    for source in sources:
        source.options.pop("fpsan_homomorphic_casts", None)  # only later Tritons have it
    return [f"{each.identity[:12]} {each.code_key[:12]}" for each in sources]
