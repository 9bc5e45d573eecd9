"""Attention, on tensors of heads, positions and a width."""

from typing import Any

import torch
import triton
import triton.language as tl

from ..bugs import CLOBBER, MASK, STRAY, TILE
from ..case import Inputs, Named, Setup, case, close, config, space
from .common import ROWS, blocks, inside

_CAUSAL = space(
    "BM BN",
    (128, 128, 8, 2),
    (128, 64, 8, 3),
    (64, 64, 4, 3),
    (128, 64, 4, 4),
    (128, 32, 4, 3),
    (64, 32, 4, 2),
    spare=(32, 16, 2, 2),
)
_WINDOW = space(
    "BM BN",
    (128, 64, 8, 3),
    (64, 128, 4, 2),
    (64, 64, 4, 3),
    (64, 64, 4, 2),
    (128, 32, 4, 3),
    (64, 32, 4, 4),
    spare=(32, 16, 2, 2),
)
_DECODE = space(
    "BN SPLITS",
    (64, 1, 4, 2),
    (64, 4, 4, 2),
    (32, 4, 2, 3),
    (128, 8, 4, 2),
    (64, 8, 8, 1),
    (32, 16, 4, 2),
    spare=(16, 2, 2, 2),
)
_MOST_SPLITS = 16


def _attention(q: Any, k: Any, v: Any, window: int) -> tuple[Any, Any]:
    """Each query sees itself and the `window - 1` keys before it. Also gives the log-sum-exp."""
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    seen = torch.ones_like(scores[0], dtype=torch.bool).tril().triu(1 - window)
    scores = scores.masked_fill(~seen, -torch.inf)
    return scores.softmax(-1) @ v.float(), scores.logsumexp(-1)


@triton.jit
def _attend(
    scores: tl.tensor, values: tl.tensor, top: tl.tensor, weight: tl.tensor, total: tl.tensor
) -> tuple[tl.tensor, ...]:
    """One step of the online softmax."""
    new_top = tl.maximum(top, tl.max(scores, 1))
    shares = tl.exp(scores - new_top[:, None])
    decay = tl.exp(top - new_top)
    total = tl.dot(shares.to(tl.float16), values, total * decay[:, None])
    return new_top, weight * decay + tl.sum(shares, 1), total


@triton.jit
def _load_rows(base: tl.tensor, rows: tl.tensor, length: tl.tensor, D: tl.constexpr) -> tl.tensor:
    pointers = base + rows[:, None] * D + tl.arange(0, D)[None, :]
    return tl.load(pointers, rows[:, None] < length, other=0.0)


