"""Layer norm and RMS norm, forward and backward."""

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, RACE, STRAY, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close, space
from .common import ROW, add_to, blocks, inside

# For a program that takes ROWS whole rows, one after another.
_GROUPS = space(
    "ROWS", (4, 4, 1), (8, 4, 2), (16, 8, 2), (16, 4, 3), (32, 8, 2), (64, 16, 1), spare=(2, 4, 1)
)


@triton.jit
def layer_norm_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    means: tl.tensor,
    rstds: tl.tensor,
    N: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    row = tl.program_id(0)
    x += row * N
    sums, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + at, at < N, other=0.0).to(tl.float32)
        sums += values
        squares += values * values
    mean = tl.sum(sums) / N
    rstd = tl.rsqrt(tl.sum(squares) / N - mean * mean + 1e-5)
    tl.store(means + row, mean)
    tl.store(rstds + row, rstd)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        live = inside(at, N, BLOCK, BUG)
        centered = tl.load(x + at, live).to(tl.float32) - mean
        if BUG == "clobbered input":
            tl.store(x + at, centered, live)
        scaled = centered * rstd * tl.load(weight + at, live) + tl.load(bias + at, live)
        tl.store(y + row * N + at, scaled, live)


@case("norm", layer_norm_kernel, ROW, TAIL, CLOBBER)
def layer_norm_forward(data: Inputs) -> Setup:
    m, n = data.sizes(3001, 5136, small=(2, 2128))
    x, weight, bias = data.normal(m, n) + 0.5, data.normal(n), data.normal(n)
    means, rstds = (data.output(m, dtype=torch.float32) for _ in "mr")

    def check(got: Named) -> bool:
        y, mean, rstd = torch.native_layer_norm(x.float(), (n,), weight.float(), bias.float(), 1e-5)
        return (
            close(got["y"], y)
            and close(got["means"], mean[:, 0])
            and close(got["rstds"], rstd[:, 0])
        )

    return Setup(
        {
            "x": x,
            "weight": weight,
            "bias": bias,
            "y": data.output(m, n),
            "means": means,
            "rstds": rstds,
            "N": n,
        },
        lambda meta: (m,),
        ["y", "means", "rstds"],
        check,
    )


