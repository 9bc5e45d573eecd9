"""Quantizing to int8, to fp8 and to pairs of int4."""

from typing import Any

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, STRAY, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close
from .common import ROW, ROWS, blocks, inside

_GROUP = 128


def _within(got: Any, exact: Any, slack: Any) -> bool:
    return bool(((got.float() - exact).abs() <= slack).all())


@triton.jit
def norm_to_int8_kernel(
    x: tl.tensor,
    y: tl.tensor,
    N: tl.tensor,
    scale: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """The order of the sum depends on the config, so a few values round the other way."""
    row = tl.program_id(0) * N
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + at, at < N, other=0.0).to(tl.float32)
        squares += values * values
    factor = scale * tl.rsqrt(tl.sum(squares) / N + 1e-5)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        steps = tl.floor(tl.load(x + row + at, at < N).to(tl.float32) * factor + 0.5)
        clamped = tl.minimum(tl.maximum(steps, -127.0), 127.0)
        tl.store(y + row + at, clamped.to(tl.int8), inside(at, N, BLOCK, BUG))


@case("quantizing", norm_to_int8_kernel, ROW, TAIL, MASK)
def rms_norm_to_int8(data: Inputs) -> Setup:
    m, n = data.sizes(4001, 5136, small=(2, 2128))
    x = data.normal(m, n)

    def check(got: Named) -> bool:
        exact = 32 * torch.nn.functional.rms_norm(x.float(), (n,), eps=1e-5)
        return _within(got["y"], exact.clamp(-127, 127), 0.51)

    y = data.zeros(m, n, dtype=torch.int8)
    return Setup({"x": x, "y": y, "N": n, "scale": 32.0}, lambda meta: (m,), ["y"], check)


@triton.jit
def to_fp8_kernel(
    x: tl.tensor,
    y: tl.tensor,
    scales: tl.tensor,
    M: tl.tensor,
    GROUP: tl.constexpr,
    BM: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    groups = tl.program_id(0) * BM + tl.arange(0, BM)
    live = inside(groups, M, BM, BUG)
    at = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    values = tl.load(x + at, live[:, None], other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-6) / 448
    scaled = values / scale[:, None]
    if BUG == "clobbered input":
        tl.store(x + at, scaled, live[:, None])
    tl.store(y + at, scaled.to(tl.float8e4nv), live[:, None])
    tl.store(scales + groups, scale, live)


@case("quantizing", to_fp8_kernel, ROWS, TILE, CLOBBER)
def groups_to_fp8(data: Inputs) -> Setup:
    (m,) = data.sizes(160_001, small=(19,))
    x = data.normal(m, _GROUP)
    y = data.zeros(m, _GROUP, dtype=torch.uint8).view(torch.float8_e4m3fn)

    def check(got: Named) -> bool:
        scales = x.float().abs().amax(1) / 448
        exact = x / scales[:, None]
        return close(got["scales"], scales) and _within(got["y"], exact, exact.abs() / 15 + 2**-9)

    return Setup(
        {"x": x, "y": y, "scales": data.output(m, dtype=torch.float32), "M": m, "GROUP": _GROUP},
        blocks(m, "BM"),
        ["y", "scales"],
        check,
    )


@triton.jit
def to_int4_kernel(
    x: tl.tensor,
    packed: tl.tensor,
    scales: tl.tensor,
    M: tl.tensor,
    GROUP: tl.constexpr,
    BM: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Two neighbours share a byte, each with 8 added."""
    groups = tl.program_id(0) * BM + tl.arange(0, BM)
    at = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    values = tl.load(x + at, groups[:, None] < M, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-6) / 7
    steps = tl.floor(values / scale[:, None] + 8.5).to(tl.int32)
    low, high = tl.split(tl.reshape(steps, (BM, GROUP // 2, 2)))
    to = packed + groups[:, None] * (GROUP // 2) + tl.arange(0, GROUP // 2)[None, :]
    tl.store(to, (low | (high << 4)).to(tl.uint8), inside(groups, M, BM, BUG)[:, None])
    tl.store(scales + groups, scale, groups < M)


@case("quantizing", to_int4_kernel, ROWS, TAIL, STRAY)
def groups_to_int4(data: Inputs) -> Setup:
    (m,) = data.sizes(160_001, small=(19,))
    x, packed = data.normal(m, _GROUP), data.zeros(m, _GROUP // 2, dtype=torch.uint8)

    def check(got: Named) -> bool:
        scales = x.float().abs().amax(1) / 7
        steps = torch.stack([got["packed"] & 15, got["packed"] >> 4], -1).view(m, _GROUP)
        return close(got["scales"], scales) and _within(steps, x / scales[:, None] + 8, 0.51)

    return Setup(
        {
            "x": x,
            "packed": packed,
            "scales": data.output(m, dtype=torch.float32),
            "M": m,
            "GROUP": _GROUP,
        },
        blocks(m, "BM"),
        ["packed", "scales"],
        check,
    )
