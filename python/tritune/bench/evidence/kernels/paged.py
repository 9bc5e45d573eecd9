"""Writing to a paged cache, and attending to one."""

import torch
import triton
import triton.language as tl

from ..bugs import MASK, STRAY, TAIL, TILE
from ..case import Inputs, Named, Setup, case, close, space
from .common import inside

CACHE_WRITE = space(
    "BLOCK",
    (128, 1, 1),
    (256, 2, 1),
    (256, 4, 1),
    (512, 4, 1),
    (1024, 4, 1),
    (1024, 8, 1),
    spare=(64, 1, 1),
)
_TOKENS = space(
    "BN", (32, 2, 2), (32, 4, 3), (64, 4, 2), (64, 8, 1), (128, 4, 2), (128, 8, 2), spare=(16, 2, 2)
)
_PAGE = 16


@triton.jit
def cache_write_kernel(
    rows: tl.tensor,
    slots: tl.tensor,
    cache: tl.tensor,
    N: tl.tensor,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    """A token whose slot is -1 is padding."""
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live = at < N if BUG == "stray write" else inside(at, N, BLOCK, BUG) & (slot >= 0)
    tl.store(cache + slot * N + at, tl.load(rows + token * N + at, live), live)


@case("paged cache", cache_write_kernel, CACHE_WRITE, STRAY, TILE)
def cache_write(data: Inputs) -> Setup:
    tokens, length, n = data.sizes(8001, 24_000, 1040, small=(4, 9, 272))
    rows, cache = data.normal(tokens, n), data.normal(length, n)
    slots = data.permutation(length)[:tokens].clone()
    slots[-1] = -1
    return Setup(
        {"rows": rows, "slots": slots, "cache": cache, "N": n},
        lambda meta: (tokens, triton.cdiv(n, meta["BLOCK"])),
        ["cache"],
        lambda got: bool(torch.equal(got["cache"], cache.index_copy(0, slots[:-1], rows[:-1]))),
    )


@triton.jit
def paged_attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    tables: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    pages: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    PAGE: tl.constexpr,
    D: tl.constexpr,
    BN: tl.constexpr,
    BUG: tl.constexpr = None,
) -> None:
    sequence, head, across = tl.program_id(0), tl.program_id(1), tl.arange(0, D)
    own = (sequence * HEADS + head) * D + across
    query, length = tl.load(q + own).to(tl.float32) * scale, tl.load(lengths + sequence)
    top, weight, total = -1e30, 0.0, tl.zeros((D,), tl.float32)
    for start in range(0, length, BN):
        tokens = start + tl.arange(0, BN)
        live = inside(tokens, length, BN, BUG)
        page = tl.load(tables + sequence * pages + tokens // PAGE, live, other=0)
        at = ((page * PAGE + tokens % PAGE) * HEADS + head)[:, None] * D + across[None, :]
        scores = tl.sum(tl.load(k + at, live[:, None], other=0.0) * query[None, :], 1)
        scores = tl.where(live, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores))
        shares, decay = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * decay + tl.sum(
            shares[:, None] * tl.load(v + at, live[:, None], other=0.0), 0
        )
        top, weight = new_top, weight * decay + tl.sum(shares)
    tl.store(out + own, total / weight)


@case("paged cache", paged_attention_kernel, _TOKENS, MASK, TAIL)
def paged_attention(data: Inputs) -> Setup:
    batch, heads, pages, width = data.sizes(33, 8, 32, 128, small=(2, 1, 10, 16))
    q = data.normal(batch, heads, width)
    k, v = (data.normal(batch * pages, _PAGE, heads, width) for _ in "kv")
    tables = data.permutation(batch * pages).view(batch, pages)
    lengths = data.integers(pages * _PAGE // 2, pages * _PAGE, batch) | 1

    def check(got: Named) -> bool:
        keys, values = (each[tables].flatten(1, 2).float() for each in (k, v))
        scores = torch.einsum("bhd,bthd->bht", q.float(), keys) * width**-0.5
        past = torch.arange(pages * _PAGE, device=q.device) >= lengths[:, None, None]
        shares = scores.masked_fill(past, -torch.inf).softmax(-1)
        return close(got["out"], torch.einsum("bht,bthd->bhd", shares, values))

    return Setup(
        {
            "q": q,
            "k": k,
            "v": v,
            "tables": tables.int(),
            "lengths": lengths,
            "out": data.output(*q.shape),
            "pages": pages,
            "scale": width**-0.5,
            "HEADS": heads,
            "PAGE": _PAGE,
            "D": width,
        },
        lambda meta: (batch, heads),
        ["out"],
        check,
    )