@triton.jit
def layer_norm_backward_kernel(
    x: tl.tensor,
    dy: tl.tensor,
    weight: tl.tensor,
    means: tl.tensor,
    rstds: tl.tensor,
    dx: tl.tensor,
    d_weight: tl.tensor,
    d_bias: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    at = tl.arange(0, WIDTH)
    weights = tl.load(weight + at, at < N, other=0.0).to(tl.float32)
    weight_sum, bias_sum = tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    first = tl.program_id(0) * ROWS
    for row in range(first, tl.minimum(first + ROWS, M)):
        rstd = tl.load(rstds + row)
        normed = (tl.load(x + row * N + at, at < N, other=0.0) - tl.load(means + row)) * rstd
        upstream = tl.load(dy + row * N + at, at < N, other=0.0).to(tl.float32)
        scaled = upstream * weights
        if BUG == "clobbered input":
            tl.store(dy + row * N + at, scaled, at < N)
        correction = (normed * tl.sum(normed * scaled) + tl.sum(scaled)) / N
        tl.store(dx + row * N + at, (scaled - correction) * rstd, at < N)
        weight_sum += upstream * normed
        bias_sum += upstream
    add_to(d_weight + at, weight_sum, at < N, BUG)
    add_to(d_bias + at, bias_sum, at < N, BUG)


@case("norm", layer_norm_backward_kernel, _GROUPS, RACE, CLOBBER)
def layer_norm_backward(data: Inputs) -> Setup:
    m, n = data.sizes(6001, 2000, small=(19, 48))
    x, dy, weight = data.normal(m, n), data.normal(m, n), data.normal(n)
    means, rstds = x.float().mean(1), (x.float().var(1, correction=0) + 1e-5).rsqrt()

    def check(got: Named) -> bool:
        leaves = [each.float().requires_grad_() for each in (x, weight, torch.zeros_like(weight))]
        y = torch.nn.functional.layer_norm(leaves[0], (n,), *leaves[1:])
        right = torch.autograd.grad(y, leaves, dy.float())
        return all(map(close, (got["dx"], got["d_weight"], got["d_bias"]), right))

    return Setup(
        {
            "x": x,
            "dy": dy,
            "weight": weight,
            "means": means,
            "rstds": rstds,
            "dx": data.output(m, n),
            "d_weight": data.zeros(n),
            "d_bias": data.zeros(n),
            "M": m,
            "N": n,
            "WIDTH": triton.next_power_of_2(n),
        },
        blocks(m, "ROWS"),
        ["dx", "d_weight", "d_bias"],
        check,
        {"reset_to_zero": ["d_weight", "d_bias"]},
    )


@triton.jit
def residual_rms_norm_kernel(
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    N: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Adds x to the residual in place, and norms the sum."""
    row = tl.program_id(0) * N
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        live = inside(at, N, BLOCK, BUG)
        summed = tl.load(x + row + at, live, other=0.0).to(tl.float32)
        summed += tl.load(residual + row + at, live, other=0.0).to(tl.float32)
        tl.store(residual + row + at, summed, live)
        squares += summed * summed
    rstd = tl.rsqrt(tl.sum(squares) / N + 1e-5)
    tl.debug_barrier()
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        summed = tl.load(residual + row + at, at < N).to(tl.float32)
        tl.store(y + row + at, summed * rstd * tl.load(weight + at, at < N).to(tl.float32), at < N)


@case("norm", residual_rms_norm_kernel, ROW, TILE, MASK)
def rms_norm_residual(data: Inputs) -> Setup:
    m, n = data.sizes(2001, 5136, small=(2, 2128))
    x, residual, weight = (
        data.normal(*shape, dtype=torch.bfloat16) for shape in ((m, n), (m, n), (n,))
    )

    def check(got: Named) -> bool:
        summed = x.float() + residual
        y = torch.nn.functional.rms_norm(summed, (n,), weight.float(), 1e-5)
        return close(got["residual"], summed, 0.02) and close(got["y"], y, 0.02)

    return Setup(
        {
            "x": x,
            "residual": residual,
            "weight": weight,
            "y": data.output(m, n, dtype=torch.bfloat16),
            "N": n,
        },
        lambda meta: (m,),
        ["residual", "y"],
        check,
        {"restore_value": ["residual"]},
    )


@triton.jit
def rms_norm_backward_kernel(
    x: tl.tensor,
    dy: tl.tensor,
    weight: tl.tensor,
    dx: tl.tensor,
    partial: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Each program leaves its part of the weight's gradient in a row of `partial`."""
    at = tl.arange(0, WIDTH)
    weights = tl.load(weight + at, at < N, other=0.0).to(tl.float32)
    weight_sum = tl.zeros((WIDTH,), tl.float32)
    for step in range(ROWS):
        row = tl.program_id(0) * ROWS + step
        live = (at < N) & inside(row, M, ROWS, BUG)
        values = tl.load(x + row * N + at, live, other=0.0).to(tl.float32)
        upstream = tl.load(dy + row * N + at, live, other=0.0).to(tl.float32)
        rstd = tl.rsqrt(tl.sum(values * values) / N + 1e-5)
        normed, scaled = values * rstd, upstream * weights
        tl.store(dx + row * N + at, (scaled - normed * tl.sum(normed * scaled) / N) * rstd, live)
        weight_sum += upstream * normed
    tl.store(partial + tl.program_id(0) * N + at, weight_sum, at < N)


@case("norm", rms_norm_backward_kernel, _GROUPS, TAIL, STRAY)
def rms_norm_backward(data: Inputs) -> Setup:
    m, n = data.sizes(6001, 2000, small=(19, 48))
    x, dy, weight = data.normal(m, n), data.normal(m, n), data.normal(n)
    partial = data.zeros(triton.cdiv(m, 2), n)

    def check(got: Named) -> bool:
        leaves = [each.float().requires_grad_() for each in (x, weight)]
        y = torch.nn.functional.rms_norm(leaves[0], (n,), leaves[1], 1e-5)
        right = torch.autograd.grad(y, leaves, dy.float())
        return all(map(close, (got["dx"], got["partial"].sum(0)), right))

    return Setup(
        {
            "x": x,
            "dy": dy,
            "weight": weight,
            "dx": data.output(m, n),
            "partial": partial,
            "M": m,
            "N": n,
            "WIDTH": triton.next_power_of_2(n),
        },
        blocks(m, "ROWS"),
        ["dx", "partial"],
        check,
        {"reset_to_zero": ["partial"]},
    )
