"""Scans along rows and over blocks."""

from typing import Any

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, STRAY, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close, space
from .common import FLAT, ROW, blocks, inside

_STEPS = space(
    "BLOCK",
    (64, 1, 2),
    (128, 2, 2),
    (128, 4, 1),
    (256, 4, 2),
    (512, 4, 3),
    (1024, 8, 2),
    spare=(32, 1, 2),
)


@triton.jit
def cumsum_kernel(
    x: tl.tensor, y: tl.tensor, N: tl.tensor, BLOCK: tl.constexpr, BUG: tl.constexpr = None
) -> None:
    row = tl.program_id(0) * N
    carry = 0.0
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        live = inside(at, N, BLOCK, BUG)
        values = tl.load(x + row + at, live, other=0.0)
        tl.store(y + row + at, carry + tl.cumsum(values, 0), live)
        carry += tl.sum(values)


@case("scan", cumsum_kernel, ROW, TILE, STRAY)
def cumsum(data: Inputs) -> Setup:
    m, n = data.sizes(1501, 5136, small=(2, 2128))
    x = data.normal(m, n, dtype=torch.float32)
    return Setup(
        {"x": x, "y": data.output(m, n, dtype=torch.float32), "N": n},
        lambda meta: (m,),
        ["y"],
        lambda got: close(got["y"], x.cumsum(1)),
    )


@triton.jit
def _compose(
    gate: tl.tensor, value: tl.tensor, next_gate: tl.tensor, next_value: tl.tensor
) -> tuple[tl.tensor, ...]:
    return gate * next_gate, value * next_gate + next_value


@triton.jit
def recurrence_kernel(
    gates: tl.tensor,
    x: tl.tensor,
    states: tl.tensor,
    N: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """state[t] = gate[t] * state[t - 1] + x[t]"""
    row = tl.program_id(0) * N
    carry = 0.0
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        live = inside(at, N, BLOCK, BUG)
        gate = tl.load(gates + row + at, live, other=1.0).to(tl.float32)
        value = tl.load(x + row + at, live, other=0.0).to(tl.float32)
        gate, value = tl.associative_scan((gate, value), 0, _compose)
        if BUG == "clobbered input":
            tl.store(gates + row + at, gate, live)
        state = gate * carry + value
        tl.store(states + row + at, state, live)
        carry = tl.sum(tl.where(at == start + BLOCK - 1, state, 0.0))


def _recurrence(gates: Any, x: Any) -> Any:
    """By doubling the distance that each state has taken in."""
    gates, states, distance = gates.float(), x.float(), 1
    while distance < x.shape[1]:
        states[:, distance:] += gates[:, distance:] * states[:, :-distance]
        gates[:, distance:] = gates[:, distance:] * gates[:, :-distance]
        distance *= 2
    return states


@case("scan", recurrence_kernel, _STEPS, TAIL, CLOBBER)
def linear_recurrence(data: Inputs) -> Setup:
    m, n = data.sizes(4001, 2064, small=(1, 144))
    gates, x = data.uniform(m, n), data.normal(m, n)
    return Setup(
        {"gates": gates, "x": x, "states": data.output(m, n), "N": n},
        lambda meta: (m,),
        ["states"],
        lambda got: close(got["states"], _recurrence(gates, x)),
    )


@triton.jit
def block_scan_kernel(
    x: tl.tensor,
    y: tl.tensor,
    totals: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """The first pass of a scan of a long array. Both outputs depend on BLOCK."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    values = tl.load(x + at, live, other=0)
    tl.store(y + at, tl.cumsum(values, 0), live)
    tl.store(totals + tl.program_id(0), tl.sum(values))


@case("scan", block_scan_kernel, FLAT, STRAY)
def block_scan(data: Inputs) -> Setup:
    (n,) = data.sizes(8_000_016, small=(1104,))
    x = data.integers(1, 10, n)
    y, totals = (data.zeros(length, dtype=torch.int32) for length in (n, triton.cdiv(n, 256)))

    def check(got: Named) -> bool:
        before = (got["totals"].cumsum(0) - got["totals"])[: triton.cdiv(n, got["BLOCK"])]
        return bool((got["y"] + before.repeat_interleave(got["BLOCK"])[:n] == x.cumsum(0)).all())

    return Setup({"x": x, "y": y, "totals": totals, "n": n}, blocks(n), ["y", "totals"], check)
