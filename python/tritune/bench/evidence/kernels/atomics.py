"""Atomics that add, and atomics that hand out slots in an order that changes from run to run."""

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, RACE, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close
from .common import FLAT, TILES, add_to, blocks, inside, tiles


@triton.jit
def histogram_kernel(
    x: tl.tensor,
    counts: tl.tensor,
    n: tl.tensor,
    BINS: tl.constexpr,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    bins = tl.minimum((tl.load(x + at, live, other=0.0) * BINS).to(tl.int32), BINS - 1)
    add_to(counts + tl.maximum(bins, 0), 1, live, BUG)


@case("atomic sums", histogram_kernel, FLAT, RACE, TAIL)
def histogram(data: Inputs) -> Setup:
    n, bins = data.sizes(1_000_016, 4096, small=(1104, 16))
    x = data.uniform(n, dtype=torch.float32)
    return Setup(
        {"x": x, "counts": data.zeros(bins, dtype=torch.int32), "n": n, "BINS": bins},
        blocks(n),
        ["counts"],
        lambda got: bool((got["counts"] == (x * bins).long().bincount(minlength=bins)).all()),
        {"reset_to_zero": ["counts"]},
    )


@triton.jit
def embedding_backward_kernel(
    tokens: tl.tensor,
    dy: tl.tensor,
    d_table: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    token = tl.load(tokens + rows, rows < M, other=0)
    mask = inside(rows, M, BM, BUG)[:, None] & (columns < N)[None, :]
    values = tl.load(dy + rows[:, None] * N + columns[None, :], mask).to(tl.float32)
    add_to(d_table + token[:, None] * N + columns[None, :], values, mask, BUG)


@case("atomic sums", embedding_backward_kernel, TILES, RACE, TILE)
def embedding_backward(data: Inputs) -> Setup:
    m, n, words = data.sizes(8005, 1040, 3000, small=(69, 32, 10))
    tokens, dy, table = data.integers(0, words, m), data.normal(m, n), data.zeros(words, n)
    return Setup(
        {"tokens": tokens, "dy": dy, "d_table": table, "M": m, "N": n},
        tiles(m, n),
        ["d_table"],
        lambda got: close(got["d_table"], table.index_add(0, tokens, dy.float())),
        {"reset_to_zero": ["d_table"]},
    )


@triton.jit
def squared_error_kernel(
    x: tl.tensor,
    y: tl.tensor,
    loss: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    error = tl.load(x + at, at < n, other=0.0).to(tl.float32) - tl.load(y + at, at < n, other=0.0)
    if BUG == "clobbered input":
        tl.store(x + at, error, at < n)
    add_to(loss, tl.sum(error * error) / n, None, BUG)


@case("atomic sums", squared_error_kernel, FLAT, RACE, CLOBBER)
def mean_squared_error(data: Inputs) -> Setup:
    (n,) = data.sizes(12_000_016, small=(1104,))
    x, y = data.normal(n), data.normal(n)
    return Setup(
        {"x": x, "y": y, "loss": data.zeros(1), "n": n},
        blocks(n),
        ["loss"],
        lambda got: close(got["loss"], (x.float() - y).square().mean(), 0.001),
        {"reset_to_zero": ["loss"]},
    )


@triton.jit
def expert_slots_kernel(
    experts: tl.tensor,
    counts: tl.tensor,
    table: tl.tensor,
    n: tl.tensor,
    capacity: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Lists the tokens of each expert."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    expert = tl.load(experts + at, live, other=0)
    slot = add_to(counts + expert, 1, live, BUG)
    tl.store(table + expert * capacity + slot, at, live & (slot < capacity))


@case("atomic slots", expert_slots_kernel, FLAT, RACE, MASK)
def expert_slots(data: Inputs) -> Setup:
    n, count = data.sizes(300_016, 256, small=(1104, 4))
    experts, capacity = data.integers(0, count, n), 2 * n // count
    counts = data.zeros(count, dtype=torch.int32)
    table = data.zeros(count, capacity, dtype=torch.int32) - 1

    def check(got: Named) -> bool:
        listed = got["table"].sort(1).values
        return bool((got["counts"] == experts.bincount(minlength=count)).all()) and torch.equal(
            listed[listed >= 0].long(), experts.argsort(stable=True)
        )

    return Setup(
        {"experts": experts, "counts": counts, "table": table, "n": n, "capacity": capacity},
        blocks(n),
        ["counts", "table"],
        check,
        {"reset_to_zero": ["counts"]},
    )


@triton.jit
def compact_kernel(
    x: tl.tensor,
    count: tl.tensor,
    kept: tl.tensor,
    n: tl.tensor,
    threshold: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Gathers the values above a threshold. Each block reserves its slots at once."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = inside(at, n, BLOCK, BUG)
    values = tl.load(x + at, live, other=0.0)
    chosen = live & (values > threshold)
    slots = add_to(count, tl.sum(chosen.to(tl.int32)), None, BUG)
    slots += tl.cumsum(chosen.to(tl.int32), 0) - 1
    tl.store(kept + slots, values, chosen & (slots < n))


@case("atomic slots", compact_kernel, FLAT, RACE, TILE)
def compact(data: Inputs) -> Setup:
    (n,) = data.sizes(10_000_016, small=(1104,))
    x = data.normal(n, dtype=torch.float32)
    count, kept = data.zeros(1, dtype=torch.int32), data.output(n, dtype=torch.float32)

    def check(got: Named) -> bool:
        gathered = got["kept"][: int(got["count"])]
        return bool(torch.equal(gathered.sort().values, x[x > 1].sort().values))

    return Setup(
        {"x": x, "count": count, "kept": kept, "n": n, "threshold": 1.0},
        blocks(n),
        ["count", "kept"],
        check,
        {"reset_to_zero": ["count"]},
    )
