"""Softmax and cross entropy over long rows."""

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, TAIL
from ..case import Inputs, Named, Setup, case, close
from .common import ROW, inside


@triton.jit
def _log_sum_exp(x: tl.tensor, N: tl.tensor, BLOCK: tl.constexpr, BUG: tl.constexpr) -> tl.tensor:
    top, weight = -1e30, 0.0
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        padding = 0.0 if BUG == "wrong mask" else float("-inf")
        values = tl.load(x + at, at < N, other=padding).to(tl.float32)
        new_top = tl.maximum(top, tl.max(values))
        weight = weight * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
        top = new_top
    return top + tl.log(weight)


@triton.jit
def softmax_kernel(
    x: tl.tensor, y: tl.tensor, N: tl.tensor, BLOCK: tl.constexpr, BUG: tl.constexpr = None
) -> None:
    row = tl.program_id(0) * N
    lse = _log_sum_exp(x + row, N, BLOCK, BUG)
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        shifted = tl.load(x + row + at, at < N).to(tl.float32) - lse
        if BUG == "clobbered input":
            tl.store(x + row + at, shifted, at < N)
        tl.store(y + row + at, tl.exp(shifted), at < N)


@case("softmax", softmax_kernel, ROW, MASK, CLOBBER)
def softmax(data: Inputs) -> Setup:
    m, n = data.sizes(3001, 4112, small=(2, 2064))
    x = data.normal(m, n)
    return Setup(
        {"x": x, "y": data.output(m, n), "N": n},
        lambda meta: (m,),
        ["y"],
        lambda got: close(got["y"], x.float().softmax(1)),
    )


@triton.jit
def cross_entropy_kernel(
    logits: tl.tensor,
    labels: tl.tensor,
    losses: tl.tensor,
    N: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Replaces the logits with their gradient."""
    row = tl.program_id(0)
    logits += row * N
    label = tl.load(labels + row)
    lse = _log_sum_exp(logits, N, BLOCK, BUG)
    tl.store(losses + row, lse - tl.load(logits + label).to(tl.float32))
    tl.debug_barrier()
    for start in range(0, N, BLOCK):
        at = start + tl.arange(0, BLOCK)
        live = inside(at, N, BLOCK, BUG)
        shares = tl.exp(tl.load(logits + at, live).to(tl.float32) - lse)
        tl.store(logits + at, tl.where(at == label, shares - 1, shares), live)


@case("softmax", cross_entropy_kernel, ROW, TAIL)
def cross_entropy(data: Inputs) -> Setup:
    m, n = data.sizes(501, 32_016, small=(2, 2128))
    logits = data.normal(m, n, dtype=torch.bfloat16)
    labels = data.integers(0, n, m, dtype=torch.int64)

    def check(got: Named) -> bool:
        leaf = logits.float().requires_grad_()
        losses = torch.nn.functional.cross_entropy(leaf, labels, reduction="none")
        (gradient,) = torch.autograd.grad(losses.sum(), leaf)
        return close(got["losses"], losses) and close(got["logits"], gradient, 0.02)

    return Setup(
        {"logits": logits, "labels": labels, "losses": data.output(m, dtype=torch.float32), "N": n},
        lambda meta: (m,),
        ["logits", "losses"],
        check,
        {"restore_value": ["logits"]},
    )