@triton.jit
def causal_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    L: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """Assumes that BN divides BM, so that the keys before the query block need no mask."""
    first, head = tl.program_id(0) * BM, tl.program_id(1) * L * D
    rows = first + tl.arange(0, BM)
    queries = _load_rows(q + head, rows, L, D)
    top, weight = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(BN if BUG == "skipped tile" else 0, first, BN):
        keys = start + tl.arange(0, BN)
        scores = tl.dot(queries, tl.trans(_load_rows(k + head, keys, L, D))) * scale
        top, weight, total = _attend(scores, _load_rows(v + head, keys, L, D), top, weight, total)
    for start in range(first, first + BM, BN):
        keys = start + tl.arange(0, BN)
        scores = tl.dot(queries, tl.trans(_load_rows(k + head, keys, L, D))) * scale
        last = rows + 1 if BUG == "wrong mask" else rows
        scores = tl.where(keys[None, :] <= last[:, None], scores, float("-inf"))
        top, weight, total = _attend(scores, _load_rows(v + head, keys, L, D), top, weight, total)
    pointers = out + head + rows[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(pointers, total / weight[:, None], rows[:, None] < L)
    tl.store(lse + tl.program_id(1) * L + rows, top + tl.log(weight), rows < L)


@case(
    "attention", causal_kernel, _CAUSAL, MASK, TILE, unsupported=[config("BM BN", (64, 128, 4, 2))]
)
def attention_causal(data: Inputs) -> Setup:
    heads, length, width = data.sizes(32, 1100, 64, small=(1, 140, 16))
    q, k, v = (data.normal(heads, length, width) for _ in "qkv")
    out, lse = data.output(*q.shape), data.output(heads, length, dtype=torch.float32)

    def check(got: Named) -> bool:
        right, right_lse = _attention(q, k, v, length)
        return close(got["out"], right, 0.02) and close(got["lse"], right_lse)

    return Setup(
        {
            "q": q,
            "k": k,
            "v": v,
            "out": out,
            "lse": lse,
            "L": length,
            "scale": width**-0.5,
            "D": width,
        },
        lambda meta: (triton.cdiv(length, meta["BM"]), heads),
        ["out", "lse"],
        check,
    )


@triton.jit
def window_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    L: tl.tensor,
    window: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    first, head = tl.program_id(0) * BM, tl.program_id(1) * L * D
    rows = first + tl.arange(0, BM)
    queries = _load_rows(q + head, rows, L, D)
    top, weight = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(tl.maximum(first - window, 0) // BN * BN, first + BM, BN):
        keys = start + tl.arange(0, BN)
        scores = tl.dot(queries, tl.trans(_load_rows(k + head, keys, L, D))) * scale
        distance = rows[:, None] - keys[None, :]
        near = distance <= window if BUG == "wrong mask" else distance < window
        scores = tl.where(near & (distance >= 0), scores, float("-inf"))
        top, weight, total = _attend(scores, _load_rows(v + head, keys, L, D), top, weight, total)
    pointers = out + head + rows[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(pointers, total / weight[:, None], rows[:, None] < L)


@case("attention", window_kernel, _WINDOW, MASK)
def attention_window(data: Inputs) -> Setup:
    heads, length, width, window = data.sizes(48, 1100, 64, 300, small=(1, 100, 16, 30))
    q, k, v = (data.normal(heads, length, width) for _ in "qkv")
    return Setup(
        {
            "q": q,
            "k": k,
            "v": v,
            "out": data.output(*q.shape),
            "L": length,
            "window": window,
            "scale": width**-0.5,
            "D": width,
        },
        lambda meta: (triton.cdiv(length, meta["BM"]), heads),
        ["out"],
        lambda got: close(got["out"], _attention(q, k, v, window)[0], 0.02),
    )


@triton.jit
def split_decode_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    parts: tl.tensor,
    lse: tl.tensor,
    L: tl.tensor,
    scale: tl.tensor,
    MOST: tl.constexpr,
    D: tl.constexpr,
    BN: tl.constexpr,
    SPLITS: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """One query a head. Each split leaves its own result, for a later kernel to combine."""
    head, split, across = tl.program_id(0), tl.program_id(1), tl.arange(0, D)
    query = tl.load(q + head * D + across).to(tl.float32) * scale
    begin = split * tl.cdiv(L, SPLITS)
    end = tl.minimum(begin + tl.cdiv(L, SPLITS), L)
    top, weight, total = -1e30, 0.0, tl.zeros((D,), tl.float32)
    for start in range(begin, end, BN):
        keys = start + tl.arange(0, BN)
        scores = tl.sum(_load_rows(k + head * L * D, keys, end, D) * query[None, :], 1)
        scores = tl.where(inside(keys - begin, end - begin, BN, BUG), scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores))
        shares, decay = tl.exp(scores - new_top), tl.exp(top - new_top)
        values = _load_rows(v + head * L * D, keys, end, D)
        total = total * decay + tl.sum(shares[:, None] * values, 0)
        top, weight = new_top, weight * decay + tl.sum(shares)
    tl.store(parts + (head * MOST + split) * D + across, total / weight)
    tl.store(lse + head * MOST + split, top + tl.log(weight))


@case("attention", split_decode_kernel, _DECODE, TILE)
def attention_split_decode(data: Inputs) -> Setup:
    heads, length, width = data.sizes(64, 3001, 128, small=(1, 301, 16))
    q, k, v = data.normal(heads, width), *(data.normal(heads, length, width) for _ in "kv")
    parts = data.output(heads, _MOST_SPLITS, width, dtype=torch.float32)
    lse = data.output(heads, _MOST_SPLITS, dtype=torch.float32)

    def check(got: Named) -> bool:
        shares = got["lse"][:, None, : got["SPLITS"]].softmax(-1)
        right = (q[:, None].float() @ k.float().mT * width**-0.5).softmax(-1) @ v.float()
        return close(shares @ got["parts"][:, : got["SPLITS"]], right)

    return Setup(
        {
            "q": q,
            "k": k,
            "v": v,
            "parts": parts,
            "lse": lse,
            "L": length,
            "scale": width**-0.5,
            "MOST": _MOST_SPLITS,
            "D": width,
        },
        lambda meta: (heads, meta["SPLITS"]),
        ["parts", "lse"],
        check,
    )


@triton.jit
def delta_kernel(
    out: tl.tensor,
    d_out: tl.tensor,
    delta: tl.tensor,
    M: tl.tensor,
    D: tl.constexpr,
    BM: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """The first step of attention's backward pass."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    products = _load_rows(out, rows, M, D).to(tl.float32) * _load_rows(d_out, rows, M, D)
    tl.store(delta + rows, tl.sum(products, 1), inside(rows, M, BM, BUG))
    if BUG == "clobbered input":
        tl.store(d_out + rows[:, None] * D + tl.arange(0, D)[None, :], products, rows[:, None] < M)


@case("attention", delta_kernel, ROWS, STRAY, CLOBBER)
def attention_backward_delta(data: Inputs) -> Setup:
    m, width = data.sizes(120_001, 128, small=(21, 16))
    out, d_out = data.normal(m, width), data.normal(m, width)
    return Setup(
        {
            "out": out,
            "d_out": d_out,
            "delta": data.output(m, dtype=torch.float32),
            "M": m,
            "D": width,
        },
        blocks(m, "BM"),
        ["delta"],
        lambda got: close(got["delta"], (out.float() * d_out).sum(1)),
    )
