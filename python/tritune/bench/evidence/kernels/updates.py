"""Updates in place."""

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, STRAY, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close
from .common import FLAT, ROWS, blocks, inside


@triton.jit
def adam_kernel(
    weights: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    n: tl.tensor,
    rate: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    gradient = tl.load(gradients + at, live)
    mean = 0.9 * tl.load(means + at, live) + 0.1 * gradient
    variance = 0.999 * tl.load(variances + at, live) + 0.001 * gradient * gradient
    step = rate * mean / (tl.sqrt(variance) + 1e-8)
    if BUG == "clobbered input":
        tl.store(gradients + at, step, live)
    tl.store(weights + at, tl.load(weights + at, live) - step, live)
    tl.store(means + at, mean, live)
    tl.store(variances + at, variance, live)


@case("in-place update", adam_kernel, FLAT, TAIL, TILE, CLOBBER)
def adam(data: Inputs) -> Setup:
    (n,) = data.sizes(3_000_016, small=(1104,))
    weights, gradients, means = (data.normal(n, dtype=torch.float32) for _ in "wgm")
    variances, updated = data.uniform(n, dtype=torch.float32), ["weights", "means", "variances"]

    def check(got: Named) -> bool:
        mean, variance = means.lerp(gradients, 0.1), variances.lerp(gradients.square(), 0.001)
        right = weights - 1e-3 * mean / (variance.sqrt() + 1e-8), mean, variance
        return all(close(got[name], each, 1e-5) for name, each in zip(updated, right, strict=True))

    return Setup(
        {
            "weights": weights,
            "gradients": gradients,
            "means": means,
            "variances": variances,
            "n": n,
            "rate": 1e-3,
        },
        blocks(n),
        updated,
        check,
        {"restore_value": updated},
    )


@triton.jit
def rope_kernel(
    x: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    M: tl.tensor,
    heads: tl.tensor,
    positions: tl.tensor,
    HALF: tl.constexpr,
    BM: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """A row is one head of one token."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    live, across = inside(rows, M, BM, BUG)[:, None], tl.arange(0, HALF)[None, :]
    angle = (rows // heads % positions)[:, None] * HALF + across
    cosine, sine = tl.load(cosines + angle), tl.load(sines + angle)
    at = x + rows[:, None] * (2 * HALF) + across
    first, second = tl.load(at, live).to(tl.float32), tl.load(at + HALF, live).to(tl.float32)
    tl.store(at, first * cosine - second * sine, live)
    tl.store(at + HALF, second * cosine + first * sine, live)


@case("in-place update", rope_kernel, ROWS, MASK, STRAY)
def rope(data: Inputs) -> Setup:
    tokens, heads, half = data.sizes(4001, 27, 64, small=(7, 3, 8))
    x = data.normal(tokens, heads, 2 * half, dtype=torch.bfloat16)
    angles = data.uniform(tokens, 1, half, dtype=torch.float32) * 2 * torch.pi
    cosines, sines = angles.cos(), angles.sin()

    def check(got: Named) -> bool:
        first, second = x.float().chunk(2, -1)
        right = torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)
        return close(got["x"], right, 0.02)

    return Setup(
        {
            "x": x,
            "cosines": cosines,
            "sines": sines,
            "M": tokens * heads,
            "heads": heads,
            "positions": tokens,
            "HALF": half,
        },
        blocks(tokens * heads, "BM"),
        ["x"],
        check,
        {"restore_value": ["x"]},
    )


@triton.jit
def swiglu_backward_kernel(
    gates: tl.tensor,
    ups: tl.tensor,
    dy: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Replaces both inputs with their gradients."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    gate, up = tl.load(gates + at, live).to(tl.float32), tl.load(ups + at, live).to(tl.float32)
    upstream, sigmoid = tl.load(dy + at, live).to(tl.float32), tl.sigmoid(gate)
    tl.store(gates + at, upstream * up * sigmoid * (1 + gate * (1 - sigmoid)), live)
    tl.store(ups + at, upstream * gate * sigmoid, live)


@case("in-place update", swiglu_backward_kernel, FLAT, STRAY)
def swiglu_backward(data: Inputs) -> Setup:
    (n,) = data.sizes(8_000_016, small=(1104,))
    gates, ups, dy = (data.normal(n) for _ in "gud")

    def check(got: Named) -> bool:
        gate, up = leaves = [each.float().requires_grad_() for each in (gates, ups)]
        right = torch.autograd.grad(torch.nn.functional.silu(gate) * up, leaves, dy.float())
        return all(map(close, (got["gates"], got["ups"]), right))

    updated = ["gates", "ups"]
    arguments = {"gates": gates, "ups": ups, "dy": dy, "n": n}
    return Setup(arguments, blocks(n), updated, check, {"restore_value": updated})
